package kafkacompat

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/kafkacompat/internal/fetchsession"
)

// dropRepeats leaves each partition of a request once: as in Kafka, in the place
// of its first mention and with the values of its last.
func dropRepeats(req *kmsg.FetchRequest) {
	if !mayRepeat(req.Topics) {
		return
	}
	first := make(map[fetchsession.Key]*kmsg.FetchRequestTopicPartition)
	for i := range req.Topics {
		t := &req.Topics[i]
		kept := t.Partitions[:0]
		for _, p := range t.Partitions {
			key := fetchsession.Key{Topic: t.Topic, TopicID: t.TopicID, Index: p.Partition}
			if earlier := first[key]; earlier != nil {
				*earlier = p
				continue
			}
			kept = append(kept, p)
			first[key] = &kept[len(kept)-1]
		}
		t.Partitions = kept
	}
}

// mayRepeat clears most requests without a map. It errs only towards true.
func mayRepeat(topics []kmsg.FetchRequestTopic) bool {
	const fewTopics, indexBits = 32, 4096
	if len(topics) > fewTopics {
		return true
	}
	for i := range topics {
		t := &topics[i]
		for j := range i {
			if topics[j].TopicID == t.TopicID && topics[j].Topic == t.Topic {
				return true
			}
		}
		var seen [indexBits / 64]uint64
		for j := range t.Partitions {
			bit := uint32(t.Partitions[j].Partition) % indexBits
			if seen[bit/64]&(1<<(bit%64)) != 0 {
				return true
			}
			seen[bit/64] |= 1 << (bit % 64)
		}
	}
	return false
}

// arrange gives a reply Kafka's order: partitions that do not exist or are denied come last,
// unknown ids before the rest, and neighbours of one topic share its entry. Those with records keep their order.
func arrange(resp *kmsg.FetchResponse) {
	exists := func(p *kmsg.FetchResponseTopicPartition) bool {
		return p.ErrorCode != kerr.UnknownTopicOrPartition.Code && p.ErrorCode != kerr.UnknownTopicID.Code && p.ErrorCode != kerr.TopicAuthorizationFailed.Code
	}
	var missing []kmsg.FetchResponseTopic
	present := resp.Topics[:0]
	for _, t := range resp.Topics {
		var absent []kmsg.FetchResponseTopicPartition
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.FetchResponseTopicPartition) bool {
			if exists(&p) {
				return false
			}
			p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
			absent = append(absent, p)
			return true
		})
		present = appendTopic(present, t)
		t.Partitions = absent
		missing = appendTopic(missing, t)
	}
	for _, unknownIDs := range []bool{true, false} {
		for _, t := range missing {
			// In a session, a deleted topic's partitions can have either code.
			t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p kmsg.FetchResponseTopicPartition) bool {
				return (p.ErrorCode == kerr.UnknownTopicID.Code) != unknownIDs
			})
			present = appendTopic(present, t)
		}
	}
	resp.Topics = present
}

func appendTopic(topics []kmsg.FetchResponseTopic, t kmsg.FetchResponseTopic) []kmsg.FetchResponseTopic {
	switch last := len(topics) - 1; {
	case len(t.Partitions) == 0:
		return topics
	case last >= 0 && topics[last].Topic == t.Topic && topics[last].TopicID == t.TopicID:
		topics[last].Partitions = append(topics[last].Partitions, t.Partitions...)
		return topics
	default:
		return append(topics, t)
	}
}
