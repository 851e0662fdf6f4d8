package raftmeta

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

const prod = "acme/prod"

var invoices = metapb.TopicID{3}

// planned addresses a change to a namespace as the view has it.
func planned(v *View, namespace string, c *metapb.ChangeNamespace) *metapb.ChangeNamespace {
	c.Namespace, c.Revision, c.Token = namespace, v.Namespace(namespace).GetRevision(), v.index
	return c
}

func plannedTenancy(v *View, c *metapb.ChangeTenancy) *metapb.ChangeTenancy {
	c.Revision, c.Token = v.cluster.Tenancy.GetRevision(), v.index
	return c
}

func (f *fixture) change(namespace string, c *metapb.ChangeNamespace) {
	f.tb.Helper()
	f.must(planned(&f.View, namespace, c))
}

func (f *fixture) refuseChange(want error, namespace string, c *metapb.ChangeNamespace) {
	f.tb.Helper()
	f.unchanged(want, planned(&f.View, namespace, c))
}

func (f *fixture) addProd() *fixture {
	f.must(plannedTenancy(&f.View, &metapb.ChangeTenancy{PutTenant: &metapb.Tenant{Name: "acme"}}))
	f.change(prod, withPolicy(&metapb.NamespacePolicy{}))
	return f
}

func withPolicy(policy *metapb.NamespacePolicy) *metapb.ChangeNamespace {
	return &metapb.ChangeNamespace{SetPolicy: policy}
}

func withAlias(name string, id metapb.TopicID) *metapb.ChangeNamespace {
	return &metapb.ChangeNamespace{PutAlias: &metapb.Alias{Name: name, TopicId: id[:]}}
}

func withUsers(names ...string) *metapb.ChangeNamespace {
	c := new(metapb.ChangeNamespace)
	for _, name := range names {
		c.PutUsers = append(c.PutUsers, &metapb.User{Name: name})
	}
	return c
}

func readACL(resource string) *metapb.Acl {
	return &metapb.Acl{ResourceType: metapb.Acl_TOPIC, Resource: resource, Principal: "User:ann", Host: "*", Operation: metapb.Acl_READ}
}

func quotaOf(user string) *metapb.ClientQuota {
	return &metapb.ClientQuota{User: &user, Values: map[string]float64{"producer_byte_rate": 1}}
}

func topicIn(namespace string, id metapb.TopicID, name string, partitions int32) *metapb.CreateTopic {
	c := newTopic(id, name, partitions, 1)
	c.Topic.Namespace = namespace
	return c
}

// furnish gives prod one of everything but topics.
func (f *fixture) furnish() {
	f.tb.Helper()
	c := withUsers("ann")
	c.AddAcls, c.PutQuotas, c.PutAlias = []*metapb.Acl{readACL("x")}, []*metapb.ClientQuota{quotaOf("ann")}, withAlias("theirs", orders).PutAlias
	f.change(prod, c)
	f.must(&metapb.SetGroupSettings{Namespace: prod, Group: "g", Values: setting("a")})
}

func TestAChangeIsKnownByItsTokenAndBoundToItsRevision(t *testing.T) {
	f := newFixture(t).addProd()
	add, stale := planned(&f.View, prod, withUsers("ann")), planned(&f.View, prod, withUsers("bob"))
	stale.Token++
	f.must(add)
	f.unchanged(ErrConflict, stale)
	f.change(prod, &metapb.ChangeNamespace{DeleteUsers: []string{"ann"}})
	f.unchanged(ErrConflict, add) // A late retry must not bring the user back.
	f.unchanged(ErrInvalid, &metapb.ChangeNamespace{Namespace: prod, Revision: f.Namespace(prod).Revision})

	put := plannedTenancy(&f.View, &metapb.ChangeTenancy{PutTenant: &metapb.Tenant{Name: "beta"}})
	f.must(put)
	f.must(plannedTenancy(&f.View, &metapb.ChangeTenancy{DeleteTenant: "beta"}))
	f.unchanged(ErrConflict, put)
	f.unchanged(ErrInvalid, &metapb.ChangeTenancy{Revision: f.cluster.Tenancy.Revision})
}

