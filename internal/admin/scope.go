package admin

import (
	"context"
	"fmt"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// scope is a caller at work in a namespace. In its own, ACLs decide. In another, only its role does.
// The methods that return an error put a denial in the audit log.
type scope struct {
	guard     *auth.Guard
	caller    *auth.Caller
	namespace string
	// call is the method's name.
	call string
}

type scopeKey struct{}

// scopeOf returns the scope that a call's rule has checked, which is the only one that its handler may use.
func scopeOf(ctx context.Context) scope { return ctx.Value(scopeKey{}).(scope) }

func (in scope) isHome() bool { return in.namespace == in.caller.Namespace }

func (in scope) manages(namespace string) bool { return in.guard.Manages(in.caller, namespace) }

func (in scope) permits(op auth.Operation, r auth.Resource) bool {
	if in.isHome() {
		return in.guard.Permits(in.caller, op, r)
	}
	return in.manages(in.namespace)
}

// seesCluster reports whether the caller may learn what concerns every tenant, such as the bookies and the object store.
func (in scope) seesCluster() bool {
	return in.caller.Namespace == raftmeta.DefaultNamespace && in.guard.Permits(in.caller, auth.Describe, auth.Cluster)
}

func (in scope) need(op auth.Operation, r auth.Resource) error {
	switch {
	case !in.isHome():
		return in.needToManage(in.namespace)
	case !in.guard.Authorize(in.caller, op, r):
		return in.denial("that needs %s on %s %q", op, r.Type, r.Name)
	}
	return nil
}

func (in scope) needOnBrokers(op auth.Operation) error {
	if in.guard.AuthorizeOnBrokers(in.caller, op) {
		return nil
	}
	return in.denial("it concerns every tenant, so it needs a superuser, or %s on the cluster in %s", op, raftmeta.DefaultNamespace)
}

// needToManage takes a namespace, or a tenant.
func (in scope) needToManage(name string) error {
	if in.manages(name) {
		return nil
	}
	in.guard.Audit().Denied(in.caller, in.call, "NAMESPACE:"+name)
	return in.denial("that needs an admin of tenant %q, or a superuser", metapb.TenantOf(name))
}

func (in scope) needRole(least metapb.User_Role) error {
	if in.guard.Role(in.caller) >= least {
		return nil
	}
	in.guard.Audit().Denied(in.caller, in.call, "ROLE:"+least.String())
	return in.denial("that needs the role %s", least)
}

func (in scope) denial(why string, args ...any) error {
	return fail(connect.CodePermissionDenied, "%s is not allowed to do this: %s", in.caller.Principal, fmt.Sprintf(why, args...))
}
