package kafkacompat

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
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

// replyWithRecords counts a fetch's reply while it can still be looked into, and encodes it.
func (b *Broker) replyWithRecords(resp kmsg.Response, batches [][]entry.Entry, release func()) protocol.Reply {
	var bytes, records int64
	for _, partition := range batches {
		for i := range partition {
			bytes += int64(len(partition[i].Payload))
			if header, ok := batch.Peek(partition[i].Payload); ok && !header.Control() {
				records += int64(header.Records())
			}
		}
	}
	b.traffic.Fetched(bytes, records)
	b.traffic.CountErrors(resp)
	return protocol.Reply{Segments: encodeFetch(resp, batches), Release: release}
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
