package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// offsetDelete serves version 0. An error for the whole group comes without topics.
func (b *Broker) offsetDelete(ctx context.Context, call *protocol.Call, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	resp := kmsg.NewPtrOffsetDeleteResponse()
	if resp.ErrorCode = codeFor(b.authorize(call, auth.Delete, auth.Group(req.Group))); resp.ErrorCode != 0 {
		return resp
	}
	topics := make([]kmsg.OffsetDeleteResponseTopic, len(req.Topics))
	var partitions []groupcoord.Partition
	var codes []*int16 // where the outcome of each goes
	for i, t := range req.Topics {
		ref := b.topicNamed(call, auth.Read, t.Topic)
		topics[i].Topic, topics[i].Partitions = t.Topic, make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		for j, p := range t.Partitions {
			result := &topics[i].Partitions[j]
			result.Partition = p.Partition
			id, err := ref.partitionID(p.Partition)
			if result.ErrorCode = codeFor(err); err != nil {
				continue
			}
			partitions, codes = append(partitions, id), append(codes, &result.ErrorCode)
		}
	}
	each, err := b.groups.DeleteCursors(ctx, b.groupID(call, req.Group), partitions)

	if resp.ErrorCode = groupCode(err); err == nil {
		for i, code := range codes {
			*code = groupCode(each[i])
		}
		resp.Topics = topics
	}
	if slices.Contains(each, nil) || err != nil && len(partitions) > 0 {
		b.audit(call, resp.ErrorCode, "delete offsets", auth.Group(req.Group), zap.Int("partitions", len(partitions)))
	}
	return resp
}
