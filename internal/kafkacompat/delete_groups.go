package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
)

// deleteGroups serves versions 0-3. The error message of version 3 is left null,
// as Kafka leaves it: the codes say all.
func (b *Broker) deleteGroups(ctx context.Context, call *protocol.Call, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := kmsg.NewPtrDeleteGroupsResponse()
	// A group that is named twice would else be reported both deleted and missing.
	names, _ := distinct(req.Groups, func(name string) string { return name })
	for _, name := range names {
		err := b.authorize(call, auth.Delete, auth.Group(name))
		if err == nil {
			err = b.groups.Delete(ctx, b.groupID(call, name))
		}
		group := kmsg.NewDeleteGroupsResponseGroup()
		group.Group, group.ErrorCode = name, groupCode(err)
		b.audit(call, group.ErrorCode, "delete group", auth.Group(name))
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}
