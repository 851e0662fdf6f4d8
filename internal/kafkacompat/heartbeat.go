package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// heartbeat serves versions 0-4. Version 3 adds static members.
func (b *Broker) heartbeat(ctx context.Context, call *protocol.Call, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	resp := kmsg.NewPtrHeartbeatResponse()
	if resp.ErrorCode = codeFor(b.authorize(call, auth.Read, auth.Group(req.Group))); resp.ErrorCode != 0 {
		return resp
	}
	err := b.groups.Heartbeat(ctx, groupcoord.Heartbeat{
		Group:      b.groupID(call, req.Group),
		Member:     groupcoord.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Generation: req.Generation,
	})
	// No session ends while its shard loads, and Java throws on the code for loading.
	if !errors.Is(err, groupcoord.ErrLoading) {
		resp.ErrorCode = groupCode(err)
	}
	return resp
}
