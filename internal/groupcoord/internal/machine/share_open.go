package machine

import (
	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// openCursors makes the member's subscriptions durable, so that they hold data back before their first read.
func (s *step) openCursors(g *group, m *consumerMember) {
	opened := &grouppb.CursorsOpened{}
	for _, name := range m.topics {
		topic := s.Topics.TopicByName(g.id.Namespace, name)
		if topic == nil || len(g.subscriptions[topic.ID()]) >= int(topic.Partitions) {
			continue
		}
		for index := range topic.Partitions {
			appendPartition(&opened.Topics, Partition{Topic: topic.ID(), Index: index})
		}
	}
	if len(opened.Topics) > 0 {
		s.write(g, &grouppb.Record{Change: &grouppb.Record_CursorsOpened{CursorsOpened: opened}}, nil)
	}
}

func (m *Machine) applyCursorsOpened(g *group, change *grouppb.CursorsOpened) error {
	if !g.storedAsShare() {
		return nil
	}
	for _, t := range change.Topics {
		topic, err := topicID(t.TopicId)
		if err != nil {
			return err
		}
		m.open(g, topic, t.Partitions...)
	}
	return nil
}

// open adds the cursors that are missing. Those of a new subscription have no offset yet.
// As in Kafka, a partition that is added to the topic later is read from its first record.
func (m *Machine) open(g *group, topic metapb.TopicID, partitions ...int32) {
	sub, opened := m.subscribe(g, topic), storedCursor{Cursor: NoCursor()}
	if len(sub) > 0 {
		opened.Offset = 0
	}
	for _, index := range partitions {
		if _, ok := sub[index]; !ok {
			sub[index] = opened
		}
	}
}
