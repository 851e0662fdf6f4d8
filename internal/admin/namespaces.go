package admin

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/usage"
)

type namespaceReply = connect.Response[adminpb.Namespace]

func namespaceNamed(view *raftmeta.View, name string) (*metapb.Namespace, error) {
	if namespace := view.Namespace(name); namespace != nil {
		return namespace, nil
	}
	return nil, fail(connect.CodeNotFound, "there is no namespace %q: a name is TENANT/NAME, and quire namespace list has them", name)
}

func summarise(view *raftmeta.View, name string, policy *metapb.NamespacePolicy) *adminpb.Namespace {
	return &adminpb.Namespace{
		Name: name, Policy: cmp.Or(policy, &metapb.NamespacePolicy{}),
		Topics: count(view.OwnTopics(name)), Partitions: int32(view.Partitions(name)), Users: count(view.Users(name)), Acls: count(view.ACLs(name)),
	}
}

func (s *service) ListNamespaces(ctx context.Context, req *connect.Request[adminpb.ListNamespacesRequest]) (*connect.Response[adminpb.NamespaceList], error) {
	view, _ := s.newest(ctx)
	if req.Msg.Tenant != "" && view.Tenant(req.Msg.Tenant) == nil {
		return nil, errNoTenant(req.Msg.Tenant)
	}
	in, list := scopeOf(ctx), &adminpb.NamespaceList{}
	for namespace := range view.Namespaces(req.Msg.Tenant) {
		if in.manages(namespace.Name) {
			list.Namespaces = append(list.Namespaces, summarise(view, namespace.Name, namespace.Policy))
		}
	}
	return connect.NewResponse(list), nil
}

func (s *service) DescribeNamespace(ctx context.Context, _ *connect.Request[adminpb.InNamespace]) (*namespaceReply, error) {
	view, _ := s.newest(ctx)
	in := scopeOf(ctx)
	namespace, err := namespaceNamed(view, in.namespace)
	if err != nil {
		return nil, err
	}
	described := summarise(view, namespace.Name, namespace.Policy)
	meter := usage.Meter{View: s.Meta.View, OpenBytes: s.OpenBytes}
	used := meter.Measure(ctx, namespace.Name)[namespace.Name]
	described.StoredBytes, described.StoredBytesIncomplete = &used.StoredBytes, used.Incomplete
	for topic := range view.Topics(in.namespace) {
		if alias := view.Alias(in.namespace, topic.ID()); alias != nil {
			described.SharedIn = append(described.SharedIn, in.describeShare(view, alias))
			continue
		}
		for alias := range view.AliasesOf(topic.ID()) {
			described.SharedOut = append(described.SharedOut, in.describeShare(view, alias))
		}
	}
	return connect.NewResponse(described), nil
}

func (s *service) CreateNamespace(ctx context.Context, req *connect.Request[adminpb.CreateNamespaceRequest]) (*namespaceReply, error) {
	name := req.Msg.Name
	return answer(s.putPolicy(ctx, name, req.Msg.Policy, func(view *raftmeta.View) error {
		switch tenant, _, qualified := strings.Cut(name, "/"); {
		case !qualified:
			return fail(connect.CodeInvalidArgument, "%q has no tenant: a namespace is named TENANT/NAME", name)
		case view.Tenant(tenant) == nil:
			return fail(connect.CodeNotFound, "there is no tenant %q: make it first, with quire tenant create", tenant)
		case view.Namespace(name) != nil:
			return fail(connect.CodeAlreadyExists, "namespace %q exists: to change it, use quire namespace update", name)
		}
		return nil
	}))
}

func (s *service) UpdateNamespace(ctx context.Context, req *connect.Request[adminpb.UpdateNamespaceRequest]) (*namespaceReply, error) {
	name := scopeOf(ctx).namespace
	if req.Msg.ValidateOnly {
		return answer(s.previewPolicy(ctx, name, req.Msg.Policy))
	}
	return answer(s.putPolicy(ctx, name, req.Msg.Policy, func(view *raftmeta.View) error {
		_, err := namespaceNamed(view, name)
		return err
	}))
}

func (s *service) previewPolicy(ctx context.Context, name string, change *adminpb.PolicyChange) (*adminpb.Namespace, error) {
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	policy, err := s.changedPolicy(view, view.Namespace(name).GetPolicy(), cmp.Or(change, &adminpb.PolicyChange{}))
	if err != nil {
		return nil, err
	}
	preview := summarise(view, name, policy)
	preview.Losses = s.lossesOfPolicy(ctx, view, name, policy)
	return preview, nil
}

func (s *service) putPolicy(ctx context.Context, name string, change *adminpb.PolicyChange, check func(*raftmeta.View) error) (put *adminpb.Namespace, err error) {
	err = s.changeNamespace(ctx, name, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		if err := check(view); err != nil {
			return nil, err
		}
		policy, err := s.changedPolicy(view, view.Namespace(name).GetPolicy(), cmp.Or(change, &adminpb.PolicyChange{}))
		put = summarise(view, name, policy)
		return &metapb.ChangeNamespace{SetPolicy: policy}, err
	})
	return put, err
}

func (s *service) changedPolicy(view *raftmeta.View, stored *metapb.NamespacePolicy, change *adminpb.PolicyChange) (_ *metapb.NamespacePolicy, err error) {
	policy := &metapb.NamespacePolicy{TopicDefaults: map[string]string{}}
	proto.Merge(policy, stored)
	update(&policy.MaxPartitions, change.MaxPartitions)
	update(&policy.MaxStoredBytes, change.MaxStoredBytes)
	update(&policy.MaxConnections, change.MaxConnections)
	for _, key := range change.UnsetTopicDefaults {
		if _, isSet := stored.GetTopicDefaults()[key]; !isSet {
			return nil, fail(connect.CodeNotFound, "the namespace has no topic default %q: see quire namespace describe", key)
		}
		delete(policy.TopicDefaults, key)
	}
	plain, err := plainSettings(change.SetTopicDefaults)
	if err != nil {
		return nil, err
	}
	maps.Copy(policy.TopicDefaults, plain)
	if policy.TopicDefaults, err = s.Settings.CheckTopicDefaults(stored.GetTopicDefaults(), policy.TopicDefaults); err != nil {
		return nil, fail(connect.CodeInvalidArgument, "%w", err)
	}
	return policy, nil
}

func (s *service) DeleteNamespace(ctx context.Context, _ *connect.Request[adminpb.InNamespace]) (*connect.Response[adminpb.InNamespace], error) {
	name := scopeOf(ctx).namespace
	return answer(&adminpb.InNamespace{Namespace: name}, s.changeNamespace(ctx, name, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		if topics := count(view.OwnTopics(name)); topics > 0 && name != raftmeta.DefaultNamespace {
			return nil, fail(connect.CodeFailedPrecondition, "namespace %q still has %d topic(s): delete them first, with quire topic delete --namespace %[1]s", name, topics)
		}
		return &metapb.ChangeNamespace{Delete: true}, nil
	}))
}
