package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// fixture is a server on loopback, whose default namespace has the superuser root and the member ann.
type fixture struct {
	*Server
	t    *testing.T
	addr string
	view func() *raftmeta.View
}

const password = "secret"

func newFixture(t *testing.T, enforcing bool, connections int) *fixture {
	credentials, err := login.Credentials(password)
	if err != nil {
		t.Fatal(err)
	}
	var result raftmeta.Result
	meta := raftmeta.NewMachine()
	for _, command := range []*metapb.Command{
		{Kind: &metapb.Command_InitCluster{InitCluster: &metapb.InitCluster{Id: metapb.TopicID{1}.String()}}},
		{Kind: &metapb.Command_ChangeNamespace{ChangeNamespace: &metapb.ChangeNamespace{Namespace: raftmeta.DefaultNamespace, Token: 1, PutUsers: []*metapb.User{
			{Name: "root", Role: metapb.User_SUPERUSER, Credentials: credentials}, {Name: "ann", Credentials: credentials},
		}}}},
	} {
		if result, err = meta.Apply(command); err != nil {
			t.Fatal(err)
		}
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, addr: socket.Addr().String(), view: func() *raftmeta.View { return result.View }}
	f.Server = NewServer(Config{
		Guard: auth.NewGuard(enforcing, f.view, auth.NewAudit(nil)), Logins: login.New(f.view, nil), Connections: connections, Log: zap.NewNop(),
		Hosts: []string{"console.example"}, Home: "ui/",
	})
	f.Handle("/open", Public(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	f.Handle("/closed", ByHandler(), http.HandlerFunc(drain))
	served := make(chan error, 1)
	go func() { served <- f.Serve(socket) }()
	t.Cleanup(func() {
		if err := errors.Join(f.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	return f
}

func drain(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	}
}

// post returns the status, or 0 without an answer. An empty user does not log in.
func (f *fixture) post(path, user string, edits ...func(*http.Request)) int {
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, "http://"+f.addr+path, nil)
	if err != nil {
		panic(err)
	}
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	for _, edit := range edits {
		edit(request)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

func (f *fixture) want(status int, path, user string, edits ...func(*http.Request)) {
	f.t.Helper()
	if got := f.post(path, user, edits...); got != status {
		f.t.Errorf("%s as %q: status %d, want %d", path, user, got, status)
	}
}

func TestARouteNeedsARule(t *testing.T) {
	f := newFixture(t, true, MaxConnections)
	defer func() {
		if recover() == nil || slices.Contains(f.Routes(), "/new") {
			t.Error("a route was added without a rule")
		}
	}()
	f.Handle("/new", Rule{}, http.NotFoundHandler())
}

func TestOnlyPublicRoutesAnswerWhileTheNodeStarts(t *testing.T) {
	for _, enforcing := range []bool{true, false} {
		f := newFixture(t, enforcing, MaxConnections)
		f.want(http.StatusOK, "/open", "")
		f.want(http.StatusServiceUnavailable, "/closed", "root")
		f.want(http.StatusServiceUnavailable, "/later", "root")
		f.Admit(f.view)
		f.want(http.StatusOK, "/closed", "root")
		f.want(http.StatusNotFound, "/later", "root")
	}
}

func TestATrailingSlashIsIgnoredAndWhatHasNoRouteIsRefusedInJSON(t *testing.T) {
	f := newFixture(t, true, MaxConnections)
	f.Admit(f.view)
	f.want(http.StatusOK, "/closed/", "ann")
	f.want(http.StatusUnauthorized, "/closed/", "")
	f.Handle("GET /echo/{name}", Public(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.PathValue("name")) }))
	for route, want := range map[string]string{
		"GET /echo/a/":    "200 a",
		"GET /echo/a%2F":  "200 a/",
		"GET /echo/a%2F/": "200 a/",
		"GET /echo/":      `404 {"code":"unimplemented","error_code":404,"message":"HTTP 404 Not Found"}`,
		"PUT /echo/a/":    `405 {"error_code":405,"message":"HTTP 405 Method Not Allowed"}`,
	} {
		method, path, _ := strings.Cut(route, " ")
		reply := httptest.NewRecorder()
		f.route(reply, httptest.NewRequestWithContext(t.Context(), method, path, nil))
		got := fmt.Sprint(reply.Code, " ", strings.TrimSpace(reply.Body.String()))
		if got != want || reply.Code != http.StatusOK && reply.Header().Get("Content-Type") != "application/json" {
			t.Errorf("%s: got %s with %v, want %s", route, got, reply.Header(), want)
		}
	}
}

func TestWithoutAuthALoginIsOptionalButMustBeRight(t *testing.T) {
	f := newFixture(t, false, MaxConnections)
	f.Admit(f.view)
	f.want(http.StatusOK, "/closed", "")
	f.want(http.StatusOK, "/closed", "ann")
	f.want(http.StatusUnauthorized, "/closed", "acme/prod/ann")
}

func TestOnlyToolsAndTheNodesOwnPagesGetThrough(t *testing.T) {
	open, locked := newFixture(t, false, MaxConnections), newFixture(t, true, MaxConnections)
	open.Admit(open.view)
	locked.Admit(locked.view)
	const ok, forbidden = http.StatusOK, http.StatusForbidden
	for _, c := range []struct {
		name, host, origin, site string
		open, locked             int
	}{
		{"a tool", "quire.example:8081", "", "", ok, ok},
		{"its own page", "127.0.0.1:8081", "http://127.0.0.1:8081", "same-origin", ok, ok},
		{"its own page by IPv6", "[::1]:8081", "http://[::1]:8081", "same-origin", ok, ok},
		{"its own page as localhost", "localhost:8081", "http://localhost:8081", "", ok, ok},
		{"another site", "127.0.0.1:8081", "https://other.example", "cross-site", forbidden, forbidden},
		{"another site in an old browser", "127.0.0.1:8081", "https://other.example", "", forbidden, forbidden},
		{"another port", "localhost:8081", "http://localhost:3000", "same-site", forbidden, forbidden},
		{"a name that leads here", "other.example:8081", "http://other.example:8081", "same-origin", forbidden, ok},
	} {
		fromBrowser := func(r *http.Request) {
			r.Host = c.host
			r.Header.Set("Origin", c.origin)
			r.Header.Set("Sec-Fetch-Site", c.site)
		}
		if open, locked := open.post("/closed", "", fromBrowser), locked.post("/closed", "root", fromBrowser); open != c.open || locked != c.locked {
			t.Errorf("%s: status %d, and with a cached password %d; want %d and %d", c.name, open, locked, c.open, c.locked)
		}
	}
}

func TestHeadersAndBodiesAreBounded(t *testing.T) {
	f := newFixture(t, true, MaxConnections)
	f.Admit(f.view)
	body := func(size int) func(*http.Request) {
		return func(r *http.Request) { r.Body = io.NopCloser(bytes.NewReader(make([]byte, size))) }
	}
	f.want(http.StatusOK, "/closed", "ann", body(MaxBodyBytes))
	f.want(http.StatusRequestEntityTooLarge, "/closed", "ann", body(MaxBodyBytes+1))
	f.Handle("/roomy", ByHandler().WithBody(2*MaxBodyBytes), http.HandlerFunc(drain))
	f.want(http.StatusOK, "/roomy", "ann", body(2*MaxBodyBytes))
	f.want(http.StatusRequestEntityTooLarge, "/roomy", "ann", body(2*MaxBodyBytes+1))
	f.want(http.StatusUnauthorized, "/roomy", "")
	f.want(http.StatusRequestHeaderFieldsTooLarge, "/open", "", func(r *http.Request) { r.Header.Set("Filler", strings.Repeat("x", 2*maxHeaderBytes)) })
}

// block starts a request for each user. They stay under way until finish, which returns their statuses without repeats.
func (f *fixture) block(users ...string) (finish func() []int) {
	entered, release := make(chan struct{}), make(chan struct{})
	f.Handle("/slow", ByHandler(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		entered <- struct{}{}
		<-release
	}))
	statuses := make([]int, len(users))
	var asking sync.WaitGroup
	for i, user := range users {
		asking.Go(func() { statuses[i] = f.post("/slow", user) })
		<-entered
	}
	return func() []int {
		close(release)
		asking.Wait()
		return slices.Compact(statuses)
	}
}

func TestStalledStrangersMakeWayButUsersKeepTheirSeats(t *testing.T) {
	const seats, strangers = 8, 40
	f := newFixture(t, true, seats)
	f.Admit(f.view)
	finish := f.block("ann")
	var stalled []net.Conn
	for range strangers {
		conn, err := net.Dial("tcp", f.addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		stalled = append(stalled, conn)
	}
	f.want(http.StatusOK, "/open", "")
	// They have been closed by now, and not only when their time is up.
	deadline := time.Now().Add(headerTimeout / 2)
	for i, conn := range stalled[:strangers-seats] {
		_ = conn.SetReadDeadline(deadline)
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("stranger %d: %v, want it closed", i, err)
		}
	}
	if got := finish(); !slices.Equal(got, []int{http.StatusOK}) {
		t.Errorf("the request that was under way got %v", got)
	}
}

func TestATenantCannotTakeEverySeat(t *testing.T) {
	for seats, most := range map[int]int{MaxConnections: maxRequestsOfTenant, 8: 4} {
		t.Run(fmt.Sprint(seats), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, true, seats)
			f.Admit(f.view)
			finish := f.block(slices.Repeat([]string{"ann"}, most)...)
			f.want(http.StatusTooManyRequests, "/closed", "ann")
			f.want(http.StatusOK, "/closed", "root")
			if got := finish(); !slices.Equal(got, []int{http.StatusOK}) {
				t.Errorf("the requests that were under way got %v", got)
			}
			f.want(http.StatusOK, "/closed", "ann")
		})
	}
}

func TestARequestWaitsAWhileForItsTenantsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSeats(MaxConnections)
		hold := func(tenant string, wanted bool, after time.Duration) func() {
			t.Helper()
			began := time.Now()
			release, ok := s.hold(s.enter(t.Context(), &remoteConn{from: net.IPv4(127, 0, 0, 1)}), claim{tenant: tenant})
			if waited := time.Since(began); ok != wanted || waited != after {
				t.Fatalf("held: %t after %s, want %t after %s", ok, waited, wanted, after)
			}
			return release
		}
		var release func()
		for range maxRequestsOfTenant {
			release = hold("acme", true, 0)
		}
		time.AfterFunc(holdPatience/4, hold("beta", true, 0))
		time.AfterFunc(holdPatience/2, release)
		hold("acme", true, holdPatience/2)
		hold("acme", false, holdPatience)
	})
}

func TestRequestsThatQueueLeaveTheirTenantRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSeats(MaxConnections)
		hold := func(queues, wanted bool) func() {
			t.Helper()
			release, ok := s.hold(s.enter(t.Context(), &remoteConn{from: net.IPv4(127, 0, 0, 1)}), claim{tenant: "acme", queues: queues})
			if ok != wanted {
				t.Fatalf("held: %t, want %t", ok, wanted)
			}
			return release
		}
		var release func()
		for range maxQueuingOfTenant {
			release = hold(true, true)
		}
		hold(true, false)
		for range maxRequestsOfTenant - maxQueuingOfTenant {
			hold(false, true)
		}
		hold(false, false)
		release()
		hold(true, true)
	})
}

// remoteConn is a connection from an address, which notes that it was closed.
type remoteConn struct {
	net.Conn
	from   net.IP
	closed bool
}

func (c *remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: c.from} }

func (c *remoteConn) Close() error {
	c.closed = true
	return nil
}

func TestAFloodPushesOutOnlyItsOwnAddress(t *testing.T) {
	s, bystander := newSeats(4), &remoteConn{from: net.IPv4(127, 0, 0, 2)}
	s.enter(t.Context(), bystander)
	first := s.enter(t.Context(), &remoteConn{from: net.IPv4(127, 0, 0, 3)})
	for range 100 {
		s.enter(t.Context(), &remoteConn{from: net.IPv4(127, 0, 0, 3)})
	}
	if bystander.closed || len(s.taken) != 4 {
		t.Errorf("the bystander is closed: %t; %d seats are taken", bystander.closed, len(s.taken))
	}
	if first.Err() == nil {
		t.Error("a request may go on waiting after its connection has lost its seat")
	}
}
