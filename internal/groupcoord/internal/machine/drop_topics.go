package machine

import (
	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// DropTopics removes the subscriptions to topics that the catalog lacks. The
// catalog must be at least as new as any that a commit was checked against.
type DropTopics struct{}

func (DropTopics) run(s *step) {
	gone := make(map[metapb.TopicID]struct{})
	for topic := range s.subscribers {
		if s.Topics.Topic(topic) == nil {
			gone[topic] = struct{}{}
		}
	}
	for _, topic := range sortedTopics(gone) {
		s.write(nil, topicDropped(topic), nil)
	}
}

func topicDropped(id metapb.TopicID) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_TopicDropped{TopicDropped: &grouppb.TopicDropped{TopicId: id[:]}}}
}

func (m *Machine) applyTopicDropped(change *grouppb.TopicDropped) error {
	topic, err := topicID(change.TopicId)
	if err != nil {
		return err
	}
	for _, g := range m.groups {
		m.unsubscribe(g, topic)
	}
	return nil
}
