package machine

import (
	"bytes"
	"fmt"
)

// Sync asks for a member's assignment; the leader's brings everyone's. The
// reply waits until the assignment is stored.
type Sync struct {
	Group      GroupID
	Member     Identity
	Generation int32
	// ProtocolType and Protocol, where given, must be the group's.
	ProtocolType, Protocol *string
	// Assignments is by member id. A member left out gets an empty one.
	Assignments map[string][]byte
}

// Synced answers a Sync.
type Synced struct {
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

func (in Sync) run(s *step) {
	if g := s.consumerWithMembers(in.Group); g != nil {
		s.syncAsClassic(g, &in)
		return
	}
	g, m, err := s.currentMember(in.Group, in.Member, in.Generation)
	if err != nil {
		s.answer(err)
		return
	}
	c := &g.classic
	switch {
	case in.ProtocolType != nil && *in.ProtocolType != c.protocolType, in.Protocol != nil && *in.Protocol != c.protocol:
		s.answer(ErrInconsistentProtocol)
		return
	case c.state == PreparingRebalance:
		s.answer(ErrRebalancing)
		return
	}

	s.answerSync(g, m, ErrRebalancing) // one that the client has given up on
	m.sync, m.owesSync = s.ticket, false
	switch {
	case c.state == Stable:
		s.answerSync(g, m, nil)
	case m == c.leader && !c.assigning:
		// A generation has one assignment: a leader's retry waits for its first.
		s.storeAssignment(g, in.Assignments)
	}
}

func (s *step) storeAssignment(g *group, assignments map[string][]byte) {
	c := &g.classic
	record := c.record()
	for _, stored := range record.Members {
		stored.Assignment = bytes.Clone(assignments[string(stored.Id)])
	}
	c.assigning = true
	s.write(g, classicGeneration(record), func(s *step, refusal error) {
		if c.state != CompletingRebalance || c.generation != record.Generation {
			return // a new rebalance has overtaken this one, and answered its syncs
		}
		if refusal != nil {
			for _, m := range c.members {
				s.answerSync(g, m, refusal)
			}
			s.rebalance(g, "the assignment could not be stored: "+refusal.Error())
			return
		}
		c.state, c.assigning = Stable, false
		// Any change of members would have ended this generation.
		for i, m := range c.members {
			m.assignment = record.Members[i].Assignment
			s.answerSync(g, m, nil)
		}
		s.note(g, "group stable", fmt.Sprintf("%d assigned by protocol %s", len(c.members), c.protocol))
	})
}
