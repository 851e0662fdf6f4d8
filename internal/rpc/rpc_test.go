package rpc

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/quiremq/quire/internal/vectored"
)

const secret = "a secret that is long enough"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// newPort returns a port whose Raft recipient "one" echoes, and what it logs.
func newPort(t *testing.T, secret, cluster string) (*Port, *observer.ObservedLogs) {
	return listen(t, Config{Secret: []byte(secret)}, cluster)
}

func listen(t *testing.T, config Config, cluster string) (*Port, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	config.Listen, config.Log = "127.0.0.1:0", zap.New(core)
	p, err := Listen(config)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	p.SetCluster(cluster)
	go echo(p.Accept(Raft, "one"))
	return p, logs
}

func echo(l net.Listener) {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		go io.Copy(c, c) //nolint:errcheck // It ends with the port.
	}
}

func newDialer(t *testing.T, secret, cluster string) *Dialer {
	pinned, err := pinnedTLS([]byte(secret))
	must(t, err)
	d := dialerWith(credentials{pinned: pinned})
	t.Cleanup(d.Close)
	d.SetCluster(cluster)
	return d
}

// rawConn connects to a port of the test without a handshake.
func rawConn(t *testing.T, p *Port) net.Conn {
	c, err := net.Dial("tcp", p.Addr().String())
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// fakePort serves one connection as the test says.
func fakePort(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		if c, err := l.Accept(); err == nil {
			defer c.Close()
			serve(c)
		}
	}()
	return l.Addr().String()
}

func TestWhoIsAdmitted(t *testing.T) {
	for name, test := range map[string]struct {
		portSecret, dialerSecret   string
		portCluster, dialerCluster string
		channel                    Channel
		recipient                  string
		want                       error
		portSays                   string
	}{
		"the same secret":          {secret, secret, "a", "a", Raft, "one", nil, ""},
		"no secret on loopback":    {"", "", "a", "a", Raft, "one", nil, ""},
		"another secret":           {secret, secret + "!", "a", "a", Raft, "one", ErrSecret, "secrets differ"},
		"a dialer with no secret":  {secret, "", "a", "a", Control, "", ErrSecret, "the peer has none"},
		"a port with no secret":    {"", secret, "a", "a", Control, "", ErrSecret, "this node has none"},
		"another cluster":          {"", "", "a", "b", Raft, "one", ErrWrongCluster, "different clusters"},
		"another cluster, control": {"", "", "a", "b", Control, "", ErrWrongCluster, "different clusters"},
		"a wiped node's old self":  {"", "", "a", "a", Raft, "zero", ErrNoRecipient, ""},
		"another channel":          {"", "", "a", "a", Entries, "one", ErrNoRecipient, ""},
		"a forming port, control":  {"", "", "", "a", Control, "", nil, ""},
		"a forming port, Raft":     {"", "", "", "a", Raft, "one", ErrNoRecipient, ""},
		"a joining node, control":  {"", "", "a", "", Control, "", nil, ""},
		"a joining node, Raft":     {"", "", "a", "", Raft, "one", ErrNoRecipient, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, logs := newPort(t, test.portSecret, test.portCluster)
			_, err := newDialer(t, test.dialerSecret, test.dialerCluster).Dial(t.Context(), p.Addr().String(), test.channel, test.recipient)
			if !errors.Is(err, test.want) {
				t.Fatalf("got %v, want %v", err, test.want)
			}
			if test.portSays != "" {
				eventually(t, "the port logs its reason", func() bool { return logs.Len() > 0 })
				if said := logs.All()[0].ContextMap()["error"].(string); !strings.Contains(said, test.portSays) {
					t.Errorf("the port said %q, want %q", said, test.portSays)
				}
			}
		})
	}
}

func TestPortChecksTheDialersKeyItself(t *testing.T) {
	p, _ := newPort(t, secret, "a")
	ours, err := pinnedTLS([]byte(secret))
	must(t, err)
	other, err := pinnedTLS([]byte("another"))
	must(t, err)
	for name, certificates := range map[string][]tls.Certificate{
		"no key":                  nil,
		"another key":             other.Certificates,
		"the public half, copied": {{Certificate: ours.Certificates[0].Certificate, PrivateKey: other.Certificates[0].PrivateKey}},
	} {
		c, err := new(connSet).add(rawConn(t, p))
		must(t, err)
		if c.greet(credentials{pinned: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}}, "", hello{Raft, "a", "one"}) == nil {
			t.Errorf("a dialer with %s was admitted", name)
		}
	}
}

