package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
)

// offsetForLeaderEpoch serves versions 0-4: 2 checks the client's current leader epoch.
func (b *Broker) offsetForLeaderEpoch(ctx context.Context, call *protocol.Call,
	req *kmsg.OffsetForLeaderEpochRequest,
) *kmsg.OffsetForLeaderEpochResponse {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	find := b.topicNamed
	if b.permits(call, auth.ClusterAction, auth.Cluster) {
		find = b.topicGranted
	}
	var denied []kmsg.OffsetForLeaderEpochResponseTopic // As in Kafka, they come last.
	for _, asked := range req.Topics {
		t := kmsg.NewOffsetForLeaderEpochResponseTopic()
		t.Topic = asked.Topic
		topic := find(call, auth.Describe, asked.Topic)
		for _, a := range asked.Partitions {
			end := partition.NoOffset
			p, _, err := topic.partition(a.Partition, knownEpoch(req.Version >= 2, a.CurrentLeaderEpoch))
			if err == nil {
				end, err = p.EpochEnd(ctx, a.LeaderEpoch)
			}
			out := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			out.Partition, out.ErrorCode = a.Partition, codeFor(err)
			out.LeaderEpoch, out.EndOffset = end.Epoch, end.Offset
			t.Partitions = append(t.Partitions, out)
		}
		if topic.denied() {
			denied = append(denied, t)
		} else {
			resp.Topics = append(resp.Topics, t)
		}
	}
	resp.Topics = append(resp.Topics, denied...)
	return resp
}
