package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// The protocols that a member of a consumer group may speak.
const (
	classicMemberType  = 0
	consumerMemberType = 1
)

// consumerGroupDescribe serves versions 0-1. Version 1 adds each member's
// protocol. A classic group is "not found", on which clients try DescribeGroups.
func (b *Broker) consumerGroupDescribe(ctx context.Context, call *protocol.Call, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, name := range req.Groups {
		d, err := b.describeAssigned(ctx, call, name, b.groups.DescribeConsumer)
		group := kmsg.NewConsumerGroupDescribeResponseGroup()
		group.Group, group.ErrorCode = name, groupCode(err)
		switch group.ErrorCode {
		case kerr.GroupIDNotFound.Code:
			group.ErrorMessage = notFoundMessage(err, name, "consumer")
		case kerr.TopicAuthorizationFailed.Code:
			group.ErrorMessage = new(hiddenTopicsMessage)
		case 0:
			group.State, group.Epoch, group.AssignmentEpoch, group.AssignorName = d.State.String(), d.Epoch, d.AssignmentEpoch, d.Assignor
			for _, m := range d.Members {
				group.Members = append(group.Members, b.describeConsumerMember(call, m))
			}
			if req.IncludeAuthorizedOperations {
				group.AuthorizedOperations = b.operations(call, auth.Group(name))
			}
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

const hiddenTopicsMessage = "The group is assigned topics that the client may not describe."

// describeAssigned refuses a group whose assignments would name a topic that the caller may not describe.
func (b *Broker) describeAssigned(ctx context.Context, call *protocol.Call, name string,
	describe func(context.Context, groupcoord.GroupID) (groupcoord.ConsumerDescription, error),
) (d groupcoord.ConsumerDescription, err error) {
	if err := b.authorize(call, auth.Describe, auth.Group(name)); err != nil {
		return d, err
	}
	if name == "" {
		return d, groupcoord.ErrInvalidGroupID
	}
	d, err = describe(ctx, b.groupID(call, name))
	for _, m := range d.Members {
		for _, t := range b.namedAssignment(call, slices.Concat(m.Held, m.Target)).TopicPartitions {
			if err := b.authorize(call, auth.Describe, auth.Topic(t.Topic)); err != nil {
				return d, err
			}
		}
	}
	return d, err
}

func (b *Broker) describeConsumerMember(call *protocol.Call, m groupcoord.ConsumerMemberDescription) kmsg.ConsumerGroupDescribeResponseGroupMember {
	member := kmsg.NewConsumerGroupDescribeResponseGroupMember()
	member.MemberID, member.InstanceID, member.RackID, member.MemberEpoch = m.MemberID, m.InstanceID, m.Rack, m.Epoch
	member.ClientID, member.ClientHost = m.Client.ID, m.Client.Host
	member.SubscribedTopics, member.SubscribedTopicRegex = m.Topics, &m.Pattern
	member.Assignment, member.TargetAssignment = b.namedAssignment(call, m.Held), b.namedAssignment(call, m.Target)
	member.MemberType = consumerMemberType
	if m.Classic {
		member.MemberType = classicMemberType
	}
	return member
}

// namedAssignment leaves out topics that are gone.
func (b *Broker) namedAssignment(call *protocol.Call, partitions []groupcoord.Partition) (assignment kmsg.Assignment) {
	view := b.meta.View()
	for _, t := range groupByTopic(partitions) {
		if topic := view.TopicIn(b.namespace(call), t.TopicID); topic != nil {
			t.Topic = topic.Name
			assignment.TopicPartitions = append(assignment.TopicPartitions, t)
		}
	}
	return assignment
}
