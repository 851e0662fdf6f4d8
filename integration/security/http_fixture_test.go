package security

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/node"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	httpPassword = "a user's password"
	httpAPI      = "/api/quire.admin.v1.AdminService/"
)

// httpSite is a node with --auth and two tenants. Each of acme/prod, acme/test and beta/prod has an admin
// "boss", a member "nobody" without ACLs, and a member "trusted" with all. The default namespace has the two members.
type httpSite struct {
	*node.Node
	t        *testing.T
	auditLog string
}

func newHTTPSite(t *testing.T) *httpSite {
	t.Helper()
	free := config.Address{Host: "127.0.0.1"}
	s := &httpSite{t: t, auditLog: filepath.Join(t.TempDir(), "audit")}
	cfg := config.Config{
		DataDir: t.TempDir(), KafkaListen: []config.Listener{{Address: free}}, HTTPListen: free, ClusterListen: free,
		Set: []config.Setting{{Key: "offsets.topic.num.partitions", Value: "1"}}, OffloadURL: "file://" + t.TempDir(),
		Security: config.Security{
			Auth: true, Superuser: harness.Superuser, SuperuserPasswordFile: harness.TempFile(t, httpPassword), AuditLog: s.auditLog,
		},
	}
	var err error
	if s.Node, err = node.Start(t.Context(), cfg, node.Options{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(s.Err(), s.Stop()); err != nil {
			t.Error(err)
		}
	})
	s.must(harness.Superuser, "CreateTenant", `{"name": "acme"}`)
	s.must(harness.Superuser, "CreateTenant", `{"name": "beta"}`)
	for _, namespace := range []string{"acme/prod", "acme/test", "beta/prod", raftmeta.DefaultNamespace} {
		if namespace != raftmeta.DefaultNamespace {
			s.must(harness.Superuser, "CreateNamespace", fmt.Sprintf(`{"name": %q}`, namespace))
			s.addUser(namespace, "boss", "TENANT_ADMIN")
		}
		s.addUser(namespace, "nobody", "MEMBER")
		s.addUser(namespace, "trusted", "MEMBER")
		s.allow(namespace, "trusted", "ALL TOPIC *", "ALL GROUP *", "ALL CLUSTER kafka-cluster")
	}
	return s
}

func (s *httpSite) addUser(namespace, name, role string) {
	s.t.Helper()
	s.must(harness.Superuser, "CreateUser", fmt.Sprintf(`{"namespace": %q, "name": %q, "role": %q, "password": %q}`, namespace, name, role, httpPassword))
}

// allow takes grants such as "READ TOPIC orders".
func (s *httpSite) allow(namespace, user string, grants ...string) {
	s.t.Helper()
	var acls []string
	for _, grant := range grants {
		part := strings.Fields(grant)
		acls = append(acls, fmt.Sprintf(`{"principal": "User:%s", "host": "*", "operation": %q, "resource_type": %q, "resource": %q}`, user, part[0], part[1], part[2]))
	}
	s.must(harness.Superuser, "AddAcls", fmt.Sprintf(`{"namespace": %q, "acls": [%s]}`, namespace, strings.Join(acls, ",")))
}

func (s *httpSite) createTopics(user string, names ...string) {
	s.t.Helper()
	created, err := kadm.NewClient(harness.ClientAs(s.t, s.KafkaAddr(), user, httpPassword)).CreateTopics(s.t.Context(), 1, 1, nil, names...)
	if err := cmp.Or(err, created.Error()); err != nil {
		s.t.Fatal(err)
	}
}

type httpReply struct {
	status int
	header http.Header
	body   string
}

func httpDo(t *testing.T, secure *tls.Config, method, url, body string, edit func(*http.Request)) httpReply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	edit(request)
	response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: secure}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return httpReply{response.StatusCode, response.Header, string(text)}
}

// send takes a route's pattern. An empty user does not log in.
func (s *httpSite) send(user, route, body string) httpReply {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	return httpDo(s.t, nil, method, "http://"+s.HTTPAddr()+path, body, func(r *http.Request) {
		if user != "" {
			r.SetBasicAuth(user, httpPassword)
		}
	})
}

// want makes a call, checks the status, and returns the body.
func (s *httpSite) want(status int, user, method, request string) string {
	s.t.Helper()
	reply := s.send(user, "POST "+httpAPI+method, request)
	if reply.status != status {
		s.t.Fatalf("%s %s as %s: status %d, want %d: %s", method, request, user, reply.status, status, reply.body)
	}
	return reply.body
}

func (s *httpSite) must(user, method, request string) string {
	s.t.Helper()
	return s.want(http.StatusOK, user, method, request)
}

// audited returns the lines that the audit log gains while do runs.
func (s *httpSite) audited(do func()) string {
	s.t.Helper()
	read := func() string {
		text, err := os.ReadFile(s.auditLog)
		if err != nil {
			s.t.Fatal(err)
		}
		return string(text)
	}
	before := read()
	do()
	return read()[len(before):]
}

// refusal sends a request until the audit log, which takes only so many refusals a second, has room for it.
func (s *httpSite) refusal(user, route, request string, status int) (reply httpReply, audit string) {
	s.t.Helper()
	harness.Eventually(s.t, "the refusal to be audited", func() bool {
		audit = s.audited(func() { reply = s.send(user, route, request) })
		return reply.status != status || strings.Contains(audit, `"denied"`) || strings.Contains(audit, `"login failed"`)
	})
	if reply.status != status {
		s.t.Errorf("as %q: status %d, want %d: %s", user, reply.status, status, reply.body)
	}
	return reply, audit
}

// httpExpect checks that a text has the phrases, and lacks those that start with "!".
func httpExpect(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if bare, unwanted := strings.CutPrefix(phrase, "!"); strings.Contains(text, bare) == unwanted {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}
