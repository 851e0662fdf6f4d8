package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/protocol"
)

// deleteShareGroupOffsets serves version 0.
func (b *Broker) deleteShareGroupOffsets(ctx context.Context, call *protocol.Call, req *kmsg.DeleteShareGroupOffsetsRequest) *kmsg.DeleteShareGroupOffsetsResponse {
	ids := make([]metapb.TopicID, len(req.Topics))
	for i, t := range req.Topics {
		if ref := b.topicNamed(call, t.Topic); ref.err == nil {
			ids[i] = ref.topic.ID()
		}
	}
	each, err := b.groups.Unsubscribe(ctx, groupcoord.Unsubscribe{Group: b.groupID(call, req.GroupID), Intent: groupcoord.AsShareClient, Topics: ids})
	resp := kmsg.NewPtrDeleteShareGroupOffsetsResponse()
	if resp.ErrorCode, resp.ErrorMessage = groupError(err); err != nil {
		return resp
	}
	for i, t := range req.Topics {
		topic := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic, TopicID: ids[i]}
		if each[i] != nil {
			topic = kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code, ErrorMessage: new(each[i].Error())}
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
