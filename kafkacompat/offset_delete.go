package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/groupcoord"
	"github.com/quiremq/quire/protocol"
)

// offsetDelete serves version 0. An error for the whole group comes without topics.
func (b *Broker) offsetDelete(ctx context.Context, call *protocol.Call, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	topics := make([]kmsg.OffsetDeleteResponseTopic, len(req.Topics))
	var partitions []groupcoord.Partition
	var codes []*int16 // where the outcome of each goes
	for i, t := range req.Topics {
		ref := b.topicNamed(call, t.Topic)
		topics[i].Topic, topics[i].Partitions = t.Topic, make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		for j, p := range t.Partitions {
			result := &topics[i].Partitions[j]
			result.Partition = p.Partition
			if ref.err != nil || p.Partition < 0 || p.Partition >= ref.topic.Partitions {
				result.ErrorCode = kerr.UnknownTopicOrPartition.Code
				continue
			}
			partitions, codes = append(partitions, groupcoord.Partition{Topic: ref.topic.ID(), Index: p.Partition}), append(codes, &result.ErrorCode)
		}
	}
	each, err := b.groups.DeleteCursors(ctx, b.groupID(call, req.Group), partitions)

	resp := kmsg.NewPtrOffsetDeleteResponse()
	if resp.ErrorCode = groupCode(err); err == nil {
		for i, code := range codes {
			*code = groupCode(each[i])
		}
		resp.Topics = topics
	}
	return resp
}
