package login

import (
	"testing"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
)

const shop = "acme/shop"

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// cluster is real metadata, which has the namespace shop.
type cluster struct {
	*raftmeta.Store
	tb testing.TB
}

func newCluster(tb testing.TB) cluster {
	c := cluster{metatest.New(tb), tb}
	c.changeTenancy(&metapb.ChangeTenancy{PutTenant: &metapb.Tenant{Name: metapb.TenantOf(shop)}})
	c.change(shop, &metapb.ChangeNamespace{SetPolicy: new(metapb.NamespacePolicy)})
	return c
}

func (c cluster) changeTenancy(change *metapb.ChangeTenancy) {
	c.tb.Helper()
	must(c.tb, c.ChangeTenancy(c.tb.Context(), func(*raftmeta.View) (*metapb.ChangeTenancy, error) { return change, nil }))
}

func (c cluster) change(namespace string, change *metapb.ChangeNamespace) {
	c.tb.Helper()
	must(c.tb, c.ChangeNamespace(c.tb.Context(), namespace, func(*raftmeta.View) (*metapb.ChangeNamespace, error) { return change, nil }))
}

func (c cluster) putUser(login string, role metapb.User_Role, credentials ...*metapb.Credential) {
	c.tb.Helper()
	who := auth.ParseLogin(login)
	c.change(who.Namespace, &metapb.ChangeNamespace{PutUsers: []*metapb.User{{Name: who.Name, Role: role, Credentials: credentials}}})
}

func (c cluster) setPassword(login, password string) {
	c.tb.Helper()
	credentials, err := Credentials(password)
	must(c.tb, err)
	c.putUser(login, metapb.User_MEMBER, credentials...)
}

func (c cluster) setRules(rules ...*metapb.IdentityRule) {
	c.tb.Helper()
	c.changeTenancy(&metapb.ChangeTenancy{SetRules: &metapb.ChangeTenancy_Rules{Rules: rules}})
}
