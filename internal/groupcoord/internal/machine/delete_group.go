package machine

import "github.com/quiremq/quire/internal/groupcoord/internal/grouppb"

// Delete removes an empty group with its subscriptions.
type Delete struct {
	Group GroupID
}

func (in Delete) run(s *step) {
	g := s.groups[in.Group]
	switch {
	case g == nil:
		s.answer(ErrGroupNotFound)
		return
	case !g.membership().empty():
		s.answer(ErrGroupNotEmpty)
		return
	}
	// Storing the empty generation after this would bring the group back.
	ticket, unsaved := s.ticket, g.classic.unsaved
	g.classic.unsaved = false
	for _, inv := range g.classic.invited {
		s.withdraw(inv)
	}
	s.write(g, groupRemoved(false), func(s *step, refusal error) {
		if refusal != nil {
			g.classic.unsaved = unsaved
		} else {
			s.note(g, "group deleted", "a client asked")
		}
		s.reply(Reply{Ticket: ticket, Err: refusal})
	})
}

func groupRemoved(unlessSubscribed bool) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_GroupRemoved{GroupRemoved: &grouppb.GroupRemoved{UnlessSubscribed: unlessSubscribed}}}
}

func (m *Machine) applyGroupRemoved(g *group, change *grouppb.GroupRemoved) {
	if g == nil || change.UnlessSubscribed && len(g.subscriptions)+len(g.pending) > 0 {
		return
	}
	for topic := range g.subscriptions {
		m.unsubscribe(g, topic)
	}
	g.stored, g.storedConsumer, g.pending = nil, nil, nil
	m.settle(g)
}
