package stored_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/quiremq/quire/integration/internal/harness"
)

const adminAPI = "POST /api/quire.admin.v1.AdminService/"

type connKey struct {
	login string
	node  int
}

func (s *site) password(login string) string {
	return s.Users[slices.IndexFunc(s.Users, func(u *user) bool { return u.Login == login })].Password
}

func (s *site) credentials(login string) scram.Auth {
	return scram.Auth{User: login, Pass: s.password(login)}
}

// conn logs in by SHA-512. The other clients, and HTTP, use the credential for SHA-256.
func (s *site) conn(login string, node int) *harness.Conn {
	key := connKey{login, node}
	if s.conns[key] == nil {
		s.conns[key] = harness.Dial(s.t, s.nodes[node].Addr()).LogInBy(s.credentials(login).AsSha512Mechanism())
	}
	return s.conns[key]
}

// client never dials a broker's address from an earlier run, which a node may name until it has heard the new one.
func (s *site) client(login string, options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, node := range s.nodes {
		seeds = append(seeds, node.Addr())
	}
	return harness.ClientAs(s.t, seeds[0], login, s.password(login), append(options,
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.RequestRetries(1000),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			if !slices.Contains(seeds, address) {
				return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New(address + " is no node's address any more")}
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}))...)
}

func (s *site) tryNextNode() { s.next = (s.next + 1) % len(s.nodes) }

// ask goes from node to node until it has a reply that a client would take as final.
func (s *site) ask(login string, req kmsg.Request) (resp kmsg.Response) {
	s.t.Helper()
	s.await("a final reply to "+kmsg.NameForKey(req.Key()), func() error {
		resp = harness.Do[kmsg.Response](s.conn(login, s.next), req)
		err := errorIn(reflect.ValueOf(resp))
		if kerr.IsRetriable(err) && !errors.Is(err, kerr.UnstableOffsetCommit) || errors.Is(err, kerr.ConcurrentTransactions) {
			s.tryNextNode()
			return err
		}
		return nil
	})
	return resp
}

// do is ask for a request that must succeed.
func (s *site) do(login string, req kmsg.Request) kmsg.Response {
	s.t.Helper()
	resp := s.ask(login, req)
	if err := errorIn(reflect.ValueOf(resp)); err != nil {
		s.t.Fatalf("%s %.500s: %v in %.500s", kmsg.NameForKey(req.Key()), asJSON(s.t, req), err, asJSON(s.t, resp))
	}
	return resp
}

// errorIn returns the first error code of a reply, at any depth.
func errorIn(v reflect.Value) (err error) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct:
		if code := v.FieldByName("ErrorCode"); code.IsValid() {
			err = kerr.ErrorForCode(int16(code.Int()))
		}
		for i := 0; err == nil && i < v.NumField(); i++ {
			err = errorIn(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := 0; err == nil && i < v.Len(); i++ {
			err = errorIn(v.Index(i))
		}
	}
	return err
}

// call takes a route as "METHOD /path".
func (s *site) call(login, route string, body []byte) (status int, reply []byte) {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(s.patiently(), method, "http://"+s.nodes[0].HTTPAddr()+path, bytes.NewReader(body))
	must(s.t, err)
	req.Close = true // The next run of the node has the same port.
	req.Header.Set("Content-Type", "application/json")
	req.SetBasicAuth(login, s.password(login))
	resp, err := http.DefaultClient.Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	reply, err = io.ReadAll(resp.Body)
	must(s.t, err)
	return resp.StatusCode, reply
}

// send is call for a change that must succeed.
func (s *site) send(login, route, body string, args ...any) {
	s.t.Helper()
	body = fmt.Sprintf(body, args...)
	if status, reply := s.call(login, route, []byte(body)); status != http.StatusOK {
		s.t.Fatalf("%s %s: %d %s", route, body, status, reply)
	}
}

func (s *site) topic(login, name string) kmsg.MetadataResponseTopic {
	s.t.Helper()
	return s.do(login, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}).(*kmsg.MetadataResponse).Topics[0]
}
