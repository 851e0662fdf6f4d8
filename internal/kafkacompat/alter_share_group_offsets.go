package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/subpb"
)

// alterShareGroupOffsets serves version 0. It creates the group if need be, unless there is nothing to store.
func (b *Broker) alterShareGroupOffsets(ctx context.Context, call *protocol.Call, req *kmsg.AlterShareGroupOffsetsRequest) *kmsg.AlterShareGroupOffsetsResponse {
	resp := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	if resp.ErrorCode, resp.ErrorMessage = groupError(b.authorize(call, auth.Read, auth.Group(req.GroupID))); resp.ErrorCode != 0 {
		return resp
	}
	seek := groupcoord.Seek{Group: b.groupID(call, req.GroupID), Intent: groupcoord.AsShareClient}
	for _, t := range req.Topics {
		ref, topic := b.topicNamed(call, auth.Read, t.Topic), kmsg.AlterShareGroupOffsetsResponseTopic{Topic: t.Topic}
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
	if len(seek.Cursors) == 0 && req.GroupID != "" {
		if _, err := b.groups.DescribeShare(ctx, seek.Group); errors.Is(err, groupcoord.ErrGroupNotFound) {
			return resp
		}
	}
	if resp.ErrorCode, resp.ErrorMessage = groupError(b.groups.Seek(ctx, seek)); resp.ErrorCode != 0 {
		resp.Topics = nil
	}
	if len(seek.Cursors) > 0 {
		b.audit(call, resp.ErrorCode, "alter offsets", auth.Group(req.GroupID), zap.Int("partitions", len(seek.Cursors)))
	}
	return resp
}
