package kafkacompat

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

func BenchmarkIdlePoll(b *testing.B) {
	const partitions = 4000
	broker, _ := newStoringBroker(b, partitions, nil)
	asked := kmsg.FetchRequestTopic{Topic: "t"}
	for i := range int32(partitions) {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition = i
		asked.Partitions = append(asked.Partitions, p)
	}
	for _, inSession := range []bool{false, true} {
		b.Run(fmt.Sprint("session=", inSession), func(b *testing.B) {
			req := &kmsg.FetchRequest{Version: 12, MinBytes: 1, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{asked}}
			resp := &kmsg.FetchResponse{Version: req.Version}
			poll := func() {
				reply := broker.fetch(b.Context(), new(protocol.Call), req)
				if reply.Release == nil {
					b.Fatal("the request was refused")
				}
				if reply.Release(); req.SessionEpoch == 0 {
					if err := resp.ReadFrom(reply.Segments[0]); err != nil {
						b.Fatal(err)
					}
				}
				if inSession {
					req.SessionID, req.SessionEpoch, req.Topics = resp.SessionID, req.SessionEpoch+1, nil
				}
			}
			if inSession {
				req.SessionEpoch = 0
			}
			poll()
			poll()
			b.ReportAllocs()
			for b.Loop() {
				poll()
			}
		})
	}
}
