package kafkacompat

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
)

// listGroups serves versions 0-5, for the groups that this broker coordinates.
// Version 4 adds the state and a filter on it, and 5 the same for the type.
func (b *Broker) listGroups(ctx context.Context, call *protocol.Call, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	summaries, err := b.groups.List(ctx, b.namespace(call))
	resp := kmsg.NewPtrListGroupsResponse()
	resp.ErrorCode = groupCode(err)
	seesAll := b.sees(call, auth.Cluster)
	for _, s := range summaries {
		if !seesAll && !b.sees(call, auth.Group(s.Group.Name)) {
			continue
		}
		group := kmsg.NewListGroupsResponseGroup()
		group.Group, group.ProtocolType = s.Group.Name, s.ProtocolType
		group.GroupState, group.GroupType = s.State.String(), string(s.Type)
		if passesFilter(req.StatesFilter, group.GroupState) && passesFilter(req.TypesFilter, group.GroupType) {
			resp.Groups = append(resp.Groups, group)
		}
	}
	return resp
}

func passesFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool {
		return strings.EqualFold(strings.TrimSpace(wanted), value)
	})
}
