package machine

import (
	"encoding/binary"
	"math"

	"github.com/quiremq/quire/internal/metapb"
)

// consumerProtocolType is the one classic protocol type whose bytes the
// coordinator reads. In a classic group it never alters them, and bytes that it
// cannot read stop nothing. All is big-endian, and a later version only adds:
//
//	subscription: int16 version, int32 n, n × string, user data,
//	              from v1 owned partitions, from v2 int32 generation, from v3 string rack
//	assignment:   int16 version, partitions, user data
//	partitions:   int32 n, n × (string, int32 m, m × int32 index)
//	string:       int16 length, bytes; user data has an int32 length; -1 is null
const consumerProtocolType = "consumer"

// newestConsumerVersion is the last version of the messages that is known here.
const newestConsumerVersion = 3

type consumerSubscription struct {
	topics []string
	owned  []namedPartition // none for an eager member, which gives up all before it joins
	rack   *string
}

type consumerAssignment struct {
	partitions  []namedPartition
	hasUserData bool
}

type namedPartition struct {
	topic string
	index int32
}

// in returns the partition, if the topic is not nil and has it.
func (n namedPartition) in(topic *metapb.Topic) (Partition, bool) {
	if topic == nil || n.index < 0 || n.index >= topic.Partitions {
		return Partition{}, false
	}
	return Partition{Topic: topic.ID(), Index: n.index}, true
}

func readSubscription(message []byte) (sub consumerSubscription, ok bool) {
	r := newConsumerReader(message)
	sub.topics = r.topics()
	r.userData()
	if r.version >= 1 {
		sub.owned = r.partitions()
	}
	if r.version >= 2 {
		r.int32()
	}
	if r.version >= 3 {
		if length := r.int16(); length > 0 {
			sub.rack = new(string(r.take(length)))
		}
	}
	return sub, !r.failed
}

func readAssignment(message []byte) (consumerAssignment, bool) {
	r := newConsumerReader(message)
	return consumerAssignment{partitions: r.partitions(), hasUserData: len(r.userData()) > 0}, !r.failed
}

// writeAssignment encodes ascending partitions in the version of a member's
// subscription. It leaves out topics that are gone.
func writeAssignment(subscription []byte, partitions []Partition, catalog Catalog, namespace string) []byte {
	var body []byte
	topics := uint32(0)
	for _, t := range packPartitions(partitions) {
		topic := catalog.TopicIn(namespace, metapb.TopicID(t.TopicId))
		if topic == nil {
			continue
		}
		topics++
		body = append(binary.BigEndian.AppendUint16(body, uint16(len(topic.Name))), topic.Name...)
		body = binary.BigEndian.AppendUint32(body, uint32(len(t.Partitions)))
		for _, index := range t.Partitions {
			body = binary.BigEndian.AppendUint32(body, uint32(index))
		}
	}
	const nullUserData = math.MaxUint32
	message := binary.BigEndian.AppendUint16(nil, uint16(min(newConsumerReader(subscription).version, newestConsumerVersion)))
	message = append(binary.BigEndian.AppendUint32(message, topics), body...)
	return binary.BigEndian.AppendUint32(message, nullUserData)
}

// consumerReader reads a consumer message. Once it has failed it returns zeros.
type consumerReader struct {
	version int
	rest    []byte
	failed  bool
}

func newConsumerReader(message []byte) *consumerReader {
	r := &consumerReader{rest: message}
	r.version = r.nonNegative(r.int16())
	return r
}

func (r *consumerReader) topics() (topics []string) {
	for n := r.count(); n > 0 && !r.failed; n-- {
		topics = append(topics, r.topic())
	}
	return topics
}

func (r *consumerReader) partitions() (partitions []namedPartition) {
	for topics := r.count(); topics > 0 && !r.failed; topics-- {
		topic := r.topic()
		for n := r.count(); n > 0 && !r.failed; n-- {
			partitions = append(partitions, namedPartition{topic: topic, index: r.int32()})
		}
	}
	if r.failed {
		return nil
	}
	return partitions
}

func (r *consumerReader) userData() []byte { return r.take(max(int(r.int32()), 0)) }
func (r *consumerReader) count() int       { return r.nonNegative(int(r.int32())) }
func (r *consumerReader) topic() string    { return string(r.take(r.nonNegative(r.int16()))) }

func (r *consumerReader) take(n int) []byte {
	if r.failed = r.failed || n > len(r.rest); r.failed {
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *consumerReader) int32() int32 {
	if b := r.take(4); !r.failed {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *consumerReader) int16() int {
	if b := r.take(2); !r.failed {
		return int(int16(binary.BigEndian.Uint16(b)))
	}
	return 0
}

func (r *consumerReader) nonNegative(n int) int {
	r.failed = r.failed || n < 0
	return max(n, 0)
}
