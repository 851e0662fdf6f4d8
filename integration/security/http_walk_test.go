package security

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
)

// httpCase is a route, with a request that is aimed at tenant acme.
type httpCase struct {
	// route is a pattern, or the name of a method of the admin service.
	route, request string
	// allowed has just enough rights, and tooLow, if set, is the most that has not.
	allowed, tooLow string
	// audit is what a change is logged as, and refused the status of one that a lone node cannot make.
	audit   string
	refused int
	// filters lists the users who are answered, but told nothing of acme.
	filters []string
	public  bool
	// page marks a public route that serves a file, and not "ok".
	page bool
	// anyLogin says that nobody who has logged in is denied.
	anyLogin bool
}

// httpCases are in an order in which each change works only if the denied tries before it did nothing.
func httpCases() []httpCase {
	const (
		root, operator, boss, trusted = harness.Superuser, "trusted", "acme/test/boss", "acme/prod/trusted"

		inProd       = `{"namespace": "acme/prod"}`
		partition    = `"partition": {"namespace": "acme/prod", "topic": "acme-orders"}`
		offload      = `{"namespace": "acme/prod", "topic": "acme-orders"}`
		made         = `{"namespace": "acme/prod", "topic": "acme-made"}`
		subscription = `{"namespace": "acme/prod", "name": "acme-billing", "topic": "acme-orders"}`
		positioned   = `{"subscription": ` + subscription + `, "position": {"earliest": true}}`
		rule         = `{"rule": {"source": "TOKEN", "pattern": "acme-.*", "namespace": "acme/prod"}}`
		acls         = `{"namespace": "acme/prod", "acls": [{"principal": "User:x", "host": "*", "operation": "READ", "resource_type": "TOPIC", "resource": "t"}]}`
		neighbour    = "acme/test/trusted"
	)
	return []httpCase{
		{route: "GET /healthz", public: true},
		{route: "GET /readyz", public: true},
		{route: "GET /readyz/caught-up", public: true},
		{route: "GET /ui/{file...}", public: true, page: true},
		{route: "GET /metrics", allowed: operator, tooLow: boss},
		{route: "GET /debug/pprof/", allowed: root, tooLow: operator},
		{route: "Diagnose", request: `{"node": 1}`, allowed: root, tooLow: operator},
		{route: "WhoAmI", request: `{}`, allowed: "nobody", anyLogin: true},
		{route: "GetTraffic", request: `{}`, allowed: operator, tooLow: boss},
		{route: "ListSettings", request: `{}`, allowed: operator, tooLow: boss},
		{route: "ChangeSettings", request: `{"set": {"quire.repair.bytes.per.second": "1MiB"}}`, allowed: operator, tooLow: boss, audit: "alter settings"},
		{route: "GetLogLevel", request: `{}`, allowed: operator, tooLow: boss},
		{route: "SetLogLevel", request: `{"level": "info"}`, allowed: operator, tooLow: boss, audit: "set log level"},
		{route: "Status", request: `{}`, allowed: operator, tooLow: boss},
		{route: "NodeProgress", request: `{"id": 1}`, allowed: operator, tooLow: boss},
		{route: "MovePartition", request: `{` + partition + `, "to": 1, "pin": true}`, allowed: operator, tooLow: boss, audit: "move partition"},
		{route: "RecoverPartition", request: `{` + partition + `, "accept": {}}`, allowed: operator, tooLow: boss, audit: "accept loss"},
		{route: "DrainNode", request: `{"id": 1}`, allowed: operator, tooLow: boss, refused: http.StatusBadRequest},
		{route: "DecommissionNode", request: `{"id": 1}`, allowed: operator, tooLow: boss, refused: http.StatusBadRequest},
		{route: "UndrainNode", request: `{"id": 1}`, allowed: operator, tooLow: boss, audit: "undrain node"},
		{route: "FinalizeUpgrade", request: `{"level": 1}`, allowed: operator, tooLow: boss, audit: "finalize upgrade"},
		{route: "DiscardLeftovers", request: `{}`, allowed: root, tooLow: operator, refused: http.StatusBadRequest},
		{route: "GET /api/metadata/backup", allowed: root, tooLow: operator, audit: "back up metadata"},

		{route: "CreateTopic", request: made, allowed: trusted, tooLow: neighbour, audit: "create topic"},
		{route: "AlterTopic", request: `{"namespace": "acme/prod", "topic": "acme-made", "set": {"retention.ms": "1d"}}`, allowed: trusted, tooLow: neighbour, audit: "alter settings"},
		{route: "ListTopics", request: inProd, allowed: trusted, tooLow: neighbour, filters: []string{"acme/prod/nobody"}},
		{route: "DescribeTopic", request: made, allowed: trusted, tooLow: neighbour},
		{route: "ListLedgers", request: made, allowed: root, tooLow: operator},
		{route: "DescribeLedger", request: `{"namespace": "acme/prod", "id": 0}`, allowed: root, tooLow: operator, refused: http.StatusNotFound},
		{route: "DeleteTopic", request: made, allowed: trusted, tooLow: neighbour, audit: "delete topic"},

		{route: "OffloadTopic", request: offload, allowed: trusted, tooLow: neighbour, audit: "offload topic"},
		{route: "OffloadProgress", request: offload, allowed: trusted, tooLow: neighbour},

		{route: "WriteRecords", request: `{"namespace": "acme/prod", "topic": "acme-orders", "records": [{}]}`, allowed: trusted, tooLow: neighbour},
		{route: "ReadRecords", request: `{"namespace": "acme/prod", "topic": "acme-orders"}`, allowed: trusted, tooLow: neighbour},

		{route: "CreateSubscription", request: positioned, allowed: trusted, tooLow: neighbour, audit: "create subscription"},
		{route: "ListSubscriptions", request: inProd, allowed: trusted, tooLow: neighbour, filters: []string{"acme/prod/nobody"}},
		{route: "DescribeSubscription", request: subscription, allowed: trusted, tooLow: neighbour},
		{route: "SeekSubscription", request: positioned, allowed: trusted, tooLow: neighbour, audit: "seek subscription"},
		{
			route: "SetSubscriptionType", request: `{"namespace": "acme/prod", "name": "acme-billing", "type": "exclusive"}`,
			allowed: trusted, tooLow: neighbour, audit: "set subscription type",
		},
		{route: "DeleteSubscription", request: subscription, allowed: trusted, tooLow: neighbour, audit: "delete subscription"},

		{route: "ListTenants", request: `{}`, allowed: boss, tooLow: trusted, filters: []string{"beta/prod/boss"}},
		{route: "CreateTenant", request: `{"name": "acme2"}`, allowed: root, tooLow: boss, audit: "create tenant"},
		{route: "UpdateTenant", request: `{"name": "acme", "fetch_bytes_per_second": 1e9}`, allowed: root, tooLow: boss, audit: "update tenant"},
		{route: "DeleteTenant", request: `{"name": "acme2"}`, allowed: root, tooLow: boss, audit: "delete tenant"},

		{route: "ListNamespaces", request: `{"tenant": "acme"}`, allowed: boss, tooLow: trusted},
		{route: "DescribeNamespace", request: inProd, allowed: boss, tooLow: trusted},
		{route: "CreateNamespace", request: `{"name": "acme/new"}`, allowed: root, tooLow: boss, audit: "create namespace"},
		{route: "UpdateNamespace", request: `{"namespace": "acme/test", "policy": {"max_partitions": 9}}`, allowed: root, tooLow: boss, audit: "update namespace"},
		{route: "DeleteNamespace", request: `{"namespace": "acme/new"}`, allowed: root, tooLow: boss, audit: "delete namespace"},
		{route: "ShareTopic", request: `{"namespace": "acme/prod", "topic": "acme-orders", "with": "beta/prod"}`, allowed: root, tooLow: boss, audit: "share topic"},
		{route: "UnshareTopic", request: `{"namespace": "acme/prod", "topic": "acme-orders", "from": "beta/prod"}`, allowed: boss, tooLow: trusted, audit: "unshare topic"},

		{route: "ListUsers", request: inProd, allowed: trusted, tooLow: neighbour},
		{route: "CreateUser", request: `{"namespace": "acme/prod", "name": "x", "password": "first secret"}`, allowed: trusted, tooLow: neighbour, audit: "create user"},
		{route: "UpdateUser", request: `{"namespace": "acme/prod", "name": "x", "password": "second secret"}`, allowed: trusted, tooLow: neighbour, audit: "update user"},
		{route: "DeleteUser", request: `{"namespace": "acme/prod", "name": "x"}`, allowed: trusted, tooLow: neighbour, audit: "delete user"},

		{route: "AddIdentityRule", request: rule, allowed: root, tooLow: boss, audit: "add identity rule"},
		{route: "ListIdentityRules", request: `{}`, allowed: root, tooLow: boss},
		{route: "DeleteIdentityRule", request: rule, allowed: root, tooLow: boss, audit: "delete identity rule"},

		{route: "AddAcls", request: acls, allowed: trusted, tooLow: neighbour, audit: "create ACL"},
		{route: "ListAcls", request: inProd, allowed: trusted, tooLow: neighbour},
		{route: "DeleteAcls", request: acls, allowed: trusted, tooLow: neighbour, audit: "delete ACL"},
	}
}