func TestNothingTravelsInClear(t *testing.T) {
	p, _ := newPort(t, secret, "the-cluster")
	upstream := rawConn(t, p)
	var sent, received bytes.Buffer
	relayed := make(chan struct{}, 2)
	address := fakePort(t, func(c net.Conn) {
		go func() {
			_, _ = io.Copy(c, io.TeeReader(upstream, &received))
			relayed <- struct{}{}
		}()
		_, _ = io.Copy(upstream, io.TeeReader(c, &sent))
		upstream.Close()
		relayed <- struct{}{}
	})
	c, err := newDialer(t, secret, "the-cluster").Dial(t.Context(), address, Raft, "one")
	must(t, err)
	_, err = io.WriteString(c, "a record")
	must(t, err)
	_, err = io.ReadFull(c, make([]byte, len("a record")))
	must(t, err)
	c.Close()
	<-relayed
	<-relayed
	for _, text := range []string{secret, "the-cluster", "a record"} {
		if strings.Contains(sent.String()+received.String(), text) {
			t.Errorf("%q was sent in clear", text)
		}
	}
}

func TestOnlyLoopbackGoesWithoutASecret(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if p, err := Listen(Config{Listen: address}); !errors.Is(err, ErrNeedsSecret) {
			t.Errorf("listening on %s: %v", address, err)
			if p != nil {
				p.Close()
			}
		}
	}
}

func TestOtherProtocolsAreNamed(t *testing.T) {
	for greeting, want := range map[string]string{"QUIRE\x00\x00": "version 0", "HTTP/1.1 400": "not Quire"} {
		address := fakePort(t, func(c net.Conn) {
			_, _ = io.WriteString(c, greeting)
			_, _ = io.Copy(io.Discard, c)
		})
		_, err := newDialer(t, "", "a").Dial(t.Context(), address, Control, "")
		if !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), want) {
			t.Errorf("greeted with %q: %v", greeting, err)
		}
	}
}

func TestANewerPeerIsSpokenToInOurVersion(t *testing.T) {
	address := fakePort(t, func(c net.Conn) {
		_, _ = c.Write(appendText(append([]byte(magic), newestVersion+1, 0, byte(admitted)), "a"))
		_, _ = io.Copy(io.Discard, c)
	})
	c, err := newDialer(t, "", "a").Dial(t.Context(), address, Control, "")
	must(t, err)
	c.Close()
}

func TestIdleStrangersAreBoundedAndLockNobodyOut(t *testing.T) {
	t.Parallel()
	p, _ := newPort(t, "", "a")
	var idle []net.Conn
	for range maxStrangers + 10 {
		c := rawConn(t, p)
		_, err := io.ReadFull(c, make([]byte, len(magic)))
		must(t, err)
		idle = append(idle, c)
	}
	_, err := newDialer(t, "", "a").Dial(t.Context(), p.Addr().String(), Raft, "one")
	must(t, err)
	p.mu.Lock()
	if len(p.strangers) > maxStrangers {
		t.Errorf("the port holds %d strangers", len(p.strangers))
	}
	p.mu.Unlock()
	for _, c := range idle {
		must(t, c.SetDeadline(time.Now().Add(time.Minute)))
		_, err := io.ReadAll(c)
		must(t, err)
	}
}

func TestDialOfASilentPeerEnds(t *testing.T) {
	d := newDialer(t, "", "a")
	address := fakePort(t, func(c net.Conn) {
		d.Close()
		_, _ = io.Copy(io.Discard, c)
	})
	if _, err := d.Dial(context.Background(), address, Raft, "one"); err == nil {
		t.Fatal("the dial succeeded")
	}
}

func TestWriteBuffersKeepsEveryByte(t *testing.T) {
	for _, secret := range []string{"", secret} {
		p, _ := newPort(t, secret, "a")
		go echo(p.Accept(Entries, "7"))
		c, err := newDialer(t, secret, "a").Dial(t.Context(), p.Addr().String(), Entries, "7")
		must(t, err)
		random := rand.NewChaCha8([32]byte{})
		var pieces net.Buffers
		for _, size := range []int{0, 1, 80, vectored.RecordBytes, 80, vectored.RecordBytes + 1, 3, 3 * bulkBytes, 9} {
			piece := make([]byte, size)
			_, _ = random.Read(piece)
			pieces = append(pieces, piece)
		}
		want := bytes.Join(pieces, nil)
		written := make(chan error, 1)
		go func() { written <- WriteBuffers(c, pieces) }()
		got := make([]byte, len(want))
		_, err = io.ReadFull(c, got)
		must(t, errors.Join(err, <-written))
		if !bytes.Equal(got, want) {
			t.Errorf("with secret %q the bytes changed", secret)
		}
	}
}

func TestClosingThePortEndsItsConnectionsAndListeners(t *testing.T) {
	p, _ := newPort(t, secret, "a")
	l := p.Accept(Entries, "7")
	c, err := newDialer(t, secret, "a").Dial(t.Context(), p.Addr().String(), Raft, "one")
	must(t, err)
	must(t, p.Close())
	if _, err := c.Read(make([]byte, 1)); err == nil {
		t.Error("the connection is still open")
	}
	for _, l := range []net.Listener{l, p.Accept(Entries, "8")} {
		if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept returned %v", err)
		}
	}
}

const echoPath = "/test.Service/Echo"

