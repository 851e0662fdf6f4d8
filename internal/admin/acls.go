package admin

import (
	"context"
	"net/netip"
	"strings"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type (
	aclsRequest = connect.Request[adminpb.AclList]
	aclsReply   = connect.Response[adminpb.AclList]
)

var patternFilters = map[adminpb.ListAclsRequest_Pattern]auth.PatternFilter{
	adminpb.ListAclsRequest_ANY: auth.AnyPattern, adminpb.ListAclsRequest_LITERAL: auth.Literal,
	adminpb.ListAclsRequest_PREFIXED: auth.Prefixed, adminpb.ListAclsRequest_MATCH: auth.Match,
}

// ListAcls needs a current view, as what it lists may be what is to be revoked.
func (s *service) ListAcls(ctx context.Context, req *connect.Request[adminpb.ListAclsRequest]) (*aclsReply, error) {
	asked := req.Msg
	pattern, known := patternFilters[asked.Pattern]
	if !known {
		return nil, fail(connect.CodeInvalidArgument, "there is no pattern %d", asked.Pattern)
	}
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	filter := auth.ACLFilter{ResourceType: asked.ResourceType, Resource: asked.Resource, Pattern: pattern, Principal: asked.Principal, Host: asked.Host, Deny: asked.Deny}
	operations := make(map[auth.Operation]bool)
	for _, op := range asked.Operations {
		operations[op] = true
	}
	list := &adminpb.AclList{Namespace: scopeOf(ctx).namespace}
	for acl := range view.ACLs(list.Namespace) {
		if filter.Takes(acl) && (len(operations) == 0 || operations[acl.Operation]) {
			list.Acls = append(list.Acls, acl)
		}
	}
	return connect.NewResponse(list), nil
}

func (s *service) AddAcls(ctx context.Context, req *aclsRequest) (*aclsReply, error) {
	for _, acl := range req.Msg.Acls {
		if err := auth.CheckACL(acl); err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, err)
		}
		// Kafka stores any host, but a denial that can never match is worse than an error.
		if address, err := netip.ParseAddr(acl.Host); err == nil {
			acl.Host = address.Unmap().WithZone("").String()
		} else if acl.Host != auth.Wildcard && !strings.Contains(acl.Host, "/") { // CheckACL has read a network.
			return nil, fail(connect.CodeInvalidArgument, "an ACL's host is an IP address, a network such as 192.0.2.0/24, or *, unlike %q", acl.Host)
		}
	}
	return s.changeACLs(ctx, req.Msg.Acls, &metapb.ChangeNamespace{AddAcls: req.Msg.Acls})
}

func (s *service) DeleteAcls(ctx context.Context, req *aclsRequest) (*aclsReply, error) {
	return s.changeACLs(ctx, req.Msg.Acls, &metapb.ChangeNamespace{RemoveAcls: req.Msg.Acls})
}

func (s *service) changeACLs(ctx context.Context, acls []*metapb.Acl, change *metapb.ChangeNamespace) (*aclsReply, error) {
	if len(acls) == 0 || len(acls) > raftmeta.AccessRecordsPerChange {
		return nil, fail(connect.CodeInvalidArgument, "one call changes 1 to %d ACLs, not %d", raftmeta.AccessRecordsPerChange, len(acls))
	}
	list := &adminpb.AclList{Namespace: scopeOf(ctx).namespace, Acls: acls}
	for _, acl := range acls {
		acl.Namespace = list.Namespace
	}
	return answer(list, s.changeNamespace(ctx, list.Namespace, func(*raftmeta.View) (*metapb.ChangeNamespace, error) { return change, nil }))
}
