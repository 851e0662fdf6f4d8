package machine

import "encoding/binary"

// consumerProtocolType is the one protocol type whose bytes the coordinator
// reads. It never alters them, and bytes that it cannot read stop nothing.
//
// Every version of its two messages starts the same way, all big-endian:
//
//	subscription: int16 version, int32 n, n × topic, ...
//	assignment:   int16 version, int32 n, n × (topic, int32 m, m × int32 partition), ...
//	topic:        int16 length, bytes
const consumerProtocolType = "consumer"

// usage tells expiry which topics' cursors are in use, and since when the
// others have not been (0 if only their commit times count).
func (c *classic) usage() (inUse func(topic string) bool, idleSinceMs int64) {
	if c.state == Empty {
		return func(string) bool { return false }, c.emptySinceMs
	}
	everything := func(string) bool { return true }
	if c.state != Stable || c.protocolType != consumerProtocolType {
		return everything, 0
	}
	subscribed := make(map[string]bool)
	for _, m := range c.members {
		r := newConsumerReader(m.metadata(c.protocol))
		for n := r.count(); n > 0 && !r.failed; n-- {
			subscribed[r.topic()] = true
		}
		if r.failed {
			return everything, 0
		}
	}
	return func(topic string) bool { return subscribed[topic] }, 0
}

// activeConsumer is a partition and the member that it is assigned to.
type activeConsumer struct {
	topic     string
	partition int32
	member    string
}

// activeConsumers decodes the assignment in force. There is none from the end
// of the joins until the next is stored.
func (c *classic) activeConsumers() []activeConsumer {
	if c.protocolType != consumerProtocolType {
		return nil
	}
	var active []activeConsumer
	for _, m := range c.members {
		before := len(active)
		r := newConsumerReader(m.assignment)
		for topics := r.count(); topics > 0 && !r.failed; topics-- {
			topic := r.topic()
			for partitions := r.count(); partitions > 0 && !r.failed; partitions-- {
				active = append(active, activeConsumer{topic: topic, partition: r.int32(), member: m.MemberID})
			}
		}
		if r.failed {
			active = active[:before]
		}
	}
	return active
}

// consumerReader reads a consumer message. Once it has failed it returns zeros.
type consumerReader struct {
	rest   []byte
	failed bool
}

func newConsumerReader(message []byte) *consumerReader {
	r := &consumerReader{rest: message}
	r.length() // the version, which like a length must not be negative
	return r
}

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

func (r *consumerReader) length() int {
	if b := r.take(2); !r.failed {
		return r.nonNegative(int(int16(binary.BigEndian.Uint16(b))))
	}
	return 0
}

func (r *consumerReader) count() int    { return r.nonNegative(int(r.int32())) }
func (r *consumerReader) topic() string { return string(r.take(r.length())) }

func (r *consumerReader) nonNegative(n int) int {
	r.failed = r.failed || n < 0
	return max(n, 0)
}
