package raftmeta

import (
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

// A restored state cannot know what was given out after it was taken. So each
// counter goes on from a place that no earlier generation can have reached.
const (
	epochShift           = 20
	nodeIDsPerGeneration = 100_000
)

// Restore returns how this generation began, or nil for the first.
func (v *View) Restore() *metapb.Restore { return v.cluster.Restore }

// keptBelow is above the id of every ledger and object that nothing may delete yet.
// Commands that a restore has lost may have put the only copy of a record in any of those.
func (v *View) keptBelow() uint64 {
	if restore := v.Restore(); restore.GetKeeping() {
		return restore.Origin
	}
	return 0
}

func (v *View) kept(id uint64) bool { return id < v.keptBelow() }

// Uncertain reports whether commands that a restore has lost may have released the ledger.
func (v *View) Uncertain(ledger uint64) bool { return v.kept(ledger) && v.Restore().Incomplete }

// beginGeneration turns a state into the first of a later generation.
func (s *state) beginGeneration(restore *metapb.Restore) {
	generation := restore.Origin >> generationShift
	restore.Keeping = true
	// Bookies trust no view with a lower index than the one they last deleted by.
	s.index = generation << generationShift
	s.cluster = copyCluster(s.cluster)
	s.cluster.Restore, s.cluster.RetiredServers = restore, nil
	s.cluster.NextLedgerId, s.cluster.NextProducerId = restore.Origin, int64(restore.Origin)
	s.cluster.LastGivenNodeId = max(s.cluster.LastGivenNodeId, int32(generation)*nodeIDsPerGeneration)

	// Each node comes back as a new Raft server, to which its id passes only while it is down.
	for node := range s.nodes.fork().all() {
		if !node.Down {
			node = proto.CloneOf(node)
			node.Down, node.DownSinceMs = true, restore.AtMs
			s.nodes.set(node.Id, node)
		}
	}
	for chain := range s.chains.fork().all() {
		chain = s.inNextEpoch(chain)
		chain.Epoch = max(chain.Epoch, int32(generation)<<epochShift)
		// Any partition may have had later ledgers, whose offsets clients have seen.
		if restore.Incomplete && s.Topic(chain.ID().Topic).Namespace != SystemNamespace {
			chain.ClosedEnd = max(chain.ClosedEnd, int64(generation)<<generationShift)
		}
		s.chains.set(chain.ID(), chain)
	}
}

// firstOfNewChain returns the epoch and position at which a partition begins. One that is added to a restored
// topic may have existed before, so it jumps as that topic's first has. For any other both are 0.
func (s *state) firstOfNewChain(topic metapb.TopicID) (epoch int32, position int64) {
	if s.Restore() == nil {
		return 0, 0
	}
	eldest := s.Chain(metapb.ChainID{Topic: topic})
	return eldest.GetEpoch() >> epochShift << epochShift, eldest.GetClosedEnd() >> generationShift << generationShift
}

// Unrecovered counts the ledgers that an incomplete restore found open, and whose ends are still unknown.
func (v *View) Unrecovered() (count int) {
	for ledger := range v.ledgers.span(0, v.Uncertain) {
		if ledger.State != metapb.Ledger_CLOSED {
			count++
		}
	}
	return count
}

func (s *state) discardLeftovers(c *metapb.DiscardLeftovers) error {
	if s.Restore() == nil || c.Origin != s.Restore().Origin {
		return refuse(ErrConflict, "the metadata is of another generation")
	}
	// From here on a bookie denies what it may have dropped, and such a ledger would pass for empty.
	if s.Unrecovered() > 0 {
		return refuse(ErrConflict, "ledgers from before the restore have yet to be recovered")
	}
	s.cluster = copyCluster(s.cluster)
	s.cluster.Restore = proto.CloneOf(s.cluster.Restore)
	s.cluster.Restore.Keeping = false
	return nil
}
