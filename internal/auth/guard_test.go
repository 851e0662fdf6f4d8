package auth

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const elsewhere = "other/main"

// cluster is the metadata of two tenants, without Raft.
type cluster struct {
	t       *testing.T
	machine *raftmeta.Machine
	view    *raftmeta.View
	tokens  uint64
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, machine: raftmeta.NewMachine()}
	c.apply(&metapb.Command{Kind: &metapb.Command_InitCluster{InitCluster: &metapb.InitCluster{Id: strings.Repeat("A", 22)}}})
	c.apply(&metapb.Command{Kind: &metapb.Command_ChangeTenancy{ChangeTenancy: &metapb.ChangeTenancy{Token: 1, PutTenant: &metapb.Tenant{Name: "other"}}}})
	c.change(elsewhere, &metapb.ChangeNamespace{SetPolicy: &metapb.NamespacePolicy{}})
	return c
}

func (c *cluster) apply(command *metapb.Command) {
	c.t.Helper()
	result, err := c.machine.Apply(command)
	if c.view = result.View; err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) change(namespace string, change *metapb.ChangeNamespace) {
	c.t.Helper()
	c.tokens++
	change.Namespace, change.Token, change.Revision = namespace, c.tokens, c.view.Namespace(namespace).GetRevision()
	c.apply(&metapb.Command{Kind: &metapb.Command_ChangeNamespace{ChangeNamespace: change}})
}

func (c *cluster) guard(enforcing bool) *Guard {
	return NewGuard(enforcing, func() *raftmeta.View { return c.view }, NewAudit(nil))
}

func caller(login, address string) *Caller {
	return NewCaller(ParseLogin(login), netip.MustParseAddr(address), "test")
}

// words returns every word of a and b with one to that many letters.
func words(letters int) []string {
	if letters == 0 {
		return nil
	}
	all := []string{"a", "b"}
	for _, shorter := range words(letters - 1) {
		all = append(all, "a"+shorter, "b"+shorter)
	}
	return all
}

// The addresses that each host of an ACL stands for, among those that the tests call from.
var hostsOf = map[string][]string{
	"*": {"192.0.2.1", "192.0.2.200", "2001:db8::1"}, "192.0.2.1": {"192.0.2.1"}, "192.0.2.2": nil,
	"2001:db8::1": {"2001:db8::1"}, "2001:db8:0:0:0:0:0:1": {"2001:db8::1"},
	"192.0.2.0/25": {"192.0.2.1"}, "192.0.2.9/24": {"192.0.2.1", "192.0.2.200"}, "::/0": {"2001:db8::1"},
}

