package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// syncGroup serves versions 0-5, and parks until the leader's assignment is
// stored. Version 3 adds static members, and 5 demands the protocol's type and name.
func (b *Broker) syncGroup(ctx context.Context, call *protocol.Call, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	resp := kmsg.NewPtrSyncGroupResponse()
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		resp.ErrorCode = groupCode(groupcoord.ErrInconsistentProtocol)
		return resp
	}
	if resp.ErrorCode = codeFor(b.authorize(call, auth.Read, auth.Group(req.Group))); resp.ErrorCode != 0 {
		return resp
	}
	sync := groupcoord.Sync{
		Group:        b.groupID(call, req.Group),
		Member:       groupcoord.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Generation:   req.Generation,
		ProtocolType: req.ProtocolType,
		Protocol:     req.Protocol,
		Assignments:  make(map[string][]byte, len(req.GroupAssignment)),
	}
	for _, a := range req.GroupAssignment {
		sync.Assignments[a.MemberID] = a.MemberAssignment
	}
	synced, err := b.groups.Sync(ctx, sync)
	if errors.Is(err, groupcoord.ErrLoading) {
		// A rebalance does not survive a reload, and Java throws on the code for loading.
		err = groupcoord.ErrRebalancing
	}
	if resp.ErrorCode = groupCode(err); err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &synced.ProtocolType, &synced.Protocol, synced.Assignment
	}
	return resp
}
