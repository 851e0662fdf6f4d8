package raftmeta

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/raftmeta/internal/transport"
)

// servers is a Raft configuration.
type servers []raft.Server

func (s *Store) servers() servers { return s.raft.GetConfiguration().Configuration().Servers }

func (all servers) has(id raft.ServerID) bool {
	return slices.ContainsFunc(all, func(s raft.Server) bool { return s.ID == id })
}

func (all servers) votes(id raft.ServerID) bool { return slices.Contains(all.voters(), id) }

func (all servers) voters() []raft.ServerID {
	var ids []raft.ServerID
	for _, server := range all {
		if server.Suffrage == raft.Voter {
			ids = append(ids, server.ID)
		}
	}
	return ids
}

// isMajority reports whether most of the voters count.
func isMajority(voters []raft.ServerID, counts func(raft.ServerID) bool) bool {
	n := 0
	for _, id := range voters {
		if counts(id) {
			n++
		}
	}
	return n > len(voters)/2
}

// rollCall is what a leader knows of its servers at one moment. What it decides
// from that touches no clock or network.
type rollCall struct {
	now       time.Time
	self      raft.ServerID
	servers   servers
	progress  map[raft.ServerID]transport.Progress
	committed uint64
	view      *View
}

func (s *Store) rollCall() rollCall {
	progress, _ := s.transport.Followers(s.raft.CurrentTerm())
	return rollCall{now: time.Now(), self: s.id, servers: s.servers(), progress: progress, committed: s.raft.CommitIndex(), view: s.View()}
}

// silence returns for how long the server has been asked in vain.
func (r rollCall) silence(id raft.ServerID) time.Duration {
	p, asked := r.progress[id]
	switch {
	case !asked || p.Installing:
		return 0
	case p.Heard.IsZero():
		return r.now.Sub(p.Since)
	}
	return r.now.Sub(p.Heard)
}

func (r rollCall) isLive(id raft.ServerID) bool {
	return id == r.self || r.now.Sub(r.progress[id].Heard) < leaderTimeout
}

// isCaughtUp allows for the one batch that a follower of a busy leader always lacks.
func (r rollCall) isCaughtUp(id raft.ServerID) bool {
	match := r.progress[id].Match
	return r.isLive(id) && match > 0 && match+commandsPerSync >= r.committed
}

// settled reports whether every voter has had time to answer this leader.
func (r rollCall) settled() bool {
	return !slices.ContainsFunc(r.servers.voters(), func(id raft.ServerID) bool {
		return !r.isLive(id) && r.silence(id) < leaderTimeout
	})
}

// canSpare reports whether most of the other voters are live.
func (r rollCall) canSpare(id raft.ServerID) bool {
	return isMajority(slices.DeleteFunc(r.servers.voters(), func(voter raft.ServerID) bool { return voter == id }), r.isLive)
}

// heir returns the voter fittest to lead next, or "".
func (r rollCall) heir() raft.ServerID {
	var best raft.ServerID
	var bestStays bool
	for _, id := range r.servers.voters() {
		if id == r.self || !r.isLive(id) {
			continue
		}
		node := r.view.NodeOfServer(string(id))
		stays := !node.GetStopping() && !node.GetDecommissioning()
		if best == "" || stays && !bestStays || stays == bestStays && r.progress[id].Match > r.progress[best].Match {
			best, bestStays = id, stays
		}
	}
	return best
}

// change is one step towards the configuration that the cluster should have.
type change struct {
	action action
	server raft.ServerID
}

// action is logged as it is.
type action string

const (
	add     action = "added a metadata replica"
	promote action = "gave a metadata replica a vote"
	demote  action = "took a metadata replica's vote"
	remove  action = "removed a metadata replica"
)

// nextChange returns the most urgent change, if any. A vote goes before another
// is given, so that a dead voter never raises the quorum. A server that is
// removed while it lives only has to join again.
func (r rollCall) nextChange(absenceLimit time.Duration) (change, bool) {
	var next change
	for _, server := range r.servers {
		id, votes := server.ID, server.Suffrage == raft.Voter
		node := r.view.NodeOfServer(string(id))
		retired := node == nil && slices.Contains(r.view.cluster.RetiredServers, string(id))
		absent := r.silence(id) > absenceLimit
		switch {
		case votes && !r.canSpare(id):
		case votes && (retired || node == nil && absent):
			return change{remove, id}, true
		case votes && node != nil && !node.Meta:
			return change{demote, id}, true
		case votes:
		case node.GetMeta() && !node.Decommissioning && r.isCaughtUp(id):
			next = change{promote, id}
		case next.action != promote && (absent || retired && r.silence(id) > leaderTimeout):
			next = change{remove, id}
		}
	}
	return next, next.server != ""
}
