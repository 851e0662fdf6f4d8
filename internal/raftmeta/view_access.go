package raftmeta

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"strings"

	"github.com/quiremq/quire/internal/metapb"
)

// DefaultTenant owns DefaultNamespace. Both always exist.
const DefaultTenant = "public"

// accessTables are the part of a view that says who may do what.
type accessTables struct {
	tenants    table[string, metapb.Tenant]
	namespaces table[string, metapb.Namespace]
	users      table[scopedName, metapb.User]
	acls       table[aclKey, metapb.Acl]
	quotas     table[quotaKey, metapb.ClientQuota]
	aliases    table[aliasKey, metapb.Alias]

	accessIndex uint64
}

func newAccessTables() accessTables {
	t := accessTables{
		tenants:    newTable[string, metapb.Tenant](cmp.Less[string]),
		namespaces: newTable[string, metapb.Namespace](cmp.Less[string]),
		users:      newTable[scopedName, metapb.User](scopedName.less),
		acls:       newTable[aclKey, metapb.Acl](aclKey.less),
		quotas:     newTable[quotaKey, metapb.ClientQuota](quotaKey.less),
		aliases:    newTable[aliasKey, metapb.Alias](aliasKey.less),
	}
	t.tenants.set(DefaultTenant, &metapb.Tenant{Name: DefaultTenant})
	t.namespaces.set(DefaultNamespace, &metapb.Namespace{Name: DefaultNamespace})
	return t
}

func (t *accessTables) forkAccess() accessTables {
	return accessTables{
		tenants: t.tenants.fork(), namespaces: t.namespaces.fork(), users: t.users.fork(),
		acls: t.acls.fork(), quotas: t.quotas.fork(), aliases: t.aliases.fork(), accessIndex: t.accessIndex,
	}
}

// ACLScope is the ACLs of one principal for one type of resource.
type ACLScope struct {
	Namespace string
	Type      metapb.Acl_ResourceType
	Principal string
}

// aclKey puts together the ACLs that one decision needs.
type aclKey struct {
	ACLScope
	prefixed       bool
	resource, host string
	operation      metapb.Acl_Operation
	deny           bool
}

func keyOfACL(namespace string, a *metapb.Acl) aclKey {
	return aclKey{ACLScope{namespace, a.ResourceType, a.Principal}, a.Prefixed, a.Resource, a.Host, a.Operation, a.Deny}
}

func (a aclKey) less(b aclKey) bool {
	switch {
	case a.Namespace != b.Namespace:
		return a.Namespace < b.Namespace
	case a.Type != b.Type:
		return a.Type < b.Type
	case a.Principal != b.Principal:
		return a.Principal < b.Principal
	case a.prefixed != b.prefixed:
		return b.prefixed
	case a.resource != b.resource:
		return a.resource < b.resource
	case a.operation != b.operation:
		return a.operation < b.operation
	case a.host != b.host:
		return a.host < b.host
	}
	return !a.deny && b.deny
}

type quotaKey struct {
	namespace string
	metapb.QuotaEntity
}

func (a quotaKey) less(b quotaKey) bool {
	compare := func(a, b metapb.QuotaName) int {
		switch {
		case a.Present == b.Present:
			return strings.Compare(a.Name, b.Name)
		case a.Present:
			return 1
		}
		return -1
	}
	return cmp.Or(strings.Compare(a.namespace, b.namespace), compare(a.User, b.User), compare(a.ClientID, b.ClientID), compare(a.IP, b.IP)) < 0
}

// aliasKey allows a topic one name in a namespace, as many requests know it only by its id.
type aliasKey struct {
	topic     metapb.TopicID
	namespace string
}

func (a aliasKey) less(b aliasKey) bool {
	return cmp.Or(bytes.Compare(a.topic[:], b.topic[:]), strings.Compare(a.namespace, b.namespace)) < 0
}

// AccessIndex is the same in two views of a node only if their tenants, namespaces, rules, users, ACLs and quotas are.
func (v *View) AccessIndex() uint64 { return v.accessIndex }

// Tenant returns the tenant with that name.
func (v *View) Tenant(name string) *metapb.Tenant { return v.tenants.get(name) }

// Tenants yields all tenants by name.
func (v *View) Tenants() iter.Seq[*metapb.Tenant] { return v.tenants.all() }

// IdentityRules returns the rules for certificates and tokens, in order.
func (v *View) IdentityRules() []*metapb.IdentityRule { return v.cluster.Tenancy.GetRules() }

// Namespace returns the namespace with that name. SystemNamespace has no record.
func (v *View) Namespace(name string) *metapb.Namespace { return v.namespaces.get(name) }

// Incarnation tells a namespace from the deleted ones that had its name. It is 0 for the default one, and for none.
func (v *View) Incarnation(namespace string) uint64 { return v.Namespace(namespace).GetIncarnation() }

// Namespaces yields, by name, a tenant's namespaces or, if tenant is empty, all.
func (v *View) Namespaces(tenant string) iter.Seq[*metapb.Namespace] {
	if tenant != "" {
		tenant += "/"
	}
	return v.namespaces.span(tenant, func(name string) bool { return strings.HasPrefix(name, tenant) })
}

