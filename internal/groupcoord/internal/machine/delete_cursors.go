package machine

import "github.com/quiremq/quire/internal/groupcoord/internal/grouppb"

// DeleteCursors removes cursors, pending ones too, of topics that no member subscribes to.
type DeleteCursors struct {
	Group      GroupID
	Partitions []Partition
}

func (in DeleteCursors) run(s *step) {
	g := s.groups[in.Group]
	switch {
	case in.Group.Name == "":
		s.answer(ErrInvalidGroupID)
		return
	case g == nil:
		s.answer(ErrGroupNotFound)
		return
	case g.isShare():
		s.answer(errShareGroup)
		return
	}
	subscribed, err := g.membership().subscribed()
	if err != nil {
		s.answer(err)
		return
	}
	reply := Reply{Ticket: s.ticket, Each: make([]error, len(in.Partitions))}
	deleted := &grouppb.CursorsDeleted{}
	for i, p := range in.Partitions {
		if topic := s.Topics.TopicIn(g.id.Namespace, p.Topic); topic != nil && subscribed(topic.Name) {
			reply.Each[i] = ErrSubscribed
		} else {
			// Even if it has no cursor: a commit may be in flight.
			appendPartition(&deleted.Topics, p)
		}
	}
	if len(deleted.Topics) > 0 {
		s.write(g, cursorsDeleted(deleted), nil)
	}
	s.replyAfterWrites(reply)
}

func cursorsDeleted(deleted *grouppb.CursorsDeleted) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorsDeleted{CursorsDeleted: deleted}}
}

func (m *Machine) applyCursorsDeleted(g *group, change *grouppb.CursorsDeleted) error {
	if g == nil {
		return nil
	}
	for _, t := range change.Topics {
		topic, err := topicID(t.TopicId)
		if err != nil {
			return err
		}
		for _, index := range t.Partitions {
			delete(g.subscriptions[topic], index)
			g.pending.set(Partition{Topic: topic, Index: index}, nil)
		}
		if len(g.subscriptions[topic]) == 0 {
			m.unsubscribe(g, topic)
		}
	}
	return nil
}
