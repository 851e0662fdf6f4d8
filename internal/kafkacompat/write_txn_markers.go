package kafkacompat

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/serial"
)

// writeTxnMarkers serves versions 0-2, for operators: coordinators use the cluster
// port. Version 2 says whether the marker must raise the epoch.
func (b *Broker) writeTxnMarkers(ctx context.Context, call *protocol.Call, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	resp.Markers = make([]kmsg.WriteTxnMarkersResponseMarker, len(req.Markers))
	type write struct {
		topic   string
		result  *kmsg.WriteTxnMarkersResponseMarkerTopicPartition
		outcome chan error
	}
	var denied error
	if !b.permits(call, auth.ClusterAction, auth.Cluster) {
		denied = b.authorize(call, auth.Alter, auth.Cluster)
	}
	var writes []write
	for i, m := range req.Markers {
		marker := partition.Marker{
			ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Commit: m.Committed,
			Serial: serial.Number(m.CoordinatorEpoch), ByOperator: true, RaisesEpoch: m.TransactionVersion >= 2,
		}
		out := &resp.Markers[i]
		out.ProducerID, out.Topics = m.ProducerID, make([]kmsg.WriteTxnMarkersResponseMarkerTopic, len(m.Topics))
		for j, t := range m.Topics {
			ref, topic := b.topicGranted(call, auth.Alter, t.Topic), &out.Topics[j]
			ref.err = cmp.Or(denied, ref.err)
			topic.Topic, topic.Partitions = t.Topic, make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			for k, index := range t.Partitions {
				result := &topic.Partitions[k]
				result.Partition = index
				w := write{t.Topic, result, make(chan error, 1)}
				writes = append(writes, w)
				writeMarker(ref, index, marker, func(err error) { w.outcome <- err })
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	for _, w := range writes {
		w.result.ErrorCode = awaitMarker(ctx, w.outcome)
		b.audit(call, w.result.ErrorCode, "end transaction", auth.Topic(w.topic), zap.Int32("partition", w.result.Partition))
	}
	return resp
}

// awaitMarker leaves a marker that is still under way to go on.
func awaitMarker(ctx context.Context, outcome <-chan error) int16 {
	select {
	case err := <-outcome:
		return codeFor(err)
	case <-ctx.Done():
		if len(outcome) > 0 {
			return codeFor(<-outcome)
		}
		return kerr.RequestTimedOut.Code
	}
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
