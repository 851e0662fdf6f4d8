package kafkacompat

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

// startClock marks a request as read. Its wait for quotas, and for its own bytes, is no part of its latency.
func startClock(call *protocol.Call) {
	if s, ok := call.Session.(*session); ok {
		s.readAt = time.Now()
	}
}

// Answering counts a reply, and tells the client of its quotas.
func (s *session) Answering(key int16, reply protocol.Reply) {
	s.broker.traffic.Answered(key, time.Since(s.readAt))
	if reply.Body != nil {
		s.broker.traffic.CountErrors(reply.Body)
	}
	s.throttle(key, reply)
}

// count follows the last look at the batches' outcomes.
func (pr *production) count() {
	var bytes, records int64
	for i := range pr.batches {
		if pb := &pr.batches[i]; pb.settled.Load() && pb.Err == nil {
			bytes, records = bytes+int64(pb.bytes), records+int64(pb.records)
		}
	}
	pr.broker.traffic.Produced(bytes, records)
	pr.broker.traffic.Answered(kmsg.Produce.Int16(), time.Since(pr.began))
}
