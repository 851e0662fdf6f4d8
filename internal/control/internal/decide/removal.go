package decide

import (
	"slices"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// removals returns the nodes that have nothing left to give. At most one has a
// vote, since each removal changes the quorum that the next must keep.
func (m *Machine) removals(in Input) (removals []Removal, stepDown bool) {
	voterLeaves := false
	for node := range in.View.Nodes() {
		reason, due := m.dueForRemoval(node, in.Now)
		if !due || inUse(in.View, node) {
			continue
		}
		if slices.Contains(in.Voters, raftmeta.Voter{RaftID: node.RaftId, Voting: true}) {
			if voterLeaves || !m.quorumWithout(node, in.Voters) {
				continue
			}
			voterLeaves = true
		}
		if node.Id == m.cfg.Self {
			stepDown = true
		} else {
			removals = append(removals, Removal{node, reason})
		}
	}
	return removals, stepDown
}

func (m *Machine) dueForRemoval(node *metapb.Node, now time.Time) (Reason, bool) {
	if node.Decommissioning {
		return Decommissioned, true
	}
	diskless := node.Bookie == 0 && !node.Meta
	p := m.peers[node.Id]
	return Forgotten, diskless && node.Down && now.Sub(time.UnixMilli(node.DownSinceMs)) >= m.cfg.Forget &&
		m.silence(p) >= m.patience()
}

// inUse reports whether the node owns a chain, or a ledger names its bookie.
func inUse(view *raftmeta.View, node *metapb.Node) bool {
	for chain := range view.Chains() {
		if chain.Owner == node.Id {
			return true
		}
		if chain.Draft != 0 && view.Ledger(chain.Draft).Names(node.Bookie) {
			return true
		}
		for _, id := range chain.Ledgers {
			if node.Bookie != 0 && view.Ledger(id).Names(node.Bookie) {
				return true
			}
		}
	}
	return false
}

// quorumWithout reports whether a majority of the other voters is alive.
func (m *Machine) quorumWithout(leaving *metapb.Node, voters []raftmeta.Voter) bool {
	others, alive := 0, 0
	for _, voter := range voters {
		if !voter.Voting || voter.RaftID == leaving.RaftId {
			continue
		}
		others++
		for _, p := range m.peers {
			if p.record.RaftId == voter.RaftID && m.responsive(p) && !p.record.Stopping {
				alive++
			}
		}
	}
	return 2*alive > others
}
