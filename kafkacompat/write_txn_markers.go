package kafkacompat

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/protocol"
)

// writeTxnMarkers serves versions 0-2, for operators: coordinators use the cluster
// port. Version 2 says whether the marker must raise the epoch.
func (b *Broker) writeTxnMarkers(_ context.Context, call *protocol.Call, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	resp.Markers = make([]kmsg.WriteTxnMarkersResponseMarker, len(req.Markers))
	var writing sync.WaitGroup
	for i, m := range req.Markers {
		marker := partition.Marker{
			ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Commit: m.Committed,
			Serial: serial.Number(m.CoordinatorEpoch), ByOperator: true, RaisesEpoch: m.TransactionVersion >= 2,
		}
		out := &resp.Markers[i]
		out.ProducerID, out.Topics = m.ProducerID, make([]kmsg.WriteTxnMarkersResponseMarkerTopic, len(m.Topics))
		for j, t := range m.Topics {
			ref, topic := b.topicNamed(call, t.Topic), &out.Topics[j]
			topic.Topic, topic.Partitions = t.Topic, make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			for k, index := range t.Partitions {
				result := &topic.Partitions[k]
				result.Partition = index
				writing.Add(1)
				writeMarker(ref, index, marker, func(err error) {
					result.ErrorCode = codeFor(err)
					writing.Done()
				})
			}
		}
	}
	writing.Wait()
	return resp
}

func writeMarker(topic topicRef, index int32, marker partition.Marker, done func(error)) {
	switch p, _, err := topic.partition(index, partition.NoEpoch); {
	case err != nil:
		done(err)
	case marker.ProducerID < 0 || marker.ProducerEpoch < 0:
		done(kerr.InvalidRequest)
	default:
		p.WriteMarker(marker, done)
	}
}
