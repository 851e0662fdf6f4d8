package kafkacompat

import (
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/kafkacompat/internal/fetchsession"
)

func TestEachPartitionOfAFetchIsLeftOnceWithItsLastValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	indexes := []int32{-1, 0, 1, 63, 64, 4095, 4096}
	for range 2000 {
		req, last := new(kmsg.FetchRequest), map[fetchsession.Key]int64{}
		for range random.IntN(4) {
			topic := kmsg.FetchRequestTopic{Topic: []string{"a", "b"}[random.IntN(2)], TopicID: [16]byte{byte(random.IntN(2))}}
			for range random.IntN(4) {
				p := kmsg.FetchRequestTopicPartition{Partition: indexes[random.IntN(len(indexes))], FetchOffset: random.Int64()}
				topic.Partitions = append(topic.Partitions, p)
				last[fetchsession.Key{Topic: topic.Topic, TopicID: topic.TopicID, Index: p.Partition}] = p.FetchOffset
			}
			req.Topics = append(req.Topics, topic)
		}
		dropRepeats(req)
		for _, topic := range req.Topics {
			for _, p := range topic.Partitions {
				key := fetchsession.Key{Topic: topic.Topic, TopicID: topic.TopicID, Index: p.Partition}
				if want, due := last[key]; !due || want != p.FetchOffset {
					t.Fatalf("%+v is left twice, or with other values, in %+v", key, req.Topics)
				}
				delete(last, key)
			}
		}
		if len(last) > 0 {
			t.Fatalf("%v are missing from %+v", last, req.Topics)
		}
	}
}
