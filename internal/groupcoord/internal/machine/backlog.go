package machine

import (
	"cmp"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// evictions is what backlog quotas have done to a cursor. A consumer that reads
// on behind them commits behind them, and its records are not counted twice.
type evictions struct {
	to, records int64
}

// GroupCursor is one group's place in a partition. The offset is -1 if it has none yet.
type GroupCursor struct {
	Group  string
	Offset int64
	// Evicted is set in the answer to an Evict.
	Evicted int64
}

// offsetsIn reports false unless the group has a subscription to the topic, or members who will make one.
// One that reads it through an alias does not count.
func (g *group) offsetsIn(topic *metapb.Topic) (offset func(index int32) int64, subscribed bool) {
	sub := g.subscriptions[topic.ID()]
	return func(index int32) int64 {
		if c, ok := sub[index]; ok {
			return max(c.Offset, -1)
		}
		return -1
	}, g.id.Namespace == topic.Namespace && (sub != nil || g.pending[topic.ID()] != nil || g.reads(topic.Name))
}

// Slowest lowers each partition's entry to the shard's earliest cursor there. It adds none for a topic without subscriptions.
// A group that has no offset yet counts only with unplaced: it may want all data, but has no backlog to speak of.
func (m *Machine) Slowest(topics []*metapb.Topic, unplaced bool, slowest map[Partition]GroupCursor) {
	for _, g := range m.groups {
		for _, topic := range topics {
			offset, subscribed := g.offsetsIn(topic)
			for index := int32(0); subscribed && index < topic.Partitions; index++ {
				p, mine := Partition{Topic: topic.ID(), Index: index}, GroupCursor{Group: g.id.Name, Offset: offset(index)}
				if mine.Offset < 0 && !unplaced {
					continue
				}
				if other, ok := slowest[p]; !ok || cmp.Or(cmp.Compare(mine.Offset, other.Offset), cmp.Compare(mine.Group, other.Group)) < 0 {
					slowest[p] = mine
				}
			}
		}
	}
}

// Evict moves the cursors in a partition forwards to an offset. It spares the groups of
// other namespaces, which do not count in the backlog.
type Evict struct {
	Partition    Partition
	LogStart, To int64
}

func (in Evict) run(s *step) {
	reply, p := Reply{Ticket: s.ticket}, in.Partition
	owner := s.Topics.Topic(p.Topic).GetNamespace()
	for _, g := range s.sortedGroups() {
		c, behind := g.behind(p, in.To)
		if !behind || g.id.Namespace != owner {
			continue
		}
		s.write(g, &grouppb.Record{Change: &grouppb.Record_CursorEvicted{CursorEvicted: &grouppb.CursorEvicted{
			TopicId: p.Topic[:], Partition: p.Index, LogStart: in.LogStart, To: in.To,
		}}}, nil)
		reply.Evicted = append(reply.Evicted, GroupCursor{Group: g.id.Name, Offset: in.To, Evicted: c.skippedBy(in.LogStart, in.To)})
	}
	s.replyAfterWrites(reply)
}

func (g *group) behind(p Partition, offset int64) (storedCursor, bool) {
	c, ok := g.subscriptions[p.Topic][p.Index]
	return c, ok && c.Offset >= 0 && c.Offset < offset
}

// skippedBy counts the records that an eviction would be the first to skip.
func (c storedCursor) skippedBy(logStart, to int64) int64 {
	from := max(c.Offset, c.evicted.to, logStart)
	skipped := max(to-from, 0)
	if c.beyond != nil {
		skipped -= doneIn(c.beyond.marks.Between(from, to-1))
	}
	return skipped
}

func applyCursorEvicted(g *group, change *grouppb.CursorEvicted) error {
	topic, err := topicID(change.TopicId)
	if err != nil || g == nil {
		return err
	}
	if c, behind := g.behind(Partition{Topic: topic, Index: change.Partition}, change.To); behind {
		c.evicted = evictions{to: max(c.evicted.to, change.To), records: c.evicted.records + c.skippedBy(change.LogStart, change.To)}
		c.LeaderEpoch, c.Metadata = -1, ""
		g.subscriptions[topic][change.Partition] = c.movedUpTo(change.To)
	}
	return nil
}
