package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// shareGroupDescribe serves version 1.
func (b *Broker) shareGroupDescribe(ctx context.Context, call *protocol.Call, req *kmsg.ShareGroupDescribeRequest) *kmsg.ShareGroupDescribeResponse {
	resp := kmsg.NewPtrShareGroupDescribeResponse()
	for _, name := range req.GroupIDs {
		d, err := b.describeAssigned(ctx, call, name, b.groups.DescribeShare)
		group := kmsg.NewShareGroupDescribeResponseGroup()
		group.GroupID, group.ErrorCode = name, groupCode(err)
		switch group.ErrorCode {
		case kerr.GroupIDNotFound.Code:
			group.ErrorMessage = notFoundMessage(err, name, "share")
		case kerr.TopicAuthorizationFailed.Code:
			group.ErrorMessage = new(hiddenTopicsMessage)
		case 0:
			group.GroupState, group.GroupEpoch, group.AssignmentEpoch, group.Assignor = d.State.String(), d.Epoch, d.AssignmentEpoch, d.Assignor
			for _, m := range d.Members {
				group.Members = append(group.Members, b.describeShareMember(call, m))
			}
			if req.IncludeAuthorizedOperations {
				group.AuthorizedOperations = b.operations(call, auth.Group(name))
			}
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

func (b *Broker) describeShareMember(call *protocol.Call, m groupcoord.ConsumerMemberDescription) kmsg.ShareGroupDescribeResponseGroupMember {
	member := kmsg.NewShareGroupDescribeResponseGroupMember()
	member.MemberID, member.RackID, member.MemberEpoch = m.MemberID, m.Rack, m.Epoch
	member.ClientID, member.ClientHost, member.SubscribedTopicNames = m.Client.ID, m.Client.Host, m.Topics
	for _, t := range b.namedAssignment(call, m.Held).TopicPartitions {
		member.Assignment.TopicPartitions = append(member.Assignment.TopicPartitions,
			kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: t.TopicID, Topic: t.Topic, Partitions: t.Partitions})
	}
	return member
}
