package machine

import (
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/subpb"
)

// reader is a member of any protocol, as its subscriptions see it.
type reader struct {
	id     string
	client Client
	// named are the topics that it asks for by name, and reads also knows its pattern.
	named    []string
	reads    func(topic string) bool
	assigned []Partition
}

func (c *consumer) readers(Catalog, string) (readers []reader) {
	for _, m := range c.sortedMembers() {
		reads := func(topic string) bool { return c.interest.subscribes(&m.profile, topic) }
		readers = append(readers, reader{m.id, m.client, m.topics, reads, partitionsOf(m.held)})
	}
	return readers
}

func (c *classic) readers(topics Catalog, namespace string) (readers []reader) {
	assigned := make(map[string][]Partition)
	for p, id := range c.active(topics, namespace) {
		assigned[id] = append(assigned[id], p)
	}
	for _, m := range c.members {
		named := c.topicsOf(m)
		slices.SortFunc(assigned[m.MemberID], comparePartitions)
		reads := func(topic string) bool { return slices.Contains(named, topic) }
		readers = append(readers, reader{m.MemberID, m.client, named, reads, assigned[m.MemberID]})
	}
	return readers
}

// topicsOf returns none for a member that is no consumer, or whose subscription cannot be read.
func (c *classic) topicsOf(m *member) []string {
	if c.protocolType != consumerProtocolType || len(m.protocols) == 0 {
		return nil
	}
	r := newConsumerReader(m.protocols[0].Metadata)
	if topics := r.topics(); !r.failed {
		return topics
	}
	return nil
}

// reads reports whether a member is known to subscribe to a topic.
func (g *group) reads(topic string) bool {
	if g.consumer != nil {
		return g.consumer.interest.includes(topic)
	}
	return slices.ContainsFunc(g.classic.members, func(m *member) bool { return slices.Contains(g.classic.topicsOf(m), topic) })
}

// Overview describes a group of any protocol by its subscriptions, with their cursors if that is asked for.
func (m *Machine) Overview(env Env, id GroupID, withCursors bool) (*subpb.Description, error) {
	g := m.groups[id]
	if g == nil {
		return nil, ErrGroupNotFound
	}
	readers := g.membership().readers(env.Topics, id.Namespace)
	d := &subpb.Description{
		Group: &subpb.Group{Namespace: id.Namespace, Name: []byte(id.Name)},
		Type:  string(g.typeInForce(env.GroupSettings(id).Type)), State: g.summary().State.String(), Members: int32(len(readers)),
	}
	topics := g.topicsOf(readers, env.Topics)
	for _, topicID := range sortedTopics(topics) {
		sub := &subpb.Subscription{TopicId: topics[topicID].Id}
		if d.Subscriptions = append(d.Subscriptions, sub); withCursors {
			sub.Consumers, sub.Cursors = consumersOf(readers, topics[topicID]), g.subscriptions[topicID].overview(topicID)
		}
	}
	return d, nil
}

// AllCursors returns every group's subscriptions, with their cursors and nothing else.
// It leaves out the groups of a namespace that has another incarnation by now.
func (m *Machine) AllCursors(incarnation func(namespace string) uint64) (groups []*subpb.Description) {
	for id, g := range m.groups {
		if len(g.subscriptions) == 0 || id.Incarnation != incarnation(id.Namespace) {
			continue
		}
		d := &subpb.Description{Group: &subpb.Group{Namespace: id.Namespace, Name: []byte(id.Name)}}
		for topic, sub := range g.subscriptions {
			d.Subscriptions = append(d.Subscriptions, &subpb.Subscription{TopicId: topic[:], Cursors: sub.overview(topic)})
		}
		groups = append(groups, d)
	}
	return groups
}

func (g *group) topicsOf(readers []reader, catalog Catalog) map[metapb.TopicID]*metapb.Topic {
	topics := make(map[metapb.TopicID]*metapb.Topic)
	add := func(topic *metapb.Topic) {
		if topic != nil {
			topics[topic.ID()] = topic
		}
	}
	for id := range g.subscriptions {
		add(catalog.TopicIn(g.id.Namespace, id))
	}
	for _, r := range readers {
		for _, name := range r.named {
			add(catalog.TopicByName(g.id.Namespace, name))
		}
		for _, p := range r.assigned {
			add(catalog.TopicIn(g.id.Namespace, p.Topic))
		}
	}
	return topics
}

func consumersOf(readers []reader, topic *metapb.Topic) (consumers []*subpb.Consumer) {
	for _, r := range readers {
		c := &subpb.Consumer{MemberId: []byte(r.id), ClientId: []byte(r.client.ID), ClientHost: r.client.Host}
		for _, p := range r.assigned {
			if p.Topic == topic.ID() {
				c.Partitions = append(c.Partitions, p.Index)
			}
		}
		if len(c.Partitions) > 0 || r.reads(topic.Name) {
			consumers = append(consumers, c)
		}
	}
	return consumers
}

func (sub subscription) overview(topic metapb.TopicID) (cursors []*subpb.Cursor) {
	for _, index := range slices.Sorted(maps.Keys(sub)) {
		c := sub[index]
		cursor := &subpb.Cursor{Partition: subpb.PartitionOf(Partition{Topic: topic, Index: index}), Offset: c.Offset, Evicted: c.evicted.records}
		if c.beyond != nil {
			cursor.Done = doneIn(c.beyond.marks.All())
		}
		cursors = append(cursors, cursor)
	}
	return cursors
}
