package kafkacompat

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// consumerGroupHeartbeat serves versions 0-1. In version 1 the client chooses
// its member id, and may subscribe by a regular expression.
func (b *Broker) consumerGroupHeartbeat(ctx context.Context, call *protocol.Call, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	var standing groupcoord.Standing
	err := b.authorizeMember(call, req.Group, req.SubscribedTopicNames)
	if err == nil && req.Version >= 1 && req.MemberID == "" {
		err = fmt.Errorf("%w: the member id is blank", groupcoord.ErrInvalidHeartbeat)
	}
	if err == nil {
		standing, err = b.groups.ConsumerHeartbeat(ctx, b.consumerHeartbeatOf(call, req))
	}

	resp := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	if resp.ErrorCode, resp.ErrorMessage = groupError(err); err != nil {
		return resp
	}
	resp.MemberID, resp.MemberEpoch = &standing.MemberID, standing.Epoch
	resp.HeartbeatIntervalMillis = int32(standing.HeartbeatInterval.Milliseconds())
	if standing.Assignment != nil {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range groupByTopic(standing.Assignment) {
			resp.Assignment.Topics = append(resp.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	return resp
}

// authorizeMember is for the protocols in which the coordinator assigns, and so tells of topics.
func (b *Broker) authorizeMember(call *protocol.Call, group string, topics []string) error {
	if err := b.authorize(call, auth.Read, auth.Group(group)); err != nil {
		return err
	}
	return b.authorizeTopics(call, auth.Describe, topics)
}

func (b *Broker) consumerHeartbeatOf(call *protocol.Call, req *kmsg.ConsumerGroupHeartbeatRequest) groupcoord.ConsumerHeartbeat {
	heartbeat := groupcoord.ConsumerHeartbeat{
		Group:    b.groupID(call, req.Group),
		Member:   groupcoord.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Epoch:    req.MemberEpoch,
		Client:   groupcoord.Client{ID: call.ClientID, Host: clientHost(call.Remote)},
		Rack:     req.RackID,
		Topics:   req.SubscribedTopicNames,
		Pattern:  req.SubscribedTopicRegex,
		Assignor: req.ServerAssignor,
	}
	heartbeat.Subscriber = groupcoord.Subscriber{User: callerOf(call).Name, Address: callerOf(call).Host}
	if req.RebalanceTimeoutMillis != -1 {
		heartbeat.RebalanceTimeout = new(time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond)
	}
	if req.Topics != nil {
		heartbeat.Owned = []groupcoord.Partition{}
	}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			heartbeat.Owned = append(heartbeat.Owned, groupcoord.Partition{Topic: t.TopicID, Index: index})
		}
	}
	return heartbeat
}

// groupByTopic takes ascending partitions, and leaves the topics' names unset.
func groupByTopic(partitions []groupcoord.Partition) (topics []kmsg.AssignmentTopicPartition) {
	for _, p := range partitions {
		if len(topics) == 0 || topics[len(topics)-1].TopicID != p.Topic {
			topics = append(topics, kmsg.AssignmentTopicPartition{TopicID: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}
