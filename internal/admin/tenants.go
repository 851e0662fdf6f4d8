package admin

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type (
	tenantRequest = connect.Request[adminpb.TenantRequest]
	tenantReply   = connect.Response[adminpb.Tenant]
)

func errNoTenant(name string) error {
	return fail(connect.CodeNotFound, "there is no tenant %q: see quire tenant list", name)
}

func describeTenant(view *raftmeta.View, t *metapb.Tenant) *adminpb.Tenant {
	return &adminpb.Tenant{
		Name: t.Name, ProduceBytesPerSecond: t.ProduceBytesPerSecond, FetchBytesPerSecond: t.FetchBytesPerSecond, Namespaces: count(view.Namespaces(t.Name)),
	}
}

func (s *service) ListTenants(ctx context.Context, _ *connect.Request[adminpb.ListTenantsRequest]) (*connect.Response[adminpb.TenantList], error) {
	view, _ := s.newest(ctx)
	in, list := scopeOf(ctx), &adminpb.TenantList{}
	for tenant := range view.Tenants() {
		if in.manages(tenant.Name) {
			list.Tenants = append(list.Tenants, describeTenant(view, tenant))
		}
	}
	return connect.NewResponse(list), nil
}

func (s *service) CreateTenant(ctx context.Context, req *tenantRequest) (*tenantReply, error) {
	return answer(s.putTenant(ctx, req.Msg, true))
}

func (s *service) UpdateTenant(ctx context.Context, req *tenantRequest) (*tenantReply, error) {
	return answer(s.putTenant(ctx, req.Msg, false))
}

func (s *service) putTenant(ctx context.Context, req *adminpb.TenantRequest, create bool) (put *adminpb.Tenant, err error) {
	err = s.changeTenancy(ctx, func(view *raftmeta.View) (*metapb.ChangeTenancy, error) {
		stored := view.Tenant(req.Name)
		switch {
		case create && stored != nil:
			return nil, fail(connect.CodeAlreadyExists, "tenant %q exists: to change it, use quire tenant update", req.Name)
		case !create && stored == nil:
			return nil, errNoTenant(req.Name)
		}
		tenant := &metapb.Tenant{Name: req.Name}
		proto.Merge(tenant, stored)
		update(&tenant.ProduceBytesPerSecond, req.ProduceBytesPerSecond)
		update(&tenant.FetchBytesPerSecond, req.FetchBytesPerSecond)
		put = describeTenant(view, tenant)
		return &metapb.ChangeTenancy{PutTenant: tenant}, nil
	})
	return put, err
}

func (s *service) DeleteTenant(ctx context.Context, req *connect.Request[adminpb.TenantName]) (*connect.Response[adminpb.TenantName], error) {
	name := req.Msg.Name
	return answer(req.Msg, s.changeTenancy(ctx, func(view *raftmeta.View) (*metapb.ChangeTenancy, error) {
		switch {
		case view.Tenant(name) == nil:
			return nil, errNoTenant(name)
		case name == raftmeta.DefaultTenant:
			return nil, fail(connect.CodeFailedPrecondition, "tenant %q has the default namespace, and cannot be deleted", name)
		case count(view.Namespaces(name)) > 0:
			return nil, fail(connect.CodeFailedPrecondition, "tenant %q still has namespaces: see quire namespace list --tenant %[1]s, and delete them first", name)
		}
		return &metapb.ChangeTenancy{DeleteTenant: name}, nil
	}))
}