func TestEveryHTTPRouteAndAdminCallHasARule(t *testing.T) {
	t.Parallel()
	site := newHTTPSite(t)
	site.createTopics("acme/prod/boss", "acme-orders")
	site.must(harness.Superuser, "UpdateNamespace", `{"namespace": "acme/prod", "policy": {"set_topic_defaults": {"remote.storage.enable": "true"}}}`)

	untried := map[string]bool{}
	for _, route := range site.HTTPRoutes() {
		untried[route] = true
	}
	methods := adminpb.File_internal_admin_adminpb_admin_proto.Services().ByName("AdminService").Methods()
	for i := range methods.Len() {
		untried["POST "+httpAPI+string(methods.Get(i).Name())] = true
	}
	for _, c := range httpCases() {
		t.Run(c.route, func(t *testing.T) {
			if !strings.Contains(c.route, " ") {
				c.route = "POST " + httpAPI + c.route
			}
			delete(untried, c.route)
			c.try(&httpSite{Node: site.Node, t: t, auditLog: site.auditLog})
		})
	}
	for _, route := range httpWalkSchemas(site) {
		delete(untried, route)
	}
	for route := range untried {
		t.Errorf("%s has no case here: give it a rule, and a case that shows who may use it", route)
	}
}

func (c httpCase) try(site *httpSite) {
	t := site.t
	attempt := func(user string, want int) (reply httpReply, audit string) {
		t.Helper()
		audit = site.audited(func() { reply = site.send(user, c.route, c.request) })
		if reply.status != want {
			t.Errorf("as %q: status %d, want %d: %s", user, reply.status, want, reply.body)
		}
		return reply, audit
	}
	if c.page {
		c.route = strings.TrimSuffix(c.route, "{file...}")
		reply, audit := attempt("", http.StatusOK)
		httpExpect(t, reply.body+audit, "<title>Quire</title>", "!acme", "!login failed")
		return
	}
	if c.public {
		harness.Eventually(t, "the node to have caught up", func() bool { return site.send("", c.route, c.request).status != http.StatusServiceUnavailable })
		if reply, _ := attempt("", http.StatusOK); reply.body != "ok\n" {
			t.Errorf("a stranger is told %q", reply.body)
		}
		return
	}
	reply, audit := site.refusal("", c.route, c.request, http.StatusUnauthorized)
	httpExpect(t, strings.Join(reply.header.Values("WWW-Authenticate"), "\n"), "Basic realm", "Bearer realm")
	httpExpect(t, audit, `"login failed"`)

	if c.anyLogin {
		attempt(c.allowed, http.StatusOK)
		return
	}

	// No permission, and then another tenant's admin and its member with every ACL.
	for _, user := range []string{"nobody", "acme/prod/nobody", c.tooLow, "beta/prod/boss", "beta/prod/trusted"} {
		if slices.Contains(c.filters, user) {
			reply, _ := attempt(user, http.StatusOK)
			httpExpect(t, reply.body, "!acme")
			continue
		}
		_, audit := site.refusal(user, c.route, c.request, http.StatusForbidden)
		who := auth.ParseLogin(user)
		httpExpect(t, audit, `"denied"`, `"user":"`+who.Name+`"`, `"namespace":"`+who.Namespace+`"`, `!"changed"`, "!secret")
	}

	reply, audit = attempt(c.allowed, cmp.Or(c.refused, http.StatusOK))
	if len(c.filters) > 0 {
		httpExpect(t, reply.body, "acme")
	}
	if c.audit != "" {
		httpExpect(t, audit, `"changed"`, `"action":"`+c.audit+`"`, `"via":"http"`, "!secret", "!unconfirmed")
	} else if audit != "" {
		t.Errorf("nothing has changed, yet the audit log has %s", audit)
	}
}