// User returns a namespace's user. One who logs in by certificate or token, and is a member, needs no record.
func (v *View) User(namespace, name string) *metapb.User {
	return v.users.get(scopedName{namespace, name})
}

// Users yields a namespace's users by name.
func (v *View) Users(namespace string) iter.Seq[*metapb.User] {
	return v.users.span(scopedName{namespace: namespace}, func(n scopedName) bool { return n.namespace == namespace })
}

// ACLs yields a namespace's ACLs.
func (v *View) ACLs(namespace string) iter.Seq[*metapb.Acl] {
	return v.acls.span(aclKey{ACLScope: ACLScope{Namespace: namespace}}, func(k aclKey) bool { return k.Namespace == namespace })
}

// ACLsIn yields the ACLs of a scope.
func (v *View) ACLsIn(scope ACLScope) iter.Seq[*metapb.Acl] {
	return v.acls.span(aclKey{ACLScope: scope}, func(k aclKey) bool { return k.ACLScope == scope })
}

// VisitACLsOn calls visit for each ACL of a scope whose pattern matches a name.
func (v *View) VisitACLsOn(scope ACLScope, name string, visit func(*metapb.Acl)) {
	visitAll := func(first aclKey) {
		v.acls.tree.Ascend(row[aclKey, metapb.Acl]{key: first}, func(r row[aclKey, metapb.Acl]) bool {
			same := r.key.ACLScope == scope && r.key.prefixed == first.prefixed && r.key.resource == first.resource
			if same {
				visit(r.value)
			}
			return same
		})
	}
	if visitAll(aclKey{ACLScope: scope, resource: "*"}); name != "*" {
		visitAll(aclKey{ACLScope: scope, resource: name})
	}
	// Any stored prefix of rest is also one of the last stored name up to rest. So each step skips all between them.
	for rest := name; rest != ""; {
		last, found := v.acls.atOrBefore(aclKey{ACLScope: scope, prefixed: true, resource: rest, operation: math.MaxInt32})
		if !found || last.ACLScope != scope || !last.prefixed {
			return
		}
		shared := sharedPrefixBytes(rest, last.resource)
		if shared == len(last.resource) {
			visitAll(aclKey{ACLScope: scope, prefixed: true, resource: last.resource})
			shared--
		}
		rest = rest[:shared]
	}
}

func sharedPrefixBytes(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// ClientQuota returns the quota of exactly that entity.
func (v *View) ClientQuota(namespace string, entity metapb.QuotaEntity) *metapb.ClientQuota {
	return v.quotas.get(quotaKey{namespace, entity})
}

// ClientQuotas yields a namespace's client quotas.
func (v *View) ClientQuotas(namespace string) iter.Seq[*metapb.ClientQuota] {
	return v.quotas.span(quotaKey{namespace: namespace}, func(k quotaKey) bool { return k.namespace == namespace })
}

// Alias returns the alias that a topic has in a namespace.
func (v *View) Alias(namespace string, id metapb.TopicID) *metapb.Alias {
	return v.aliases.get(aliasKey{id, namespace})
}

// AliasNamed returns the alias with that name, or nil if the name is no topic's or one of the namespace's own.
func (v *View) AliasNamed(namespace, name string) *metapb.Alias {
	if v.aliases.len() == 0 {
		return nil
	}
	if topic := v.TopicByName(namespace, name); topic != nil {
		return v.Alias(namespace, topic.ID())
	}
	return nil
}

// AliasesOf yields a topic's aliases by namespace.
func (v *View) AliasesOf(id metapb.TopicID) iter.Seq[*metapb.Alias] {
	return v.aliases.span(aliasKey{topic: id}, func(k aliasKey) bool { return k.topic == id })
}

// TopicIn returns the topic with that id as a namespace knows it, or nil if it does not.
func (v *View) TopicIn(namespace string, id metapb.TopicID) *metapb.Topic {
	if topic := v.Topic(id); topic == nil || topic.Namespace == namespace {
		return topic
	}
	if alias := v.Alias(namespace, id); alias != nil {
		return v.TopicByName(namespace, alias.Name)
	}
	return nil
}

// OwnTopic is TopicByName without aliases. Whatever changes a topic finds it here.
func (v *View) OwnTopic(namespace, name string) *metapb.Topic {
	if v.AliasNamed(namespace, name) != nil {
		return nil
	}
	return v.TopicByName(namespace, name)
}

// OwnTopics is Topics without those that other namespaces share with this one.
func (v *View) OwnTopics(namespace string) iter.Seq[*metapb.Topic] {
	return func(yield func(*metapb.Topic) bool) {
		for topic := range v.Topics(namespace) {
			if v.Alias(namespace, topic.ID()) == nil && !yield(topic) {
				return
			}
		}
	}
}

// Partitions counts those of a namespace's own topics.
func (v *View) Partitions(namespace string) int {
	if size := v.sizes.get(namespace); size != nil {
		return *size
	}
	return 0
}
