package raftmeta

import (
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	// AnyNodeID is the id of a node that asks the cluster for one.
	AnyNodeID = -1
	// maxReservedNodeID is the last id left to operators, so that a node that is
	// given one does not take that of a node which has yet to start.
	maxReservedNodeID = 1000

	maxRetiredServers = 64
)

func (s *state) registerNode(c *metapb.RegisterNode) error {
	if err := checkNode(c.Node); err != nil {
		return err
	}
	if c.Node.Level < s.Level() {
		return refuse(ErrInvalid, "the cluster is at level %d, which %s does not know: run a newer release", s.Level(), c.Node.Release)
	}
	node := proto.CloneOf(c.Node)
	if node.Id == AnyNodeID {
		node.Id = s.idForSession(node.Session)
	}
	stored := s.Node(node.Id)
	node.Draining, node.Decommissioning = stored.GetDraining(), stored.GetDecommissioning()
	if stored.GetSession() == node.Session {
		node.Down, node.DownSinceMs, node.Stopping, node.CutOff = stored.Down, stored.DownSinceMs, stored.Stopping, stored.CutOff
		if !proto.Equal(stored, node) {
			return refuse(ErrConflict, "node %d registered differently in this session", node.Id)
		}
		return nil
	}
	if stored.GetSession() != c.PreviousSession {
		return refuse(ErrConflict, "another process has registered as node %d", node.Id)
	}
	if heldAgainst(stored, node) {
		return refuse(ErrConflict, "node %d is running at %s", node.Id, stored.Address)
	}
	if other := s.NodeOfBookie(node.Bookie); other != nil && other.Id != node.Id {
		return refuse(ErrConflict, "bookie %016x belongs to node %d", node.Bookie, other.Id)
	}

	node.Down, node.DownSinceMs, node.Stopping, node.CutOff = false, 0, false, false
	s.nodes.set(node.Id, node)
	s.cluster = copyCluster(s.cluster)
	s.cluster.Replicated = s.cluster.Replicated || len(s.Bookies()) >= replicatedQuorum
	if c.Node.Id == AnyNodeID {
		s.cluster.LastGivenNodeId = node.Id
	}
	s.passServer(stored.GetRaftId(), node.RaftId)
	for chain := range s.chains.fork().all() {
		if chain.Owner == node.Id {
			chain = s.inNextEpoch(chain)
			s.chains.set(chain.ID(), chain)
		}
	}
	return nil
}

// heldAgainst reports whether holder, which may be nil, keeps its id from node.
func heldAgainst(holder, node *metapb.Node) bool {
	return holder != nil && holder.RaftId != node.RaftId && !holder.Down
}

// idForSession returns the id that the session has been given, or else the next to give.
func (v *View) idForSession(session uint64) int32 {
	next := max(v.cluster.LastGivenNodeId, maxReservedNodeID) + 1
	for node := range v.Nodes() {
		if node.Session == session {
			return node.Id
		}
		if node.Id == next {
			next++
		}
	}
	return next
}

// passServer records that a node has gone from one Raft server to another.
// Either may be empty. The cluster record must be a copy.
func (s *state) passServer(from, to string) {
	retired := slices.DeleteFunc(slices.Clone(s.cluster.RetiredServers), func(id string) bool { return id == from || id == to })
	if from != "" && from != to {
		retired = append(retired[max(0, len(retired)+1-maxRetiredServers):], from)
	}
	s.cluster.RetiredServers = retired
}

func (s *state) setNodeState(c *metapb.SetNodeState) error {
	stored := s.Node(c.Id)
	switch {
	case stored == nil:
		return refuse(ErrNotFound, "node %d", c.Id)
	case (c.Down != nil || c.Stopping != nil || c.CutOff != nil) && c.Session != stored.Session:
		return refuse(ErrConflict, "node %d has started again", c.Id)
	case c.GetDecommissioning() && c.Draining != nil && !*c.Draining:
		return refuse(ErrInvalid, "a node cannot be decommissioned without being drained")
	}
	node := proto.CloneOf(stored)
	if c.Down != nil && *c.Down != node.Down {
		node.Down, node.DownSinceMs = *c.Down, 0
		if node.Down {
			node.DownSinceMs = c.AtMs
		}
	}
	if c.Stopping != nil {
		node.Stopping = *c.Stopping
	}
	if c.CutOff != nil {
		node.CutOff = *c.CutOff
	}
	if c.Draining != nil {
		node.Draining, node.Decommissioning = *c.Draining, node.Decommissioning && *c.Draining
	}
	if c.Decommissioning != nil {
		node.Draining, node.Decommissioning = node.Draining || *c.Decommissioning, *c.Decommissioning
	}
	s.nodes.set(node.Id, node)
	return nil
}

func (s *state) removeNode(c *metapb.RemoveNode) error {
	node := s.Node(c.Id)
	if node == nil {
		return nil
	}
	if c.Session != 0 && c.Session != node.Session {
		return refuse(ErrConflict, "node %d has started again", c.Id)
	}
	if err := s.checkUnused(node); err != nil {
		return err
	}
	s.nodes.delete(node.Id)
	s.forgetReplicas(slices.Collect(s.Chains()), func(replicas []int32) bool { return slices.Contains(replicas, node.Id) })
	if s.BrokerSettings().Of(node.Id) != nil {
		s.putNodeSettings(node.Id, nil)
	}
	s.cluster = copyCluster(s.cluster)
	s.passServer(node.RaftId, "")
	return nil
}

func (v *View) checkUnused(node *metapb.Node) error {
	for chain := range v.Chains() {
		if chain.Owner == node.Id {
			return refuse(ErrConflict, "node %d still owns chain %s", node.Id, chain.ID())
		}
	}
	if node.Bookie == 0 {
		return nil
	}
	for ledger := range v.ledgers.all() {
		for _, fragment := range ledger.Fragments {
			if slices.Contains(fragment.Ensemble, node.Bookie) {
				return refuse(ErrConflict, "node %d still holds a copy of ledger %d", node.Id, ledger.Id)
			}
		}
	}
	return nil
}

func (s *state) moveChains(c *metapb.MoveChains) error {
	for _, move := range c.Moves {
		if _, err := parseTopicID(move.Claim.GetTopicId()); err != nil {
			return err
		}
		if !s.Node(move.To).GetBroker() {
			return refuse(ErrInvalid, "node %d is not a registered broker", move.To)
		}
	}
	for _, move := range c.Moves {
		if chain, err := s.claimed(move.Claim); err == nil {
			chain = s.inNextEpoch(chain)
			chain.Owner, chain.Pinned = move.To, move.Pin
			if move.ForgetReplicas {
				chain.Replicas = nil
			}
			s.chains.set(chain.ID(), chain)
		}
	}
	return nil
}

func checkNode(node *metapb.Node) error {
	if node.GetSession() == 0 || node.Id < AnyNodeID {
		return refuse(ErrInvalid, "a node needs a session and an id of 0 or more")
	}
	named := make(map[string]bool, len(node.Listeners))
	for _, l := range node.Listeners {
		if l.Host == "" || l.Port < 1 || l.Port > math.MaxUint16 {
			return refuse(ErrInvalid, "listener %q needs a host and a port", l.Name)
		}
		if named[l.Name] {
			return refuse(ErrInvalid, "two listeners are named %q", l.Name)
		}
		named[l.Name] = true
	}
	return nil
}
