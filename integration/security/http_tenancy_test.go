package security

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

func TestAdminAPIKeepsRolesAndTenantsApart(t *testing.T) {
	t.Parallel()
	shared := newHTTPSite(t)
	for _, c := range []struct {
		name string
		run  func(*httpSite)
	}{
		{"roles", httpRolesOnlyGoDown}, {"errors", httpDenialsRevealNothing}, {"subscriptions", httpSubscriptionsFollowACLs},
		{"aliases", httpAliasesHideTheirOwner}, {"bad requests", httpBadRequestsChangeNothing},
		{"schemas", httpSchemasFollowACLs}, {"registries", httpRegistriesAreApart},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(&httpSite{Node: shared.Node, t: t, auditLog: shared.auditLog}) })
	}
}

func httpRolesOnlyGoDown(s *httpSite) {
	const boss, trusted = "acme/prod/boss", "acme/prod/trusted"
	s.want(http.StatusForbidden, trusted, "CreateUser", `{"name": "x", "role": "TENANT_ADMIN"}`)
	s.want(http.StatusForbidden, trusted, "UpdateUser", `{"name": "trusted", "role": "TENANT_ADMIN"}`)
	s.want(http.StatusForbidden, trusted, "UpdateUser", `{"name": "boss", "password": "mine"}`)
	s.want(http.StatusForbidden, trusted, "UpdateUser", `{"name": "boss", "role": "MEMBER"}`)
	s.want(http.StatusForbidden, trusted, "DeleteUser", `{"name": "boss"}`)
	s.want(http.StatusForbidden, boss, "UpdateUser", `{"name": "boss", "role": "SUPERUSER"}`)
	s.want(http.StatusForbidden, "trusted", "UpdateUser", `{"name": "admin", "password": "mine"}`)
	s.want(http.StatusForbidden, "trusted", "ListUsers", `{"namespace": "acme/prod"}`)
	httpExpect(s.t, s.want(http.StatusBadRequest, harness.Superuser, "UpdateUser", `{"namespace": "acme/prod", "name": "boss", "role": "SUPERUSER"}`), "public/default")

	// A role counts from the next request, and so does its loss.
	s.must(boss, "UpdateUser", `{"namespace": "acme/test", "name": "nobody", "role": "TENANT_ADMIN"}`)
	httpExpect(s.t, s.must("acme/test/nobody", "ListNamespaces", `{}`), "acme/prod", "acme/test", "!beta", "!public")
	s.must(boss, "UpdateUser", `{"namespace": "acme/test", "name": "nobody", "role": "MEMBER"}`)
	s.want(http.StatusForbidden, "acme/test/nobody", "ListNamespaces", `{}`)
	s.must(boss, "UpdateUser", `{"namespace": "acme/test", "name": "nobody", "password": ""}`)
	s.want(http.StatusUnauthorized, "acme/test/nobody", "ListNamespaces", `{}`)

	httpExpect(s.t, s.want(http.StatusBadRequest, harness.Superuser, "DeleteUser", `{"name": "admin"}`), "last superuser")
	httpExpect(s.t, s.want(http.StatusBadRequest, harness.Superuser, "UpdateUser", `{"name": "admin", "role": "TENANT_ADMIN"}`), "last superuser")
	s.addUser("", "deputy", "SUPERUSER")
	s.must("deputy", "DeleteUser", `{"name": "deputy"}`)
	s.want(http.StatusUnauthorized, "deputy", "Status", `{}`)
}

func httpDenialsRevealNothing(s *httpSite) {
	const boss = "beta/prod/boss"
	s.createTopics(boss, "lent")
	for _, c := range []struct {
		status          int
		method, request string
	}{
		{http.StatusForbidden, "DescribeNamespace", `{"namespace": "NAME/prod"}`},
		{http.StatusForbidden, "ListNamespaces", `{"tenant": "NAME"}`},
		{http.StatusForbidden, "DeleteUser", `{"namespace": "NAME/prod", "name": "boss"}`},
		{http.StatusForbidden, "ListSubscriptions", `{"namespace": "NAME/prod"}`},
		{http.StatusForbidden, "ShareTopic", `{"topic": "lent", "with": "NAME/prod"}`},
		{http.StatusNotFound, "UnshareTopic", `{"topic": "lent", "from": "NAME/prod"}`},
	} {
		ask := func(tenant string) string {
			return strings.ReplaceAll(s.want(c.status, boss, c.method, strings.ReplaceAll(c.request, "NAME", tenant)), tenant, "NAME")
		}
		if present, absent := ask("acme"), ask("none"); present != absent {
			s.t.Errorf("%s tells tenants that exist from those that do not:\n%s\n%s", c.method, present, absent)
		}
	}
	s.want(http.StatusNotFound, harness.Superuser, "ListSubscriptions", fmt.Sprintf(`{"namespace": %q}`, raftmeta.SystemNamespace))
}

