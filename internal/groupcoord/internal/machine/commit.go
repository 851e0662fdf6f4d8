package machine

import (
	"time"
	"unicode/utf16"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
)

// Commit moves cursors. With a negative generation it comes from outside the
// group, which must then be empty or new.
type Commit struct {
	Group  GroupID
	Member Identity
	// Generation is, in a consumer group, the member's epoch.
	Generation int32
	// ClassicOnly is set if the request is too old to carry a member epoch.
	ClassicOnly bool
	// Retention, if not nil, replaces offsets.retention.minutes for these cursors.
	Retention *time.Duration
	Cursors   []PartitionCursor
}

// PartitionCursor is a cursor and the partition that it is for.
type PartitionCursor struct {
	Partition Partition
	Cursor
}

func (in Commit) run(s *step) { s.commit(in, false, cursorsMoved) }

func (s *step) commit(in Commit, transactional bool, record func([]*grouppb.TopicCursors) *grouppb.Record) {
	if len(in.Group.Name) > maxNameBytes {
		s.answer(ErrInvalidGroupID)
		return
	}
	if in.Generation >= 0 && s.groups[in.Group] == nil {
		s.answer(ErrGroupNotFound)
		return
	}
	if err := s.admitProtocol(in.Group, false); err != nil {
		s.answer(err)
		return
	}
	g := s.ensureGroup(in.Group)
	defer s.settle(g)
	if err := g.membership().admitCommit(s, g, &in, transactional); err != nil {
		s.answer(err)
		return
	}

	stored := storedCursor{committedAtMs: s.Now.UnixMilli()}
	if in.Retention != nil {
		stored.expiresAtMs = stored.committedAtMs + in.Retention.Milliseconds()
	}
	reply := Reply{Ticket: s.ticket, Each: make([]error, len(in.Cursors))}
	var topics []*grouppb.TopicCursors
	for i, c := range in.Cursors {
		if len(c.Metadata) > maxNameBytes || utf16Length(c.Metadata) > s.Settings.OffsetMetadataMaxBytes {
			reply.Each[i] = ErrMetadataTooLarge
			continue
		}
		stored.Cursor = c.Cursor
		topics = appendCursor(topics, c.Partition, stored)
	}
	if len(topics) == 0 {
		s.reply(reply)
		return
	}
	s.write(g, record(topics), func(s *step, refusal error) {
		reply.Err = refusal
		s.reply(reply)
	})
}

// utf16Length is what Kafka holds against offset.metadata.max.bytes, despite the name.
func utf16Length(text string) (units int) {
	for _, r := range text {
		units += utf16.RuneLen(r)
	}
	return units
}

func cursorsMoved(topics []*grouppb.TopicCursors) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorsMoved{CursorsMoved: &grouppb.CursorsMoved{Topics: topics}}}
}

func (m *Machine) applyCursorsMoved(g *group, change *grouppb.CursorsMoved) error {
	if change.Share && !g.storedAsShare() {
		m.settle(g)
		return nil
	}
	g.markStored()
	for _, t := range change.Topics {
		topic, err := topicID(t.TopicId)
		if err != nil {
			return err
		}
		sub := m.subscribe(g, topic)
		for _, c := range t.Cursors {
			sub.set(c.Partition, decodeCursor(c))
			g.pending.overtake(Partition{Topic: topic, Index: c.Partition})
		}
	}
	return nil
}
