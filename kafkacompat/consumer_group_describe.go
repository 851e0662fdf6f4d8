package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/groupcoord"
	"github.com/quiremq/quire/protocol"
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
		var d groupcoord.ConsumerDescription
		err := groupcoord.ErrInvalidGroupID
		if name != "" {
			d, err = b.groups.DescribeConsumer(ctx, b.groupID(call, name))
		}
		group := kmsg.NewConsumerGroupDescribeResponseGroup()
		group.Group, group.ErrorCode = name, groupCode(err)
		switch group.ErrorCode {
		case kerr.GroupIDNotFound.Code:
			group.ErrorMessage = notFoundMessage(err, name, "consumer")
		case 0:
			group.State, group.Epoch, group.AssignmentEpoch, group.AssignorName = d.State.String(), d.Epoch, d.AssignmentEpoch, d.Assignor
			for _, m := range d.Members {
				group.Members = append(group.Members, b.describeConsumerMember(m))
			}
			if req.IncludeAuthorizedOperations {
				group.AuthorizedOperations = groupOperations
			}
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

func (b *Broker) describeConsumerMember(m groupcoord.ConsumerMemberDescription) kmsg.ConsumerGroupDescribeResponseGroupMember {
	member := kmsg.NewConsumerGroupDescribeResponseGroupMember()
	member.MemberID, member.InstanceID, member.RackID, member.MemberEpoch = m.MemberID, m.InstanceID, m.Rack, m.Epoch
	member.ClientID, member.ClientHost = m.Client.ID, m.Client.Host
	member.SubscribedTopics, member.SubscribedTopicRegex = m.Topics, &m.Pattern
	member.Assignment, member.TargetAssignment = b.namedAssignment(m.Held), b.namedAssignment(m.Target)
	member.MemberType = consumerMemberType
	if m.Classic {
		member.MemberType = classicMemberType
	}
	return member
}

// namedAssignment leaves out topics that are gone.
func (b *Broker) namedAssignment(partitions []groupcoord.Partition) (assignment kmsg.Assignment) {
	view := b.meta.View()
	for _, t := range groupByTopic(partitions) {
		if topic := view.Topic(t.TopicID); topic != nil {
			t.Topic = topic.Name
			assignment.TopicPartitions = append(assignment.TopicPartitions, t)
		}
	}
	return assignment
}
