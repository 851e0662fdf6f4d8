package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// describeGroups serves versions 0-6. Version 3 adds the authorized operations
// and 4 static members. A group that is missing or not classic is "Dead", and from 6 an error too.
func (b *Broker) describeGroups(ctx context.Context, call *protocol.Call, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	for _, name := range req.Groups {
		var description groupcoord.Description
		err := b.authorize(call, auth.Describe, auth.Group(name))
		if err == nil {
			description, err = b.groups.Describe(ctx, b.groupID(call, name))
		}
		group := kmsg.NewDescribeGroupsResponseGroup()
		group.Group = name
		switch {
		case err == nil:
			describeGroup(&group, description)
		case groupCode(err) != kerr.GroupIDNotFound.Code:
			group.ErrorCode = groupCode(err)
		case req.Version < 6:
			group.State = "Dead"
		default:
			group.State, group.ErrorCode, group.ErrorMessage = "Dead", groupCode(err), notFoundMessage(err, name, "classic")
		}
		if req.IncludeAuthorizedOperations && group.ErrorCode == 0 {
			group.AuthorizedOperations = b.operations(call, auth.Group(name))
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

// notFoundMessage has Kafka's words, which its tools show as they are.
func notFoundMessage(err error, name, wantedType string) *string {
	if errors.Is(err, groupcoord.ErrOtherProtocol) {
		return new("Group " + clip(name) + " is not a " + wantedType + " group.")
	}
	return new("Group " + clip(name) + " not found.")
}

func describeGroup(group *kmsg.DescribeGroupsResponseGroup, d groupcoord.Description) {
	group.State, group.ProtocolType, group.Protocol = d.State.String(), d.ProtocolType, d.Protocol
	for _, m := range d.Members {
		member := kmsg.NewDescribeGroupsResponseGroupMember()
		member.MemberID, member.InstanceID = m.MemberID, m.InstanceID
		member.ClientID, member.ClientHost = m.Client.ID, m.Client.Host
		member.ProtocolMetadata, member.MemberAssignment = m.Metadata, m.Assignment
		group.Members = append(group.Members, member)
	}
}