func TestARefusedChangeKeepsNoneOfItsParts(t *testing.T) {
	f := newFixture(t).addProd()
	f.must(topicIn(prod, invoices, "invoices", 1))
	huge := strings.Repeat("x", maxDefaultsBytes)
	for _, tc := range []struct {
		want error
		part *metapb.ChangeNamespace
	}{
		{ErrInvalid, withUsers("")},
		{ErrInvalid, withUsers(huge)},
		{ErrInvalid, &metapb.ChangeNamespace{PutUsers: []*metapb.User{{Name: "root", Role: metapb.User_SUPERUSER}}}},
		{ErrInvalid, &metapb.ChangeNamespace{PutUsers: []*metapb.User{{Name: "odd", Role: 9}}}},
		{ErrInvalid, &metapb.ChangeNamespace{AddAcls: []*metapb.Acl{readACL("")}}},
		{ErrInvalid, &metapb.ChangeNamespace{AddAcls: []*metapb.Acl{readACL(huge)}}},
		{ErrInvalid, &metapb.ChangeNamespace{PutQuotas: []*metapb.ClientQuota{quotaOf(huge)}}},
		{ErrInvalid, withPolicy(&metapb.NamespacePolicy{MaxStoredBytes: -1})},
		{ErrInvalid, withPolicy(&metapb.NamespacePolicy{TopicDefaults: setting(huge)})},
		{ErrInvalid, withAlias("", orders)},
		{ErrInvalid, withAlias("mine", invoices)},
		{ErrExists, withAlias("invoices", orders)},
		{ErrNotFound, withAlias("nothing", metapb.TopicID{9})},
		{ErrNotFound, &metapb.ChangeNamespace{DeleteAlias: "invoices"}},
		{ErrInvalid, &metapb.ChangeNamespace{Delete: true}},
	} {
		c, was := withUsers("ann"), f.freeze()
		c.SetPolicy = &metapb.NamespacePolicy{TopicDefaults: setting("new")}
		proto.Merge(c, tc.part)
		f.refuseChange(tc.want, prod, c)
		equal(t, "the topic", f.Topic(invoices), was.Topic(invoices))
		equal(t, "the access index", f.AccessIndex(), was.AccessIndex())
	}
	f.refuseChange(ErrNotFound, "acme/none", withUsers("ann"))
	f.refuseChange(ErrNotFound, "nobody/prod", withPolicy(&metapb.NamespacePolicy{}))
	f.refuseChange(ErrNotFound, SystemNamespace, withPolicy(&metapb.NamespacePolicy{}))
	f.refuseChange(ErrInvalid, "acme/a/b", withPolicy(&metapb.NamespacePolicy{}))
	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	f.refuseChange(ErrInvalid, DefaultNamespace, &metapb.ChangeNamespace{Delete: true})
}

func TestTenantsAreCheckedAndOutliveTheirNamespaces(t *testing.T) {
	f := newFixture(t).addProd()
	for _, c := range []*metapb.ChangeTenancy{
		{DeleteTenant: "acme"},
		{DeleteTenant: DefaultTenant},
		{PutTenant: &metapb.Tenant{Name: "a/b"}},
		{PutTenant: &metapb.Tenant{Name: metapb.TenantOf(SystemNamespace)}},
		{PutTenant: &metapb.Tenant{Name: "beta", FetchBytesPerSecond: -1}},
		{SetRules: &metapb.ChangeTenancy_Rules{Rules: slices.Repeat([]*metapb.IdentityRule{{}}, maxIdentityRules+1)}},
	} {
		f.unchanged(ErrInvalid, plannedTenancy(&f.View, c))
	}
	f.unchanged(ErrNotFound, plannedTenancy(&f.View, &metapb.ChangeTenancy{DeleteTenant: "beta"}))
	// One tenant's name may start with another's.
	f.must(plannedTenancy(&f.View, &metapb.ChangeTenancy{PutTenant: &metapb.Tenant{Name: "ac"}}))
	f.must(plannedTenancy(&f.View, &metapb.ChangeTenancy{DeleteTenant: "ac"}))
}

