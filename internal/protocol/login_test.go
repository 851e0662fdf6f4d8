package protocol

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// namedSession logs in as whatever party a SaslHandshake names as its mechanism.
type namedSession struct {
	noSession
	party string
}

func (s *namedSession) LoggedIn() bool { return s.party != "" }
func (s *namedSession) Party() string  { return s.party }

// runWithLogins has each login wait for hash, if that is set.
func runWithLogins(t *testing.T, config Config, hash func(), test func(*testing.T, *fixture)) {
	config.Open = func(*Call, *tls.ConnectionState) (Session, error) { return &namedSession{}, nil }
	run(t, config, func(t *testing.T, f *fixture) {
		Handle(f.mux, 0, 1, func(_ context.Context, call *Call, req *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
			if hash != nil {
				hash()
			}
			call.Session.(*namedSession).party = req.Mechanism
			return kmsg.NewPtrSASLHandshakeResponse()
		})
		test(t, f)
	})
}

func (c *client) logIn(party string) *client {
	c.t.Helper()
	c.send(1, &kmsg.SASLHandshakeRequest{Mechanism: party})
	c.receive(1)
	return c
}

func connectionsUpTo(total int) Config {
	return Config{Connections: func() ConnectionLimits { return ConnectionLimits{Total: total, PerAddress: 1000} }}
}

// dialTLS returns the client's end of a pipe on whose other end the server expects TLS.
func (f *fixture) dialTLS() net.Conn {
	public, private, _ := ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		f.t.Fatal(err)
	}
	ours, theirs := net.Pipe()
	f.t.Cleanup(func() { _ = ours.Close() })
	f.listener.conns <- tls.Server(&loginLimitedConn{Conn: theirs, left: maxLoginBytes},
		&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, SessionTicketsDisabled: true})
	return ours
}

// clientTLS checks no certificate: the other end of the pipe is the test's.
func clientTLS(socket net.Conn) *tls.Conn {
	return tls.Client(socket, &tls.Config{InsecureSkipVerify: true})
}

func trickle(socket net.Conn, b []byte) {
	for i := range b {
		if _, err := socket.Write(b[i : i+1]); err != nil {
			return
		}
		time.Sleep(700 * time.Millisecond)
	}
}

func TestStrangerHasTenSecondsHoweverItSpendsThem(t *testing.T) {
	versions := encode(1, kmsg.NewPtrApiVersionsRequest())
	tlsRecord := append([]byte{22, 3, 1, 1, 0}, make([]byte, 15)...)
	for name, stall := range map[string]func(*fixture){
		"silent":                 func(f *fixture) { f.dial() },
		"trickles a frame":       func(f *fixture) { trickle(f.dial().conn, versions) },
		"reads no reply":         func(f *fixture) { f.dial().outbox <- versions },
		"silent in TLS":          func(f *fixture) { f.dialTLS() },
		"trickles its handshake": func(f *fixture) { trickle(f.dialTLS(), tlsRecord) },
		"reads no reply in TLS":  func(f *fixture) { _, _ = clientTLS(f.dialTLS()).Write(versions) },
	} {
		t.Run(name, func(t *testing.T) {
			runWithLogins(t, connectionsUpTo(1), nil, func(t *testing.T, f *fixture) {
				began := time.Now()
				var stranger sync.WaitGroup
				stranger.Go(func() { stall(f) })
				synctest.Wait()
				if f.dial().logIn("a"); time.Since(began) != loginTimeout {
					t.Errorf("its place was free after %v", time.Since(began))
				}
				stranger.Wait()
			})
		})
	}
}

func TestStrangerMaySendLittle(t *testing.T) {
	runWithLogins(t, Config{}, nil, func(_ *testing.T, f *fixture) {
		large, listing, chatty := f.dial(), f.dial(), f.dial()
		large.send(1, produce(make([]byte, maxLoginFrameBytes)))
		large.expectClosed()
		listing.send(1, metadata(1, 1000))
		listing.expectClosed()
		for range maxLoginFrames {
			chatty.expectServed()
		}
		chatty.send(1, kmsg.NewPtrApiVersionsRequest())
		chatty.expectClosed()
	})
}

