package chaos_test

import (
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	tenant, namespace = "acme", "acme/prod"
	// The tenant's admin only writes the ACLs. The load runs as the member, and the stranger's writes must be refused.
	tenantAdmin, member, stranger = "ops", "app", "stranger"
)

// access is how a cluster's client ports are reached. As an HTTP client it is the superuser.
type access struct {
	nodeArgs []string
	// tls is nil if those ports are in the clear. The cluster's secret encrypts the cluster port either way.
	tls  *tls.Config
	http *http.Client
}

func newAccess(t *testing.T, encrypted bool) *access {
	a := &access{nodeArgs: harness.AuthArgs(t)}
	if encrypted {
		authority := harness.NewAuthority(t)
		a.nodeArgs, a.tls = slices.Concat(a.nodeArgs, authority.ServerArgs()), authority.Client()
	}
	a.http = &http.Client{Transport: &http.Transport{TLSClientConfig: a.tls}, Timeout: harness.Patience}
	t.Cleanup(a.http.CloseIdleConnections)
	return a
}

func (a *access) url(p *harness.Process) string {
	if a.tls != nil {
		return "https://" + p.HTTPAddr()
	}
	return "http://" + p.HTTPAddr()
}

func (a *access) Do(req *http.Request) (*http.Response, error) {
	req.SetBasicAuth(harness.Superuser, harness.SuperuserPassword)
	return a.http.Do(req)
}

func (a *access) api(p *harness.Process) adminpbconnect.AdminServiceClient {
	return adminpbconnect.NewAdminServiceClient(a, a.url(p)+"/api")
}

func (a *access) login(user string) load.Login {
	return load.Login{User: namespace + "/" + user, Password: "the password of " + user, TLS: a.tls}
}

func (c *cluster) guards() *load.Guards {
	guards := &load.Guards{HTTP: c.access.http, Stranger: c.access.login(stranger)}
	for _, p := range c.nodes {
		guards.Registries = append(guards.Registries, c.access.url(p))
	}
	return guards
}

// ensure repeats a change whose outcome is unknown, as on a busy machine a new cluster may yet change its leader.
func (c *cluster) ensure(what string, change func() error) {
	c.t.Helper()
	harness.Eventually(c.t, what, func() bool {
		err := change()
		if err == nil || connect.CodeOf(err) == connect.CodeAlreadyExists {
			return true
		}
		c.t.Logf("%s: %v", what, err)
		return false
	})
}

func (c *cluster) createTenant() {
	api, ctx := c.access.api(c.nodes[0]), c.t.Context()
	c.ensure("the tenant", func() error {
		_, err := api.CreateTenant(ctx, connect.NewRequest(&adminpb.TenantRequest{Name: tenant}))
		return err
	})
	c.ensure("the namespace", func() error {
		_, err := api.CreateNamespace(ctx, connect.NewRequest(&adminpb.CreateNamespaceRequest{Name: namespace}))
		return err
	})
	for _, name := range []string{tenantAdmin, member, stranger} {
		user := &adminpb.UserRequest{Namespace: namespace, Name: name, Password: new(c.access.login(name).Password)}
		if name == tenantAdmin {
			user.Role = metapb.User_TENANT_ADMIN.Enum()
		}
		c.ensure("the user "+name, func() error {
			_, err := api.CreateUser(ctx, connect.NewRequest(user))
			return err
		})
	}
	c.createACLs()
}

func (c *cluster) createACLs() {
	client, err := kgo.NewClient(append(c.access.login(tenantAdmin).Options(), kgo.SeedBrokers(c.brokerAddrs()...))...)
	if err != nil {
		c.t.Fatal(err)
	}
	defer client.Close()
	allow := func(user string, operations ...kadm.ACLOperation) *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:" + user).ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...)
	}
	for _, acls := range []*kadm.ACLBuilder{
		allow(member, kadm.OpRead, kadm.OpWrite, kadm.OpCreate, kadm.OpDelete, kadm.OpAlterConfigs).Topics("*"),
		allow(member, kadm.OpRead, kadm.OpAlterConfigs).Groups("*"),
		allow(member, kadm.OpWrite).TransactionalIDs("*"),
		allow(stranger, kadm.OpDescribe).Topics("*"),
	} {
		c.ensure("the ACLs", func() error {
			results, err := kadm.NewClient(client).CreateACLs(c.t.Context(), acls)
			for _, result := range results {
				err = errors.Join(err, result.Err)
			}
			return err
		})
	}
}