func TestANamespaceThatIsCreatedAgainStartsEmptyAndIsAnother(t *testing.T) {
	f := newFixture(t).addProd()
	was := f.Incarnation(prod)
	f.furnish()
	equal(t, "the incarnation after a change", f.Incarnation(prod), was)
	f.change(prod, &metapb.ChangeNamespace{Delete: true})
	f.unchanged(ErrInvalid, topicIn(prod, invoices, "late", 1))
	f.unchanged(ErrInvalid, &metapb.SetGroupSettings{Namespace: prod, Group: "late", Values: setting("a")})

	f.change(prod, withPolicy(&metapb.NamespacePolicy{}))
	equal(t, "what is left", f.users.len()+f.acls.len()+f.quotas.len()+f.aliases.len()+f.groups.len()+count(f.Topics(prod)), 0)
	equal(t, "a new incarnation", f.Incarnation(prod) > was, true)
	f.change(DefaultNamespace, withUsers("ann"))
	equal(t, "the default namespace's", f.Incarnation(DefaultNamespace), 0)
}

func TestAnAliasFollowsItsTopic(t *testing.T) {
	f := newFixture(t).addProd()
	f.change(prod, withAlias("theirs", orders))
	f.refuseChange(ErrExists, prod, withAlias("second", orders))
	f.unchanged(ErrExists, topicIn(prod, invoices, "theirs", 1))
	before := f.freeze()

	f.must(&metapb.AddPartitions{TopicId: orders[:], From: 2, To: 3, Owners: []int32{1}})
	f.must(&metapb.AlterTopic{TopicId: orders[:], Set: setting("own")})
	f.change(DefaultNamespace, withPolicy(&metapb.NamespacePolicy{TopicDefaults: setting("owner's")}))
	f.change(prod, withPolicy(&metapb.NamespacePolicy{TopicDefaults: setting("reader's")}))
	describe := func(topic *metapb.Topic) string {
		return fmt.Sprintf("%s %s %d %s %s", topic.Namespace, topic.Name, topic.Partitions, topic.Settings["k"], topic.Policy.GetTopicDefaults()["k"])
	}
	equal(t, "the likeness", describe(f.TopicIn(prod, orders)), "acme/prod theirs 3 own owner's")
	equal(t, "the topic", describe(f.Topic(orders)), "public/default orders 3 own owner's")
	equal(t, "the likeness in an older view", describe(before.TopicIn(prod, orders)), "acme/prod theirs 2  ")
	equal(t, "as its own", f.OwnTopic(prod, "theirs"), nil)
	equal(t, "to a third namespace", f.TopicIn("acme/test", orders), nil)

	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	f.must(newTopic(invoices, "orders", 1, 1))
	equal(t, "after the topic was created again", count(f.Topics(prod))+f.aliases.len(), 0)
}

func TestOnlyANamespacesOwnPartitionsCountTowardsItsLimit(t *testing.T) {
	f := newFixture(t).addProd()
	f.change(prod, withAlias("theirs", orders))
	f.change(prod, withPolicy(&metapb.NamespacePolicy{MaxPartitions: 3}))
	f.unchanged(ErrInvalid, topicIn(prod, invoices, "invoices", 4))
	f.must(topicIn(prod, invoices, "invoices", 2))
	f.unchanged(ErrInvalid, &metapb.AddPartitions{TopicId: invoices[:], From: 2, To: 4, Owners: []int32{1}})
	f.must(&metapb.AddPartitions{TopicId: invoices[:], From: 2, To: 3, Owners: []int32{1}})
	f.must(&metapb.AddPartitions{TopicId: orders[:], From: 2, To: 9, Owners: []int32{1}})

	// A limit below what is there takes nothing away.
	f.change(prod, withPolicy(&metapb.NamespacePolicy{MaxPartitions: 1}))
	f.must(&metapb.AlterTopic{TopicId: invoices[:], Set: setting("a")})
	f.must(&metapb.DeleteTopic{TopicId: invoices[:]})
	f.must(topicIn(prod, metapb.TopicID{4}, "small", 1))
}

