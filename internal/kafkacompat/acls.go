package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

// maxACLsChanged is Kafka's bound on the ACLs that one request creates or deletes.
const maxACLsChanged = 10_000

// checkACLAccess says what Kafka says without an authorizer. UIs take that to mean
// that there are no ACLs to show, and fail if the request is not served at all.
func (b *Broker) checkACLAccess(call *protocol.Call, op auth.Operation) *rejection {
	if !b.guard.Enforcing() {
		return reject(kerr.SecurityDisabled, "No Authorizer is configured on the broker.")
	}
	return b.denial(call, op, auth.Cluster)
}

// aclFilterOf takes a filter of either request. Version 0 knows only literal patterns.
func aclFilterOf(version int16, f kmsg.DeleteACLsRequestFilter) (auth.ACLFilter, *rejection) {
	patterns := map[kmsg.ACLResourcePatternType]auth.PatternFilter{
		kmsg.ACLResourcePatternTypeAny: auth.AnyPattern, kmsg.ACLResourcePatternTypeMatch: auth.Match,
		kmsg.ACLResourcePatternTypeLiteral: auth.Literal, kmsg.ACLResourcePatternTypePrefixed: auth.Prefixed,
	}
	if version == 0 {
		f.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
	}
	pattern, known := patterns[f.ResourcePatternType]
	filter := auth.ACLFilter{Resource: f.ResourceName, Principal: f.Principal, Host: f.Host, Pattern: pattern}
	if f.ResourceType != kmsg.ACLResourceTypeAny {
		filter.ResourceType = metapb.Acl_ResourceType(f.ResourceType)
		known = known && f.ResourceType > 0 && metapb.Acl_ResourceType_name[int32(f.ResourceType)] != ""
	}
	if f.Operation != kmsg.ACLOperationAny {
		filter.Operation = auth.Operation(f.Operation)
		known = known && f.Operation > 0 && metapb.Acl_Operation_name[int32(f.Operation)] != ""
	}
	if f.PermissionType != kmsg.ACLPermissionTypeAny {
		filter.Deny = new(f.PermissionType == kmsg.ACLPermissionTypeDeny)
		known = known && (*filter.Deny || f.PermissionType == kmsg.ACLPermissionTypeAllow)
	}
	if !known {
		return filter, reject(kerr.InvalidRequest, "The filter has a type, pattern, operation or permission that is unknown.")
	}
	return filter, nil
}

func patternOf(acl *metapb.Acl) kmsg.ACLResourcePatternType {
	if acl.Prefixed {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

func permissionOf(acl *metapb.Acl) kmsg.ACLPermissionType {
	if acl.Deny {
		return kmsg.ACLPermissionTypeDeny
	}
	return kmsg.ACLPermissionTypeAllow
}

// changeACLs commits in as many commands as it takes, and returns once every broker that is up obeys them.
// Denials are added first and removed last, so that what lies between allows no more than both ends do.
func (b *Broker) changeACLs(ctx context.Context, call *protocol.Call, acls []*metapb.Acl, add bool) *rejection {
	const commandBytes = 400 << 10
	var first, last []*metapb.Acl
	for _, acl := range acls {
		if acl.Deny == add {
			first = append(first, acl)
		} else {
			last = append(last, acl)
		}
	}
	defer b.awaitPeers(ctx)
	for rest := slices.Concat(first, last); len(rest) > 0; {
		n := 0
		for size := 0; n < len(rest) && size < commandBytes; n++ {
			size += proto.Size(rest[n]) + 4
		}
		change, action := &metapb.ChangeNamespace{RemoveAcls: rest[:n]}, "delete ACL"
		if add {
			change, action = &metapb.ChangeNamespace{AddAcls: rest[:n]}, "create ACL"
		}
		r := proposalRejection(b.meta.ChangeNamespace(ctx, b.namespace(call), func(*raftmeta.View) (*metapb.ChangeNamespace, error) { return change, nil }))
		for _, acl := range rest[:n] {
			b.audit(call, r.errorCode(), action, auth.Resource{Type: acl.ResourceType, Name: acl.Resource}, zap.String("acl", auth.DescribeACL(acl)))
		}
		if rest = rest[n:]; r != nil {
			return r
		}
	}
	return nil
}

func rejectManyACLs() *rejection {
	return reject(kerr.InvalidRequest, "One request may change at most %d ACLs.", maxACLsChanged)
}