func drawACLs(r *rand.Rand) (acls []*metapb.Acl) {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	hosts := []string{"*", "*", "*"}
	for host := range hostsOf {
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	for range r.IntN(60) {
		acls = append(acls, &metapb.Acl{
			ResourceType: metapb.Acl_TOPIC + metapb.Acl_ResourceType(r.IntN(2)), Resource: pick(append(words(3), "*", "*")...), Prefixed: r.IntN(2) == 0,
			Principal: pick("User:ann", "User:ann", "User:*", "User:an", "Group:ann"), Host: pick(hosts...),
			Operation: metapb.Acl_ALL + Operation(r.IntN(int(IdempotentWrite-metapb.Acl_ALL)+1)), Deny: r.IntN(4) == 0,
		})
	}
	return acls
}

// modelAllows reads every ACL, as the manual tells it.
func modelAllows(acls []*metapb.Acl, who *Caller, op Operation, r Resource, implying bool) bool {
	impliedBy := map[Operation][]Operation{Describe: {Read, Write, Delete, Alter}, DescribeConfigs: {AlterConfigs}}
	allowed := false
	for _, acl := range acls {
		onResource := acl.Prefixed && strings.HasPrefix(r.Name, acl.Resource) || !acl.Prefixed && (acl.Resource == r.Name || acl.Resource == "*")
		forCaller := (acl.Principal == "User:"+who.Name || acl.Principal == "User:*") && slices.Contains(hostsOf[acl.Host], who.Host)
		if acl.ResourceType != r.Type || !onResource || !forCaller {
			continue
		}
		direct := acl.Operation == op || acl.Operation == metapb.Acl_ALL
		if acl.Deny && direct {
			return false
		}
		allowed = allowed || !acl.Deny && (direct || implying && slices.Contains(impliedBy[op], acl.Operation))
	}
	return allowed
}

func TestDecisionsAgreeWithReadingEveryACL(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range uint64(150) {
		r, c := rand.New(rand.NewPCG(seed, 0)), newCluster(t)
		acls := map[string][]*metapb.Acl{raftmeta.DefaultNamespace: drawACLs(r), elsewhere: drawACLs(r)}
		for namespace, own := range acls {
			c.change(namespace, &metapb.ChangeNamespace{AddAcls: own})
		}
		guard := c.guard(true)
		for _, who := range []*Caller{caller("ann", "192.0.2.1"), caller("ann", "2001:db8::1"), caller("bob", "::ffff:192.0.2.200"), caller(elsewhere+"/ann", "192.0.2.1")} {
			for _, name := range append(words(4), "", "*", "*a", "c") {
				for _, resource := range []Resource{Topic(name), Group(name)} {
					var bits int32
					for _, op := range operationsOn[resource.Type] {
						want := modelAllows(acls[who.Namespace], who, op, resource, true)
						if verdicts[want]++; guard.Permits(who, op, resource) != want {
							t.Fatalf("seed %d: %s at %s may %s %s: want %t", seed, who, who.Host, op, resource, want)
						}
						if want {
							bits |= 1 << op
						}
					}
					if got := guard.Operations(who, resource); got != bits {
						t.Fatalf("seed %d: the operations of %s on %s are %b, want %b", seed, who, resource, got, bits)
					}
				}
			}
		}
	}
	if min(verdicts[true], verdicts[false])*10 < verdicts[true]+verdicts[false] {
		t.Errorf("the verdicts %v are too one-sided to show much", verdicts)
	}
}

func TestSomeNameIsPermittedIfAnyIs(t *testing.T) {
	// No ACL has a c, so these stand for all the names that only a prefix or the wildcard reaches.
	names := append(words(3), "c", "*c")
	for _, word := range words(3) {
		names = append(names, word+"c")
	}
	who, verdicts := caller("ann", "192.0.2.1"), map[bool]int{}
	for seed := range uint64(2000) {
		c, acls := newCluster(t), drawACLs(rand.New(rand.NewPCG(seed, 1)))
		c.change(who.Namespace, &metapb.ChangeNamespace{AddAcls: acls})
		want := slices.ContainsFunc(names, func(name string) bool { return modelAllows(acls, who, Write, Topic(name), false) })
		if verdicts[want]++; c.guard(true).PermitsOnSome(who, Write, metapb.Acl_TOPIC) != want {
			t.Fatalf("seed %d: there is a topic to write to: want %t", seed, want)
		}
	}
	if len(verdicts) < 2 {
		t.Errorf("the verdicts were all alike: %v", verdicts)
	}
}

func TestRolesReachNoFurtherThanTheirTenant(t *testing.T) {
	c := newCluster(t)
	everything := func(user string, deny bool) []*metapb.Acl {
		return []*metapb.Acl{{ResourceType: Cluster.Type, Resource: Cluster.Name, Principal: "User:" + user, Host: "*", Operation: metapb.Acl_ALL, Deny: deny}}
	}
	c.change(raftmeta.DefaultNamespace, &metapb.ChangeNamespace{
		PutUsers: []*metapb.User{{Name: "root", Role: metapb.User_SUPERUSER}}, AddAcls: append(everything("root", true), everything("operator", false)...),
	})
	c.change(elsewhere, &metapb.ChangeNamespace{PutUsers: []*metapb.User{{Name: "boss", Role: metapb.User_TENANT_ADMIN}}, AddAcls: everything("operator", false)})
	guard := c.guard(true)
	type powers struct{ altersOwn, altersBrokers, managesDefault, managesOther, changesAdmins bool }
	for login, want := range map[string]powers{
		"root":                  {true, true, true, true, true},
		"operator":              {altersOwn: true, altersBrokers: true},
		"boss":                  {},
		elsewhere + "/boss":     {altersOwn: true, managesOther: true, changesAdmins: true},
		elsewhere + "/operator": {altersOwn: true},
		elsewhere + "/root":     {},
	} {
		who := caller(login, "192.0.2.1")
		got := powers{
			guard.Authorize(who, Alter, Cluster), guard.AuthorizeOnBrokers(who, Alter), guard.Manages(who, raftmeta.DefaultNamespace),
			guard.Manages(who, "other/second"), guard.MayChange(who, &metapb.User{Role: metapb.User_TENANT_ADMIN}),
		}
		if got != want {
			t.Errorf("%s has %+v, want %+v", login, got, want)
		}
	}
	if !c.guard(false).Permits(caller("anyone", "192.0.2.1"), Delete, Topic("t")) {
		t.Error("a guard that is not enforcing has refused")
	}
}

func TestAnAliasAllowsNoChangeToItsTopic(t *testing.T) {
	for writable, want := range map[bool][]Operation{false: {Read, Describe, DescribeConfigs}, true: {Read, Write, Describe, DescribeConfigs}} {
		got := slices.DeleteFunc(slices.Clone(operationsOn[metapb.Acl_TOPIC]), func(op Operation) bool { return !AliasAllows(&metapb.Alias{Writable: writable}, op) })
		if !slices.Equal(got, want) {
			t.Errorf("an alias with writable=%t allows %v, want %v", writable, got, want)
		}
	}
}

func TestALoginIsSpelledOneWay(t *testing.T) {
	for login, want := range map[string]Principal{
		"ann": {raftmeta.DefaultNamespace, "ann"}, "kafka/host": {raftmeta.DefaultNamespace, "kafka/host"},
		"other/main/ann": {elsewhere, "ann"}, "other/main/a/b": {elsewhere, "a/b"}, "public/default/a/b/c": {raftmeta.DefaultNamespace, "a/b/c"},
	} {
		if got := ParseLogin(login); got != want || got.String() != login {
			t.Errorf("%s is %#v, spelled %s", login, got, got)
		}
	}
	for _, name := range []string{"", "*", "ANONYMOUS", "a/b/c", "line\nbreak", "\xff", strings.Repeat("n", maxUserNameBytes+1)} {
		if CheckUserName(name) == nil {
			t.Errorf("%q is taken for a user's name", name)
		}
	}
}
