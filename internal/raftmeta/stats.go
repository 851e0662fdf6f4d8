package raftmeta

// Stats is this node's own state in Raft.
type Stats struct {
	Term uint64
	// Committed and Applied are indexes of the log, as far as this node knows.
	Committed, Applied uint64
	// LogFull says that the last write to the log found no room.
	LogFull bool
}

// Stats asks no other node, and needs no leader.
func (s *Store) Stats() Stats {
	return Stats{Term: s.raft.CurrentTerm(), Committed: s.raft.CommitIndex(), Applied: s.raft.AppliedIndex(), LogFull: s.log.Full()}
}
