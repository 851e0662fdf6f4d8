package kafkacompat

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

// deleteACLs serves versions 0-3. Version 1 adds patterns. Each filter lists all that it matches, also where another does too.
func (b *Broker) deleteACLs(ctx context.Context, call *protocol.Call, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	outcomes, matches := make([]*rejection, len(req.Filters)), make([][]*metapb.Acl, len(req.Filters))
	whole := b.checkACLAccess(call, auth.Alter)
	if whole == nil {
		// A view that lags could miss what is to be revoked.
		_, err := b.meta.Sync(ctx)
		whole = proposalRejection(err)
	}
	var all []*metapb.Acl
	for i, view := 0, b.meta.View(); i < len(req.Filters) && whole == nil; i++ {
		var filter auth.ACLFilter
		if filter, outcomes[i] = aclFilterOf(req.Version, req.Filters[i]); outcomes[i] != nil {
			continue
		}
		for acl := range view.ACLs(b.namespace(call)) {
			if filter.Takes(acl) {
				matches[i] = append(matches[i], acl)
			}
		}
		if all = append(all, matches[i]...); len(all) > maxACLsChanged {
			whole = rejectManyACLs()
		} else if ctx.Err() != nil {
			whole = reject(kerr.RequestTimedOut, "The filters took too long to match, and nothing was deleted.")
		}
	}
	if whole == nil {
		all, _ = distinct(all, func(acl *metapb.Acl) *metapb.Acl { return acl })
		whole = b.changeACLs(ctx, call, all, false)
	}

	resp := kmsg.NewPtrDeleteACLsResponse()
	for i, r := range outcomes {
		result := kmsg.NewDeleteACLsResponseResult()
		result.ErrorCode, result.ErrorMessage = cmp.Or(r, whole).fields()
		for j := 0; j < len(matches[i]) && result.ErrorCode == 0; j++ {
			acl := matches[i][j]
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(acl.ResourceType), ResourceName: acl.Resource, ResourcePatternType: patternOf(acl),
				Principal: acl.Principal, Host: acl.Host, Operation: kmsg.ACLOperation(acl.Operation), PermissionType: permissionOf(acl),
			})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