func handleEcho(p *Port) {
	p.Handle(echoPath, connect.NewUnaryHandlerSimple(echoPath,
		func(_ context.Context, v *wrapperspb.BytesValue) (*wrapperspb.BytesValue, error) { return v, nil }, Limits()))
}

func callEcho(d *Dialer, address string, size int) error {
	client := connect.NewClient[wrapperspb.BytesValue, wrapperspb.BytesValue](d.HTTPClient(), URL(address)+echoPath, Limits())
	_, err := client.CallUnary(context.Background(), connect.NewRequest(wrapperspb.Bytes(make([]byte, size))))
	return err
}

func TestControlCalls(t *testing.T) {
	p, _ := newPort(t, secret, "")
	d, address := newDialer(t, secret, "a"), p.Addr().String()
	if err := callEcho(d, address, 1); connect.CodeOf(err) != connect.CodeUnimplemented {
		t.Errorf("before the service is there: %v", err)
	}
	handleEcho(p)
	must(t, callEcho(d, address, 1<<20))
	if err := callEcho(d, address, maxMessageBytes); connect.CodeOf(err) != connect.CodeResourceExhausted {
		t.Errorf("a message over the limit: %v", err)
	}
	if err := callEcho(newDialer(t, "", "a"), address, 1); !errors.Is(err, ErrSecret) {
		t.Errorf("without the secret: %v", err)
	}
	p.SetCluster("b")
	if err := callEcho(d, address, 1); err == nil || !strings.Contains(err.Error(), "different clusters") {
		t.Errorf("on a connection from before the port joined another cluster: %v", err)
	}
}

func TestControlCallToAStoppedPeerEnds(t *testing.T) {
	t.Parallel()
	address := fakePort(t, func(socket net.Conn) {
		c := &conn{Conn: socket, socket: socket}
		if _, err := c.receive(credentials{}); err == nil && c.answer(admitted, "a") == nil {
			_, _ = io.Copy(io.Discard, c)
		}
	})
	if err := callEcho(newDialer(t, "", "a"), address, 1); connect.CodeOf(err) != connect.CodeUnavailable {
		t.Fatal(err)
	}
}

func TestReadSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	if _, err := ReadSecret(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	for _, test := range [][2]string{{" abc\r\n", "abc"}, {"\n", ""}, {strings.Repeat("x", maxSecretBytes+1), ""}} {
		contents, want := test[0], test[1]
		must(t, os.WriteFile(path, []byte(contents), 0o600))
		if got, err := ReadSecret(path); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%.10q gave %.10q, %v", contents, got, err)
		}
	}
}

func TestEnsureSecretNeverReplacesOne(t *testing.T) {
	dir := t.TempDir()
	ensure := func(name string, wantMade bool) string {
		path := filepath.Join(dir, name)
		if made, err := EnsureSecret(path); err != nil || made != wantMade {
			t.Fatalf("made: %t, %v", made, err)
		}
		info, err := os.Stat(path)
		must(t, err)
		secret, err := ReadSecret(path)
		if err != nil || len(secret) < strongSecretBytes || info.Mode().Perm() != 0o600 {
			t.Fatalf("%d bytes with mode %v, %v", len(secret), info.Mode(), err)
		}
		return string(secret)
	}
	if first := ensure("a", true); ensure("a", false) != first || ensure("b", true) == first {
		t.Error("a secret was replaced, or made twice")
	}
}

// scripted is a peer that has said all that it will.
type scripted struct {
	net.Conn
	said *bytes.Reader
}

func (s scripted) Read(b []byte) (int, error)  { return s.said.Read(b) }
func (s scripted) Write(b []byte) (int, error) { return len(b), nil }
func (s scripted) RemoteAddr() net.Addr        { return &net.TCPAddr{IP: net.IPv6loopback} }

func FuzzHandshake(f *testing.F) {
	config, err := pinnedTLS([]byte(secret))
	must(f, err)
	f.Add([]byte("QUIRE\x01\x00\x01\x01a\x03one and more"))
	f.Add([]byte("QUIRE\x01\x01\x16\x03\x01\x00\x04\x01\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, said []byte) {
		peer := func() *conn {
			socket := scripted{said: bytes.NewReader(said)}
			return &conn{Conn: socket, socket: socket}
		}
		if _, err := peer().receive(credentials{pinned: config}); err == nil {
			t.Error("a port admitted a peer that proved nothing")
		}
		if peer().greet(credentials{pinned: config}, "", hello{Control, "a", ""}) == nil {
			t.Error("a dialer trusted a peer that proved nothing")
		}
		_ = peer().greet(credentials{}, "", hello{Control, "a", ""})
		c := peer()
		if h, err := c.receive(credentials{}); err == nil {
			rest, _ := io.ReadAll(c)
			again := appendText(appendText(append([]byte("QUIRE\x01"), said[len(magic)+1], byte(h.channel)), h.cluster), h.recipient)
			if !bytes.Equal(append(again, rest...), said) {
				t.Errorf("%q was read as %+v and then %q", said, h, rest)
			}
		}
	})
}
