package kafkacompat

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
)

// describeACLs serves versions 0-3. Version 1 adds patterns.
func (b *Broker) describeACLs(ctx context.Context, call *protocol.Call, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	filter, invalid := aclFilterOf(req.Version, kmsg.DeleteACLsRequestFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	})
	resp := kmsg.NewPtrDescribeACLsResponse()
	if resp.ErrorCode, resp.ErrorMessage = cmp.Or(b.checkACLAccess(call, auth.Describe), invalid).fields(); resp.ErrorCode != 0 {
		return resp
	}
	type pattern struct {
		auth.Resource
		prefixed bool
	}
	b.catchUp(ctx)
	places := map[pattern]int{}
	for acl := range b.meta.View().ACLs(b.namespace(call)) {
		if !filter.Takes(acl) {
			continue
		}
		resource := groupInto(&resp.Resources, places, pattern{auth.Resource{Type: acl.ResourceType, Name: acl.Resource}, acl.Prefixed},
			kmsg.DescribeACLsResponseResource{ResourceType: kmsg.ACLResourceType(acl.ResourceType), ResourceName: acl.Resource, ResourcePatternType: patternOf(acl)})
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: acl.Principal, Host: acl.Host, Operation: kmsg.ACLOperation(acl.Operation), PermissionType: permissionOf(acl),
		})
	}
	return resp
}