func httpSubscribe(group, topic string) string {
	return fmt.Sprintf(`{"subscription": {"name": %q, "topic": %q}, "position": {"earliest": true}}`, group, topic)
}

func httpSubscriptionsFollowACLs(s *httpSite) {
	const boss, reader = "acme/prod/boss", "acme/prod/reader"
	s.addUser("acme/prod", "reader", "MEMBER")
	s.createTopics(boss, "orders", "salaries")
	s.must(boss, "CreateSubscription", httpSubscribe("billing", "orders"))
	s.must(boss, "CreateSubscription", httpSubscribe("billing", "salaries"))
	s.must(boss, "CreateSubscription", httpSubscribe("payroll", "orders"))
	s.want(http.StatusNotFound, "beta/prod/boss", "DescribeSubscription", `{"name": "billing"}`)
	s.want(http.StatusNotFound, "beta/prod/boss", "CreateSubscription", httpSubscribe("billing", "orders"))
	httpExpect(s.t, s.must(harness.Superuser, "ListSubscriptions", `{}`), "!billing")

	s.allow("acme/prod", "reader", "DESCRIBE GROUP billing", "DESCRIBE TOPIC orders")
	httpExpect(s.t, s.must(reader, "ListSubscriptions", `{}`), "billing", "orders", "!payroll", "!salaries")
	httpExpect(s.t, s.must(reader, "DescribeSubscription", `{"name": "billing"}`), "orders", "!salaries")
	s.want(http.StatusForbidden, reader, "ListSubscriptions", `{"topic": "salaries"}`)
	s.want(http.StatusForbidden, reader, "DescribeSubscription", `{"name": "billing", "topic": "salaries"}`)
	s.want(http.StatusForbidden, reader, "DescribeSubscription", `{"name": "absent"}`)
	s.want(http.StatusForbidden, reader, "SeekSubscription", httpSubscribe("billing", ""))

	s.allow("acme/prod", "reader", "READ GROUP billing", "READ GROUP fresh")
	httpExpect(s.t, s.want(http.StatusForbidden, reader, "SeekSubscription", httpSubscribe("billing", "")), "orders", "!salaries")
	s.want(http.StatusForbidden, reader, "CreateSubscription", httpSubscribe("fresh", "orders"))
	s.allow("acme/prod", "reader", "READ TOPIC orders")
	httpExpect(s.t, s.must(reader, "SeekSubscription", httpSubscribe("billing", "")), "orders", "!salaries")
	s.want(http.StatusForbidden, reader, "CreateSubscription", `{"type": "shared", `+httpSubscribe("fresh", "orders")[1:])
	s.must(reader, "CreateSubscription", httpSubscribe("fresh", "orders"))
	s.want(http.StatusForbidden, reader, "SetSubscriptionType", `{"name": "billing", "type": "exclusive"}`)
	s.want(http.StatusForbidden, reader, "DeleteSubscription", `{"name": "billing"}`)

	s.allow("acme/prod", "reader", "DELETE GROUP billing")
	s.must(boss, "SetSubscriptionType", `{"name": "billing", "type": "exclusive"}`)
	s.want(http.StatusForbidden, reader, "DeleteSubscription", `{"name": "billing", "topic": "salaries"}`)
	s.must(reader, "DeleteSubscription", `{"name": "billing"}`)
	httpExpect(s.t, s.must(boss, "CreateSubscription", httpSubscribe("billing", "orders")), "exclusive")
}

