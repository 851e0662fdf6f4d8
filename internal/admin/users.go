package admin

import (
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type (
	userRequest = connect.Request[adminpb.UserRequest]
	userReply   = connect.Response[adminpb.User]
)

func describeUser(namespace string, user *metapb.User) *adminpb.User {
	described := &adminpb.User{Namespace: namespace, Name: user.Name, Role: user.Role, Login: auth.Principal{Namespace: namespace, Name: user.Name}.String()}
	for _, c := range user.Credentials {
		described.Mechanisms = append(described.Mechanisms, c.Mechanism)
	}
	return described
}

func (in scope) errNoUser(name string) error {
	return fail(connect.CodeNotFound, "there is no user %q in %s: see quire user list", name, in.namespace)
}

func (s *service) ListUsers(ctx context.Context, _ *connect.Request[adminpb.InNamespace]) (*connect.Response[adminpb.UserList], error) {
	view, _ := s.newest(ctx)
	list := &adminpb.UserList{}
	for user := range view.Users(scopeOf(ctx).namespace) {
		list.Users = append(list.Users, describeUser(user.Namespace, user))
	}
	return connect.NewResponse(list), nil
}

func (s *service) CreateUser(ctx context.Context, req *userRequest) (*userReply, error) {
	if err := auth.CheckUserName(req.Msg.Name); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return answer(s.putUser(ctx, req.Msg, true))
}

func (s *service) UpdateUser(ctx context.Context, req *userRequest) (*userReply, error) {
	return answer(s.putUser(ctx, req.Msg, false))
}

func (s *service) putUser(ctx context.Context, req *adminpb.UserRequest, create bool) (put *adminpb.User, err error) {
	in := scopeOf(ctx)
	if metapb.User_Role_name[int32(req.GetRole())] == "" {
		return nil, fail(connect.CodeInvalidArgument, "there is no role %d", req.GetRole())
	}
	var credentials []*metapb.Credential
	if req.GetPassword() != "" {
		if credentials, err = login.Credentials(req.GetPassword()); err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, err)
		}
	}
	err = s.changeNamespace(ctx, in.namespace, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		stored := view.User(in.namespace, req.Name)
		switch {
		case create && stored != nil:
			return nil, fail(connect.CodeAlreadyExists, "user %q exists in %s: to change it, use quire user update", req.Name, in.namespace)
		case !create && stored == nil:
			return nil, in.errNoUser(req.Name)
		}
		user := &metapb.User{Name: req.Name, Role: stored.GetRole(), Credentials: stored.GetCredentials()}
		if update(&user.Role, req.Role); req.Password != nil {
			user.Credentials = credentials
		}
		put = describeUser(in.namespace, user)
		return &metapb.ChangeNamespace{PutUsers: []*metapb.User{user}}, in.checkRoles(view, stored.GetRole(), user.Role)
	})
	return put, err
}

func (s *service) DeleteUser(ctx context.Context, req *connect.Request[adminpb.UserName]) (*userReply, error) {
	in := scopeOf(ctx)
	var deleted *adminpb.User
	err := s.changeNamespace(ctx, in.namespace, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		stored := view.User(in.namespace, req.Msg.Name)
		if stored == nil {
			return nil, in.errNoUser(req.Msg.Name)
		}
		deleted = describeUser(in.namespace, stored)
		return &metapb.ChangeNamespace{DeleteUsers: []string{stored.Name}}, in.checkRoles(view, stored.Role, metapb.User_MEMBER)
	})
	return answer(deleted, err)
}

// checkRoles judges any change to a user, as its password is worth its role. All superusers
// are in one namespace, so of two who remove each other, the second plans again and is refused.
func (in scope) checkRoles(view *raftmeta.View, before, after metapb.User_Role) error {
	if err := in.needRole(max(before, after)); err != nil || before != metapb.User_SUPERUSER || after == before {
		return err
	}
	superusers := 0
	for user := range view.Users(in.namespace) {
		if user.Role == metapb.User_SUPERUSER {
			superusers++
		}
	}
	if superusers == 1 {
		return fail(connect.CodeFailedPrecondition, "that is the last superuser: make another first")
	}
	return nil
}
