package kafkacompat

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// joinGroup serves versions 0-9, and parks until the group's joins are
// collected. Version 1 adds the rebalance timeout, 4 the two-step first join,
// 5 static members, 7 a nullable protocol, 8 a reason and 9 SkipAssignment.
func (b *Broker) joinGroup(ctx context.Context, call *protocol.Call, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	var joined groupcoord.Joined
	err := b.authorize(call, auth.Read, auth.Group(req.Group))
	if err == nil {
		joined, err = b.groups.Join(ctx, b.joinOf(call, req))
	}

	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode, resp.MemberID = groupCode(err), joined.MemberID
	if err != nil {
		resp.Generation = -1
		if !errors.Is(err, groupcoord.ErrMemberIDRequired) && !errors.Is(err, groupcoord.ErrGroupFull) &&
			!errors.Is(err, groupcoord.ErrOtherProtocol) && !errors.Is(err, kerr.GroupAuthorizationFailed) {
			resp.MemberID = req.MemberID
		}
		if req.Version < 7 {
			resp.Protocol = new("")
		}
		return resp
	}
	resp.Generation, resp.LeaderID, resp.SkipAssignment = joined.Generation, joined.Leader, joined.SkipAssignment
	resp.ProtocolType, resp.Protocol = &joined.ProtocolType, &joined.Protocol
	for _, m := range joined.Members {
		member := kmsg.NewJoinGroupResponseMember()
		member.MemberID, member.InstanceID, member.ProtocolMetadata = m.MemberID, m.InstanceID, m.Metadata
		resp.Members = append(resp.Members, member)
	}
	return resp
}

func (b *Broker) joinOf(call *protocol.Call, req *kmsg.JoinGroupRequest) groupcoord.Join {
	join := groupcoord.Join{
		Group:             b.groupID(call, req.Group),
		Member:            groupcoord.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Client:            groupcoord.Client{ID: call.ClientID, Host: clientHost(call.Remote)},
		SessionTimeout:    time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      req.ProtocolType,
		TwoStep:           req.Version >= 4,
		CanSkipAssignment: req.Version >= 9,
	}
	if req.Version == 0 || req.RebalanceTimeoutMillis < 0 {
		join.RebalanceTimeout = join.SessionTimeout
	}
	if req.Reason != nil {
		join.Reason = *req.Reason
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, groupcoord.Protocol{Name: p.Name, Metadata: p.Metadata})
	}
	return join
}

// clientHost spells an address as Java does, with the slash that tools expect.
func clientHost(remote net.Addr) string {
	host, _, err := net.SplitHostPort(remote.String())
	if err != nil {
		return remote.String()
	}
	return "/" + host
}
