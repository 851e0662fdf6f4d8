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

// createACLs serves versions 0-3. Version 1 adds patterns. An ACL that exists already is a success.
func (b *Broker) createACLs(ctx context.Context, call *protocol.Call, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	whole := b.checkACLAccess(call, auth.Alter)
	if whole == nil && len(req.Creations) > maxACLsChanged {
		whole = rejectManyACLs()
	}
	outcomes := make([]*rejection, len(req.Creations))
	if whole == nil {
		var valid []*metapb.Acl
		for i, c := range req.Creations {
			var acl *metapb.Acl
			if acl, outcomes[i] = aclOf(req.Version, c); outcomes[i] == nil {
				valid = append(valid, acl)
			}
		}
		whole = b.changeACLs(ctx, call, valid, true)
	}
	resp := kmsg.NewPtrCreateACLsResponse()
	for _, r := range outcomes {
		result := kmsg.NewCreateACLsResponseResult()
		result.ErrorCode, result.ErrorMessage = cmp.Or(r, whole).fields()
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func aclOf(version int16, c kmsg.CreateACLsRequestCreation) (*metapb.Acl, *rejection) {
	acl := &metapb.Acl{
		ResourceType: metapb.Acl_ResourceType(c.ResourceType), Resource: c.ResourceName, Prefixed: c.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed,
		Principal: c.Principal, Host: c.Host, Operation: auth.Operation(c.Operation), Deny: c.PermissionType == kmsg.ACLPermissionTypeDeny,
	}
	switch err := auth.CheckACL(acl); {
	case version > 0 && c.ResourcePatternType != patternOf(acl):
		return nil, reject(kerr.InvalidRequest, "An ACL's pattern is literal or prefixed.")
	case c.PermissionType != permissionOf(acl):
		return nil, reject(kerr.InvalidRequest, "An ACL allows or denies.")
	case err != nil:
		return nil, reject(kerr.InvalidRequest, "The ACL is invalid: %v.", err)
	}
	return acl, nil
}
