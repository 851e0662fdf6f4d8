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

// Subscription is what a consumer group has committed in one topic, by partition.
type Subscription struct {
	TopicID metapb.TopicID
	// TopicName is the one that the group's namespace knows.
	TopicName string
	Cursors   map[int32]Cursor
}

// Subscriptions returns, by topic name, a consumer group's cursors in the topics that exist.
func (m *Machine) Subscriptions(id GroupID, topics Catalog) (found []Subscription) {
	g := m.groups[id]
	if g == nil || g.isShare() {
		return nil
	}
	for topicID, sub := range g.subscriptions {
		topic := topics.TopicIn(id.Namespace, topicID)
		if topic == nil {
			continue
		}
		cursors := make(map[int32]Cursor, len(sub))
		for index, c := range sub {
			c.Unstable = g.pending.has(Partition{Topic: topicID, Index: index})
			cursors[index] = c.Cursor
		}
		found = append(found, Subscription{TopicID: topicID, TopicName: topic.Name, Cursors: cursors})
	}
	slices.SortFunc(found, func(a, b Subscription) int { return cmp.Compare(a.TopicName, b.TopicName) })
	return found
}