func httpAliasesHideTheirOwner(s *httpSite) {
	const owner, guest = "acme/test/boss", "beta/prod/boss"
	s.createTopics(owner, "private")
	s.createTopics(guest, "own.topic")
	share := func(alias string) string {
		return fmt.Sprintf(`{"namespace": "acme/test", "topic": "private", "with": "beta/prod", "alias": %q}`, alias)
	}
	for alias, status := range map[string]int{
		"a b": http.StatusBadRequest, "..": http.StatusBadRequest, "__consumer_offsets": http.StatusBadRequest, strings.Repeat("x", 250): http.StatusBadRequest,
		"own.topic": http.StatusConflict, "own_topic": http.StatusConflict,
	} {
		s.want(status, harness.Superuser, "ShareTopic", share(alias))
	}
	s.must(harness.Superuser, "ShareTopic", share("borrowed"))
	s.want(http.StatusConflict, harness.Superuser, "ShareTopic", share("again"))

	httpExpect(s.t, s.must(owner, "DescribeNamespace", `{}`), "private", "beta/prod", "borrowed")
	httpExpect(s.t, s.must(guest, "DescribeNamespace", `{}`), "borrowed", "!private", "!acme")
	httpExpect(s.t, s.must(guest, "CreateSubscription", httpSubscribe("guests", "borrowed")), "borrowed", "!private")
	httpExpect(s.t, s.must(guest, "ListSubscriptions", `{"topic": "borrowed"}`), "guests", "!private")
	httpExpect(s.t, s.must(guest, "SeekSubscription", httpSubscribe("guests", "")), "borrowed", "!private")
	httpExpect(s.t, s.must(owner, "ListSubscriptions", `{}`), "!guests")
	s.want(http.StatusBadRequest, harness.Superuser, "ShareTopic", `{"namespace": "beta/prod", "topic": "borrowed", "with": "acme/prod"}`)
	s.want(http.StatusBadRequest, harness.Superuser, "MovePartition", `{"partition": {"namespace": "beta/prod", "topic": "borrowed"}, "to": 1}`)
	s.want(http.StatusForbidden, guest, "OffloadTopic", `{"topic": "borrowed"}`)
	httpExpect(s.t, s.want(http.StatusBadRequest, harness.Superuser, "OffloadTopic", `{"namespace": "beta/prod", "topic": "borrowed"}`), "alias")
	status := s.must(harness.Superuser, "Status", `{}`)
	httpExpect(s.t, status, "acme/test", "private", "!borrowed")

	httpExpect(s.t, s.must(guest, "UnshareTopic", `{"topic": "borrowed"}`), "!private", "!acme")
	httpExpect(s.t, s.must(guest, "ListSubscriptions", `{}`), "!borrowed", "!private")
}

func httpBadRequestsChangeNothing(s *httpSite) {
	const boss = "acme/prod/boss"
	acl := &metapb.Acl{Principal: "User:x", Host: "*", Operation: auth.Read, ResourceType: metapb.Acl_TOPIC, Resource: "t"}
	acl.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	fromNewerClient, err := proto.Marshal(&adminpb.AclList{Acls: []*metapb.Acl{acl}})
	if err != nil {
		s.t.Fatal(err)
	}
	audit := s.audited(func() {
		reply := httpDo(s.t, nil, http.MethodPost, "http://"+s.HTTPAddr()+httpAPI+"AddAcls", string(fromNewerClient), func(r *http.Request) {
			r.SetBasicAuth(boss, httpPassword)
			r.Header.Set("Content-Type", "application/proto")
		})
		httpExpect(s.t, reply.body, "invalid_argument", "does not know")
		for _, c := range [][2]string{
			{"DeleteUser", `{"namespce": "acme/test", "name": "nobody"}`},
			{"CreateUser", `{"name": "*"}`}, {"CreateUser", `{"name": "x", "role": -1}`}, {"CreateUser", `{"name": "x", "password": "\u0000"}`},
			{"AddAcls", `{}`}, {"AddAcls", `{"acls": [{}]}`}, {"DeleteAcls", `{"acls": [{}` + strings.Repeat(",{}", 200) + `]}`},
			{"AddAcls", `{"acls": [{"principal": "User:x", "host": "example.com", "operation": "READ", "resource_type": "TOPIC", "resource": "t"}]}`},
			{"ListAcls", `{"pattern": 9}`}, {"CreateSubscription", `{}`}, {"ShareTopic", `{}`},
			{"CreateTenant", `{}`}, {"CreateTenant", `{"name": "Big Co"}`}, {"UpdateTenant", `{"name": "acme", "fetch_bytes_per_second": -1}`},
			{"DeleteTenant", `{"name": "acme"}`}, {"DeleteTenant", `{"name": "public"}`},
			{"CreateNamespace", `{"name": "acme"}`}, {"CreateNamespace", `{"name": "acme/a/b"}`}, {"DeleteNamespace", `{}`},
			{"UpdateNamespace", `{"policy": {"max_partitions": -1}}`}, {"UpdateNamespace", `{"policy": {"set_topic_defaults": {"retention.ms": "soon"}}}`},
			{"AddIdentityRule", `{}`}, {"AddIdentityRule", `{"rule": {"source": "TOKEN", "pattern": "("}}`},
			{"AddIdentityRule", `{"rule": {"source": "TOKEN", "pattern": "x"}, "position": 5}`},
		} {
			s.want(http.StatusBadRequest, harness.Superuser, c[0], c[1])
		}
		// Every method takes a request with nothing in it.
		methods := adminpb.File_internal_admin_adminpb_admin_proto.Services().ByName("AdminService").Methods()
		for i := range methods.Len() {
			if name := string(methods.Get(i).Name()); name != "UpdateNamespace" {
				if reply := s.send(harness.Superuser, "POST "+httpAPI+name, `{}`); reply.status >= http.StatusInternalServerError {
					s.t.Errorf("%s: status %d: %s", name, reply.status, reply.body)
				}
			}
		}
	})
	httpExpect(s.t, audit, `!"changed"`)
}
