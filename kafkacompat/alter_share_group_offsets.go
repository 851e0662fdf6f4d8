package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/groupcoord"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/protocol"
)

// alterShareGroupOffsets serves version 0. It creates the group if need be.
func (b *Broker) alterShareGroupOffsets(ctx context.Context, call *protocol.Call, req *kmsg.AlterShareGroupOffsetsRequest) *kmsg.AlterShareGroupOffsetsResponse {
	resp := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	seek := groupcoord.Seek{Group: b.groupID(call, req.GroupID), Intent: groupcoord.AsShareClient}
	for _, t := range req.Topics {
		ref, topic := b.topicNamed(call, t.Topic), kmsg.AlterShareGroupOffsetsResponseTopic{Topic: t.Topic}
		if ref.err == nil {
			topic.TopicID = ref.topic.ID()
		}
		for _, p := range t.Partitions {
			answer := kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition}
			if id, err := ref.partitionID(p.Partition); err != nil {
				answer.ErrorCode, answer.ErrorMessage = shareError(err)
			} else {
				cursor := groupcoord.Cursor{Offset: max(p.StartOffset, subpb.NoStart), LeaderEpoch: partition.NoEpoch}
				seek.Cursors = append(seek.Cursors, groupcoord.PartitionCursor{Partition: id, Cursor: cursor})
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	if resp.ErrorCode, resp.ErrorMessage = groupError(b.groups.Seek(ctx, seek)); resp.ErrorCode != 0 {
		resp.Topics = nil
	}
	return resp
}
