package machine

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// Partition names a partition of a topic.
type Partition = metapb.ChainID

// Cursor is where a subscription resumes in one partition. It may move backwards.
type Cursor struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Unstable, in the answer to a read, says that an open transaction may yet move it.
	Unstable bool
}

// NoCursor returns what a partition without a cursor reads as.
func NoCursor() Cursor { return Cursor{Offset: -1, LeaderEpoch: -1} }

type storedCursor struct {
	Cursor
	committedAtMs int64
	expiresAtMs   int64 // 0 unless the client chose its own retention
	evicted       evictions
	// beyond is nil until a share group's cursor is claimed. Setting the cursor drops it.
	beyond *beyond
}

// subscription is a group's progress in one topic, by partition. It is never empty.
type subscription map[int32]storedCursor

// set keeps the count of evictions.
func (sub subscription) set(partition int32, c storedCursor) {
	c.evicted = cmp.Or(c.evicted, sub[partition].evicted)
	sub[partition] = c
}

func (m *Machine) subscribe(g *group, topic metapb.TopicID) subscription {
	sub := g.subscriptions[topic]
	if sub == nil {
		if g.subscriptions == nil {
			g.subscriptions = make(map[metapb.TopicID]subscription)
		}
		sub = make(subscription)
		g.subscriptions[topic] = sub
		m.subscribers[topic]++
	}
	return sub
}

func (m *Machine) unsubscribe(g *group, topic metapb.TopicID) {
	if g.subscriptions[topic] == nil {
		return
	}
	delete(g.subscriptions, topic)
	if m.subscribers[topic]--; m.subscribers[topic] == 0 {
		delete(m.subscribers, topic)
	}
}

func sortedTopics[V any](topics map[metapb.TopicID]V) []metapb.TopicID {
	return slices.SortedFunc(maps.Keys(topics), func(a, b metapb.TopicID) int { return bytes.Compare(a[:], b[:]) })
}

// Cursors returns the group's acknowledged cursor, or NoCursor, for each partition.
func (m *Machine) Cursors(id GroupID, partitions []Partition) []Cursor {
	g := m.groups[id]
	if g == nil || g.isShare() {
		g = &group{}
	}
	cursors := make([]Cursor, len(partitions))
	for i, p := range partitions {
		cursors[i] = NoCursor()
		if c, ok := g.subscriptions[p.Topic][p.Index]; ok {
			cursors[i] = c.Cursor
		}
		cursors[i].Unstable = g.pending.has(p)
	}
	return cursors
}

// Subscription is a group's Failover subscription to one topic.
type Subscription struct {
	TopicID   metapb.TopicID
	TopicName string
	// Cursors has the partitions for which the group has committed.
	Cursors map[int32]Cursor
	// Active has the id of the member that consumes each assigned partition.
	// The group's other members stand by.
	Active map[int32]string
}

// Subscriptions returns, by topic name, a consumer group's subscription to every
// existing topic in which it has a cursor or an active consumer.
func (m *Machine) Subscriptions(id GroupID, topics Catalog) []Subscription {
	g := m.groups[id]
	if g == nil || g.isShare() {
		return nil
	}
	found := make(map[metapb.TopicID]Subscription)
	to := func(topic *metapb.Topic) Subscription {
		sub, ok := found[topic.ID()]
		if !ok {
			sub = Subscription{TopicID: topic.ID(), TopicName: topic.Name, Cursors: map[int32]Cursor{}, Active: map[int32]string{}}
			found[topic.ID()] = sub
		}
		return sub
	}
	for topicID, sub := range g.subscriptions {
		if topic := topics.TopicIn(id.Namespace, topicID); topic != nil {
			cursors := to(topic).Cursors
			for partition, c := range sub {
				c.Unstable = g.pending.has(Partition{Topic: topicID, Index: partition})
				cursors[partition] = c.Cursor
			}
		}
	}
	for p, member := range g.membership().active(func(name string) *metapb.Topic { return topics.TopicByName(id.Namespace, name) }) {
		if topic := topics.TopicIn(id.Namespace, p.Topic); topic != nil {
			to(topic).Active[p.Index] = member
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Subscription) int { return cmp.Compare(a.TopicName, b.TopicName) })
}
