package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// leaveGroup serves versions 0-5. Version 3 takes many members, static ones
// too, and 5 a reason for each.
func (b *Broker) leaveGroup(ctx context.Context, call *protocol.Call, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	resp := kmsg.NewPtrLeaveGroupResponse()
	if resp.ErrorCode = codeFor(b.authorize(call, auth.Read, auth.Group(req.Group))); resp.ErrorCode != 0 {
		return resp
	}
	members := req.Members
	if req.Version < 3 {
		members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	leave := groupcoord.Leave{Group: b.groupID(call, req.Group)}
	for _, m := range members {
		leaver := groupcoord.Leaver{Identity: groupcoord.Identity{MemberID: m.MemberID, InstanceID: m.InstanceID}}
		if m.Reason != nil {
			leaver.Reason = *m.Reason
		}
		leave.Members = append(leave.Members, leaver)
	}
	each, err := b.groups.Leave(ctx, leave)

	switch {
	case err != nil:
		resp.ErrorCode = groupCode(err)
	case req.Version < 3:
		resp.ErrorCode = groupCode(each[0])
	default:
		for i, m := range members {
			member := kmsg.NewLeaveGroupResponseMember()
			member.MemberID, member.InstanceID, member.ErrorCode = m.MemberID, m.InstanceID, groupCode(each[i])
			resp.Members = append(resp.Members, member)
		}
	}
	return resp
}
