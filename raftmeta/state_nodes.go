package raftmeta

import (
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

func (s *state) registerNode(c *metapb.RegisterNode) error {
	node := c.Node
	if err := checkNode(node); err != nil {
		return err
	}
	stored := s.Node(node.Id)
	if stored.GetSession() == node.Session {
		if !proto.Equal(stored, node) {
			return refuse(ErrConflict, "node %d registered differently in this session", node.Id)
		}
		return nil
	}
	if stored.GetSession() != c.PreviousSession {
		return refuse(ErrConflict, "another process has registered as node %d", node.Id)
	}
	for other := range s.Nodes() {
		if node.Bookie != 0 && other.Bookie == node.Bookie && other.Id != node.Id {
			return refuse(ErrConflict, "bookie %016x belongs to node %d", node.Bookie, other.Id)
		}
	}

	s.nodes.set(node.Id, node)
	for chain := range s.chains.fork().all() {
		if chain.Owner == node.Id {
			chain = copyChain(chain)
			chain.Epoch++
			s.chains.set(chain.ID(), chain)
		}
	}
	return nil
}

func checkNode(node *metapb.Node) error {
	if node.GetSession() == 0 || node.Id < 0 {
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
