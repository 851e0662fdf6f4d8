// Package auth decides what a caller may do, and keeps the audit log. Who the
// caller is, the login package below it finds out.
//
// Invariants:
//   - A caller's names are looked up in its own namespace, and only that
//     namespace's ACLs count. What none of them allows is denied.
//   - Nobody, whatever the role, may do more with a shared topic than its alias allows.
//   - Every decision is made from the present view, so a change counts from the next request.
//
// Start with Guard.Permits, below. acl.go matches the ACLs.
package auth

import (
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Guard answers for one node.
type Guard struct {
	enforcing bool
	view      func() *raftmeta.View
	audit     *Audit
}

// NewGuard returns a guard. Unless it is enforcing, it lets everyone do everything, though only in their own namespace.
func NewGuard(enforcing bool, view func() *raftmeta.View, audit *Audit) *Guard {
	return &Guard{enforcing: enforcing, view: view, audit: audit}
}

// Enforcing reports whether ACLs and roles count.
func (g *Guard) Enforcing() bool { return g.enforcing }

// Audit returns the audit log.
func (g *Guard) Audit() *Audit { return g.audit }

// Role returns the caller's.
func (g *Guard) Role(c *Caller) metapb.User_Role {
	if !g.enforcing {
		return metapb.User_SUPERUSER
	}
	return g.view().User(c.Namespace, c.Name).GetRole()
}

// Manages reports whether the caller's role gives it charge of a namespace, which need not exist.
func (g *Guard) Manages(c *Caller, namespace string) bool {
	role := g.Role(c)
	return role == metapb.User_SUPERUSER || role == metapb.User_TENANT_ADMIN && metapb.TenantOf(namespace) == metapb.TenantOf(c.Namespace)
}

// MayChange reports whether a caller who may alter users may alter this one, which may be nil. A
// password gives its user's powers, so nobody sets that of a higher role.
func (g *Guard) MayChange(c *Caller, user *metapb.User) bool { return g.Role(c) >= user.GetRole() }

// Permits decides without a trace. It is for leaving things out of a list, and for a question that has a second chance.
func (g *Guard) Permits(c *Caller, op Operation, r Resource) bool {
	view := g.view()
	if r.Type == metapb.Acl_TOPIC && !AliasAllows(view.AliasNamed(c.Namespace, r.Name), op) {
		return false
	}
	return !g.enforcing || c.manager || view.User(c.Namespace, c.Name).GetRole() != metapb.User_MEMBER || aclsAllow(view, c, op, r)
}

// AliasAllows reports whether an operation may be done through an alias. A nil alias stands for a topic of one's own.
func AliasAllows(alias *metapb.Alias, op Operation) bool {
	return alias == nil || op == Read || op == Describe || op == DescribeConfigs || op == Write && alias.Writable
}

// Authorize is Permits for what a caller has asked for by name: a denial goes to the audit log.
func (g *Guard) Authorize(c *Caller, op Operation, r Resource) bool {
	if g.Permits(c, op, r) {
		return true
	}
	g.audit.Denied(c, op.String(), r.String())
	return false
}

// AuthorizeOnBrokers is Authorize on the cluster, for what affects the brokers and so every
// tenant. ACLs are their namespace's own to write, so only those of the default namespace can allow it.
func (g *Guard) AuthorizeOnBrokers(c *Caller, op Operation) bool {
	if c.Namespace == raftmeta.DefaultNamespace {
		return g.Authorize(c, op, Cluster)
	}
	g.audit.Denied(c, op.String(), "the brokers")
	return false
}

// PermitsOnSome reports whether there is any name of a type on which the caller may do something.
func (g *Guard) PermitsOnSome(c *Caller, op Operation, kind metapb.Acl_ResourceType) bool {
	return g.Role(c) != metapb.User_MEMBER || aclsAllowSome(g.view(), c, op, kind)
}

// Operations returns what the caller may do with a resource, as Kafka's set of bits.
func (g *Guard) Operations(c *Caller, r Resource) (bits int32) {
	for _, op := range operationsOn[r.Type] {
		if g.Permits(c, op, r) {
			bits |= 1 << op
		}
	}
	return bits
}
