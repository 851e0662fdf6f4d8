package protocol

import (
	"container/list"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/pace"
)

const (
	// loginTimeout covers the TLS handshake and the login together, but not the time that the server takes over a request.
	loginTimeout = 10 * time.Second
	// maxLoginFrameBytes is what fits in a connection's own buffer, so strangers take none of the budget.
	maxLoginFrameBytes = 16 << 10
	// maxLoginDecodedBytes has room for a few tagged fields: no request of a login has a list.
	maxLoginDecodedBytes = 4 << 10
	// maxLoginFrames is about three times what a login by SCRAM takes.
	maxLoginFrames = 16

	// A quarter of the connections, within these bounds, may be logging in at one listener.
	// When more come, one that has kept the server waiting for lobbyGrace in all is closed.
	fewestLobbySeats, mostLobbySeats = 16, 1024
	lobbyGrace                       = 2 * time.Second
)

var (
	errLoginTooSlow = errors.New("the client has not logged in in time")
	errLobbyFull    = errors.New("the client is slow to log in, and others wait for its place")
	errLoginTooLong = errors.New("the client has sent more than a login takes")
)

// lobby holds one listener's connections until they have logged in. A storm of
// clients waits in the kernel's backlog, and those that stall make way for them.
type lobby struct {
	limits func() ConnectionLimits
	log    *zap.Logger
	left   chan struct{}

	mu     sync.Mutex
	guests list.List // of *guest, by arrival
}

// guest is a connection in the lobby. A nil *guest is one that has logged in.
type guest struct {
	lobby  *lobby
	socket net.Conn
	frames int // only the connection's goroutine counts them

	// The lobby's lock guards the rest.
	timer *time.Timer
	seat  *list.Element
	// arrival is put off by the time that the server takes, as to hash the passwords of a storm.
	arrival time.Time
	served  bool
}

func newLobby(config *Config) *lobby {
	return &lobby{limits: config.Connections, log: config.Log, left: make(chan struct{}, 1)}
}

// enter returns nil if ctx ends before there is a seat. Only the listener's goroutine calls it.
func (l *lobby) enter(ctx context.Context, socket net.Conn) *guest {
	for slowest, wait, full := l.review(); full; slowest, wait, full = l.review() {
		if slowest != nil {
			slowest.evict(errLobbyFull)
			continue
		}
		select {
		case <-l.left:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	g := &guest{lobby: l, socket: socket, arrival: time.Now()}
	g.seat, g.timer = l.guests.PushBack(g), time.AfterFunc(loginTimeout, func() { g.evict(errLoginTooSlow) })
	return g
}

// review returns, of a full lobby, a guest whose grace has ended or else when to look again.
func (l *lobby) review() (slowest *guest, wait time.Duration, full bool) {
	seats := min(max(l.limits().Total/4, fewestLobbySeats), mostLobbySeats)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.guests.Len() < seats {
		return nil, 0, false
	}
	now, wait := time.Now(), lobbyGrace
	for e := l.guests.Front(); e != nil; e = e.Next() {
		if g := e.Value.(*guest); !g.served {
			if wait = min(wait, lobbyGrace-now.Sub(g.arrival)); wait <= 0 {
				return g, 0, true
			}
		}
	}
	return nil, wait, true
}

// admitFrame counts a frame.
func (g *guest) admitFrame() error {
	if g == nil {
		return nil
	}
	if g.frames++; g.frames > maxLoginFrames {
		return errLoginTooLong
	}
	return nil
}

// serve stops the guest's clock until endServing is given its result.
func (g *guest) serve() (began time.Time) {
	if g == nil {
		return began
	}
	g.lobby.mu.Lock()
	defer g.lobby.mu.Unlock()
	g.served = true
	g.timer.Stop()
	return time.Now()
}

func (g *guest) endServing(began time.Time) {
	if g == nil {
		return
	}
	g.lobby.mu.Lock()
	defer g.lobby.mu.Unlock()
	g.served, g.arrival = false, g.arrival.Add(time.Since(began))
	if g.seat != nil {
		g.timer.Reset(loginTimeout - time.Since(g.arrival))
	}
}

// leave reports false if the guest had left already.
func (g *guest) leave() bool {
	l := g.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.seat == nil {
		return false
	}
	l.guests.Remove(g.seat)
	g.seat = nil
	g.timer.Stop()
	pace.Nudge(l.left)
	return true
}

func (g *guest) evict(why error) {
	if g.leave() {
		cutOff(g.lobby.log, g.socket, why)
	}
}

// cutOff closes a connection from outside its goroutine.
func cutOff(log *zap.Logger, socket net.Conn, why error) {
	log.Warn("closing a connection", zap.Stringer("client", socket.RemoteAddr()), zap.Error(why))
	_ = beneathTLS(socket).Close()
}
