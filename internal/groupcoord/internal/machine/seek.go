package machine

import (
	"cmp"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// Intent says who sets or deletes cursors from outside a group, and so what must hold.
type Intent uint8

const (
	// AsShareClient needs a share group with no members, and a Seek creates it.
	AsShareClient Intent = iota
	// AsOperator needs subscriptions that exist, and that no member reads.
	AsOperator
	// AsCreator needs subscriptions that do not exist. A new group is of the kind that its type says.
	AsCreator
)

// Seek sets cursors, and forgets what was known beyond them.
type Seek struct {
	Group   GroupID
	Intent  Intent
	Cursors []PartitionCursor
}

func (in Seek) run(s *step) {
	share, err := in.check(s)
	if err != nil {
		s.answer(err)
		return
	}
	g := s.ensureGroup(in.Group)
	defer s.settle(g)
	if share {
		s.saveConsumer(s.ensureShareGroup(in.Group), Reply{})
	}
	moved := &grouppb.CursorsMoved{Share: share}
	for _, c := range in.Cursors {
		moved.Topics = appendCursor(moved.Topics, c.Partition, storedCursor{Cursor: c.Cursor, committedAtMs: s.Now.UnixMilli()})
	}
	ticket := s.ticket
	s.write(g, &grouppb.Record{Change: &grouppb.Record_CursorsMoved{CursorsMoved: moved}}, func(s *step, refusal error) {
		if share && !g.storedAsShare() {
			refusal = cmp.Or(refusal, ErrGroupNotFound)
		}
		s.reply(Reply{Ticket: ticket, Err: refusal})
	})
}

func (in *Seek) check(s *step) (share bool, err error) {
	g := s.groups[in.Group]
	switch {
	case in.Group.Name == "" || len(in.Group.Name) > maxNameBytes:
		return false, ErrInvalidGroupID
	case in.Intent == AsShareClient && g != nil && g.isShare() && !g.consumer.empty():
		return false, ErrGroupNotEmpty
	case in.Intent == AsShareClient:
		return true, s.admitProtocol(in.Group, true)
	case g == nil && in.Intent == AsCreator:
		return s.GroupSettings(in.Group).Type.ForShareGroups(), nil
	case g == nil:
		return false, ErrGroupNotFound
	}
	for _, c := range in.Cursors {
		if err := s.checkIntent(g, in.Intent, c.Partition.Topic); err != nil {
			return false, err
		}
	}
	return g.isShare(), nil
}

func (s *step) checkIntent(g *group, intent Intent, id metapb.TopicID) error {
	exists := g.subscriptions[id] != nil
	switch topic := s.Topics.TopicIn(g.id.Namespace, id); {
	case exists && intent == AsCreator:
		return ErrExists
	case topic != nil && g.reads(topic.Name):
		return ErrSubscribed
	case !exists && intent != AsCreator:
		return ErrNotSubscribed
	}
	return nil
}

// Unsubscribe removes a group's subscriptions to topics. The reply has the outcome for each.
type Unsubscribe struct {
	Group  GroupID
	Intent Intent
	Topics []metapb.TopicID
}

func (in Unsubscribe) run(s *step) {
	g := s.groups[in.Group]
	switch {
	case in.Group.Name == "":
		s.answer(ErrInvalidGroupID)
		return
	case g == nil:
		s.answer(ErrGroupNotFound)
		return
	case in.Intent == AsShareClient && !g.isShare():
		s.answer(errNotShareGroup)
		return
	case in.Intent == AsShareClient && !g.consumer.empty():
		s.answer(ErrGroupNotEmpty)
		return
	}
	reply, deleted := Reply{Ticket: s.ticket, Each: make([]error, len(in.Topics))}, &grouppb.CursorsDeleted{}
	for i, id := range in.Topics {
		if reply.Each[i] = s.checkIntent(g, in.Intent, id); reply.Each[i] != nil {
			continue
		}
		for index := range s.Topics.Topic(id).GetPartitions() {
			appendPartition(&deleted.Topics, Partition{Topic: id, Index: index})
		}
	}
	if len(deleted.Topics) > 0 {
		s.write(g, cursorsDeleted(deleted), nil)
	}
	s.replyAfterWrites(reply)
}
