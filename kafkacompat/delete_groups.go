package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/protocol"
)

// deleteGroups serves versions 0-3. Version 3 adds an error message.
func (b *Broker) deleteGroups(ctx context.Context, call *protocol.Call, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := kmsg.NewPtrDeleteGroupsResponse()
	seen := make(map[string]bool)
	for _, name := range req.Groups {
		if seen[name] {
			continue // or the group would be reported both deleted and missing
		}
		seen[name] = true
		group := kmsg.NewDeleteGroupsResponseGroup()
		group.Group = name
		if err := b.groups.Delete(ctx, b.groupID(call, name)); err != nil {
			group.ErrorCode, group.ErrorMessage = groupCode(err), new(err.Error())
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}