func TestAFullNamespaceLeavesRoomForOthersAndCanStillBeChanged(t *testing.T) {
	f := newFixture(t).addProd()
	for i := range maxUsersInNamespace {
		f.users.set(scopedName{prod, fmt.Sprint(i)}, &metapb.User{})
	}
	apply := func(namespace string, c *metapb.ChangeNamespace) error {
		_, err := f.apply(f.index+1, wrap(planned(&f.View, namespace, c)))
		return err
	}
	is(t, apply(prod, withUsers("more")), ErrInvalid)
	check(t, apply(prod, withUsers("0")))
	check(t, apply(DefaultNamespace, withUsers("more")))
	check(t, apply(prod, &metapb.ChangeNamespace{DeleteUsers: []string{"0"}, PutUsers: withUsers("more").PutUsers}))
}

func TestASnapshotHoldsAPolicyOnceAndRestoresAllOfANamespace(t *testing.T) {
	f := newFixture(t).addProd()
	f.furnish()
	f.must(topicIn(prod, invoices, "invoices", 2))
	f.change(prod, withPolicy(&metapb.NamespacePolicy{TopicDefaults: setting("a default")}))
	f.change(DefaultNamespace, withAlias("bills", invoices))
	f.must(plannedTenancy(&f.View, &metapb.ChangeTenancy{SetRules: &metapb.ChangeTenancy_Rules{Rules: []*metapb.IdentityRule{{User: "$1"}}}}))
	data := contents(t, &f.View)
	equal(t, "the copies of the default", bytes.Count(data, []byte("a default")), 1)

	got, err := readSnapshot(bytes.NewReader(data))
	check(t, err)
	check(t, checkNamespaces(&got.View))
	equal(t, "same contents", bytes.Equal(contents(t, &got.View), data), true)
	equal(t, "records", fmt.Sprint(got.Tenant("acme") != nil, got.User(prod, "ann") != nil, count(got.ACLs(prod)),
		got.ClientQuota(prod, quotaOf("ann").Entity()) != nil, len(got.IdentityRules())), "true true 1 true 1")
	equal(t, "the default through the alias", got.TopicByName(DefaultNamespace, "bills").Policy.TopicDefaults["k"], "a default")
}

// checkNamespaces holds what is derived against what it is derived from.
func checkNamespaces(v *View) error {
	sizes := make(map[string]int)
	for topic := range v.topics.all() {
		sizes[topic.Namespace] += int(topic.Partitions)
		namespace := v.Namespace(topic.Namespace)
		if namespace == nil && topic.Namespace != SystemNamespace || !proto.Equal(topic.Policy, namespace.GetPolicy()) {
			return fmt.Errorf("topic %v is in namespace %v", topic, namespace)
		}
		if v.OwnTopic(topic.Namespace, topic.Name) != topic {
			return fmt.Errorf("topic %v is not under its name", topic)
		}
	}
	for name, size := range sizes {
		if v.Partitions(name) != size {
			return fmt.Errorf("%s has %d partitions, and counts %d", name, size, v.Partitions(name))
		}
	}
	for alias := range v.aliases.all() {
		id := metapb.TopicID(alias.TopicId)
		if v.Topic(id) == nil || v.Namespace(alias.Namespace) == nil {
			return fmt.Errorf("alias %v has outlived its topic or namespace", alias)
		}
		want := copyTopic(v.Topic(id))
		if want.Namespace, want.Name = alias.Namespace, alias.Name; !proto.Equal(v.TopicIn(alias.Namespace, id), want) {
			return fmt.Errorf("alias %v shows %v, want %v", alias, v.TopicIn(alias.Namespace, id), want)
		}
	}
	inNamespaces := 0
	for namespace := range v.Namespaces("") {
		if v.Tenant(metapb.TenantOf(namespace.Name)) == nil {
			return fmt.Errorf("%s has no tenant", namespace.Name)
		}
		inNamespaces += count(v.Users(namespace.Name)) + count(v.ACLs(namespace.Name)) + count(v.ClientQuotas(namespace.Name))
	}
	if v.names.len() != v.topics.len()+v.aliases.len() || v.sizes.len() != len(sizes) || inNamespaces != v.users.len()+v.acls.len()+v.quotas.len() {
		return fmt.Errorf("a name, a size, a user, an ACL or a quota is left over at index %d", v.index)
	}
	return checkRegistries(v)
}