func TestStrangerMaySendLittleBeneathTLS(t *testing.T) {
	runWithLogins(t, Config{}, nil, func(t *testing.T, f *fixture) {
		socket := f.dialTLS()
		go func() { _, _ = io.Copy(io.Discard, socket) }()
		// A hello of 65,535 bytes, in records that carry one each.
		sent := 0
		for _, b := range append([]byte{1, 0, 0xff, 0xff}, make([]byte, 0xfff0)...) {
			n, err := socket.Write([]byte{22, 3, 1, 0, 1, b})
			if sent += n; err != nil {
				break
			}
		}
		if sent != maxLoginBytes {
			t.Errorf("the server took %d bytes", sent)
		}
	})
}

func TestLoginLiftsEveryLimitOnStrangers(t *testing.T) {
	runWithLogins(t, Config{}, nil, func(t *testing.T, f *fixture) {
		c := newClient(t, clientTLS(f.dialTLS())).logIn("a")
		time.Sleep(2 * loginTimeout)
		for range 2 * maxLoginFrames {
			c.send(2, produce(make([]byte, maxLoginBytes)))
			finishAll(f.takeStarted(1))
			c.receive(2)
		}
		go c.discardReplies()
	})
}

func TestTheSlowestLoginMakesWayAfterItsGrace(t *testing.T) {
	runWithLogins(t, connectionsUpTo(4*fewestPendingLogins), nil, func(t *testing.T, f *fixture) {
		resident, began := f.dial().logIn("a"), time.Now()
		var silent []*client
		for range fewestPendingLogins {
			silent = append(silent, f.dial())
		}
		if f.dial().logIn("a"); time.Since(began) != loginGrace {
			t.Errorf("a newcomer waited for %v", time.Since(began))
		}
		silent[0].expectClosed()
		silent[1].logIn("a")
		resident.expectServed()
	})
}

func TestStormGetsInHoweverLongItsLoginsQueue(t *testing.T) {
	hash := func() { time.Sleep(2 * loginTimeout) }
	runWithLogins(t, connectionsUpTo(4*fewestPendingLogins), hash, func(_ *testing.T, f *fixture) {
		var storm []*client
		for range 3 * fewestPendingLogins {
			c := f.dial()
			c.send(1, &kmsg.SASLHandshakeRequest{Mechanism: "a"})
			go func() { _, _ = io.ReadFull(c.conn, make([]byte, 14)) }()
			storm = append(storm, c)
		}
		time.Sleep(7 * loginTimeout)
		for _, c := range storm {
			c.expectServed()
		}
	})
}

func TestShutdownWaitsForNoStranger(t *testing.T) {
	runWithLogins(t, connectionsUpTo(4*fewestPendingLogins), nil, func(t *testing.T, f *fixture) {
		for range fewestPendingLogins/2 + 1 {
			f.dial()
			f.dialTLS()
		}
		synctest.Wait()
		began := time.Now()
		if err := f.server.Shutdown(t.Context()); err != nil || time.Since(began) > lingerTime {
			t.Errorf("stopped after %v: %v", time.Since(began), err)
		}
	})
}

func TestNoPartyTakesEveryConnection(t *testing.T) {
	runWithLogins(t, connectionsUpTo(8), nil, func(_ *testing.T, f *fixture) {
		first := f.dial().logIn("greedy")
		for range 5 {
			f.dial().logIn("greedy").expectServed()
		}
		f.dial().logIn("greedy").expectClosed()
		_ = first.conn.Close()
		synctest.Wait()
		f.dial().logIn("greedy").expectServed()
		f.dial().logIn("neighbour").expectServed()
	})
}
