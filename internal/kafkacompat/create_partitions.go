package kafkacompat

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/topicadmin"
)

func (b *Broker) createPartitions(ctx context.Context, call *protocol.Call, req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	ctx, cancel := withTimeoutMillis(ctx, req.TimeoutMillis)
	defer cancel()
	b.catchUp(ctx)
	wanted, repeated := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	excess := b.checkGrowthSize(call, wanted)
	var onTrial *trial
	if req.ValidateOnly {
		onTrial = b.newTrial(call)
	}

	resp := kmsg.NewPtrCreatePartitionsResponse()
	resp.Topics = concurrently(wanted, func(t kmsg.CreatePartitionsRequestTopic) kmsg.CreatePartitionsResponseTopic {
		r := cmp.Or(expired(ctx), excess)
		if r == nil && repeated[t.Topic] {
			r = rejectRepeat()
		}
		if r == nil {
			r = b.denial(call, auth.Alter, auth.Topic(t.Topic))
		}
		if r == nil {
			r = b.growTopic(ctx, call, t, onTrial)
		}
		result := kmsg.NewCreatePartitionsResponseTopic()
		result.Topic = t.Topic
		result.ErrorCode, result.ErrorMessage = r.fields()
		return result
	})
	return resp
}

func (b *Broker) checkGrowthSize(call *protocol.Call, topics []kmsg.CreatePartitionsRequestTopic) *rejection {
	var added int64
	for _, t := range topics {
		if topic := b.meta.View().OwnTopic(b.namespace(call), t.Topic); topic != nil && t.Count > topic.Partitions && b.permits(call, auth.Alter, auth.Topic(t.Topic)) {
			added += int64(t.Count - topic.Partitions)
		}
	}
	return topicRejection(topicadmin.CheckNewPartitions(added))
}

// growTopic only validates if it is on trial.
func (b *Broker) growTopic(ctx context.Context, call *protocol.Call, t kmsg.CreatePartitionsRequestTopic, onTrial *trial) *rejection {
	topics, growth := b.topicAdmin(call), topicadmin.Growth{Topic: t.Topic, To: t.Count}
	if t.Assignment != nil { // An empty one is wrong, and not absent.
		growth.Assignments = make([][]int32, len(t.Assignment))
		for i, a := range t.Assignment {
			growth.Assignments[i] = a.Replicas
		}
	}
	if onTrial == nil {
		return topicRejection(topics.Grow(ctx, growth))
	}
	added, err := topics.CheckGrowth(growth)
	if err != nil {
		return topicRejection(err)
	}
	return onTrial.add(added)
}
