package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

// deleteShareGroupOffsets serves version 0.
func (b *Broker) deleteShareGroupOffsets(ctx context.Context, call *protocol.Call, req *kmsg.DeleteShareGroupOffsetsRequest) *kmsg.DeleteShareGroupOffsetsResponse {
	resp := kmsg.NewPtrDeleteShareGroupOffsetsResponse()
	if resp.ErrorCode, resp.ErrorMessage = groupError(b.authorize(call, auth.Delete, auth.Group(req.GroupID))); resp.ErrorCode != 0 {
		return resp
	}
	ids, denied := make([]metapb.TopicID, len(req.Topics)), make([]bool, len(req.Topics))
	for i, t := range req.Topics {
		ref := b.topicNamed(call, auth.Read, t.Topic)
		if denied[i] = ref.denied(); ref.err == nil {
			ids[i] = ref.topic.ID()
		}
	}
	each, err := b.groups.Unsubscribe(ctx, groupcoord.Unsubscribe{Group: b.groupID(call, req.GroupID), Intent: groupcoord.AsShareClient, Topics: ids})
	if slices.Contains(each, nil) || err != nil && slices.Contains(denied, false) {
		b.audit(call, groupCode(err), "delete offsets", auth.Group(req.GroupID), zap.Int("topics", len(ids)))
	}
	if resp.ErrorCode, resp.ErrorMessage = groupError(err); err != nil {
		return resp
	}
	for i, t := range req.Topics {
		topic := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic, TopicID: ids[i]}
		if denied[i] {
			topic.ErrorCode, topic.ErrorMessage = rejectDenied(metapb.Acl_TOPIC).fields()
		} else if each[i] != nil {
			topic = kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code, ErrorMessage: new(each[i].Error())}
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
