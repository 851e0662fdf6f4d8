package protocol

import (
	"container/list"
	"context"
	"errors"
	"fmt"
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
	// When more come, one that has kept the server waiting for loginGrace in all is closed.
	fewestPendingLogins, mostPendingLogins = 16, 1024
	loginGrace                             = 2 * time.Second
)

var (
	errLoginTooSlow  = errors.New("the client has not logged in in time")
	errLoginInTheWay = errors.New("the client is slow to log in, and others wait for its place")
	errLoginTooLong  = errors.New("the client has sent more than a login takes")
)

// pendingLogins are one listener's connections that have yet to log in. A storm of
// clients waits in the kernel's backlog, and those that stall make way for them.
type pendingLogins struct {
	limits func() ConnectionLimits
	log    *zap.Logger
	left   chan struct{}

	mu        sync.Mutex
	byArrival list.List // of *pendingLogin
}

// pendingLogin is one of those connections. Nil stands for one that has logged in.
type pendingLogin struct {
	all    *pendingLogins
	socket net.Conn
	frames int // only the connection's goroutine counts them

	// The lock of all guards the rest.
	timer *time.Timer
	place *list.Element
	// arrival is put off by the time that the server takes, as to hash the passwords of a storm.
	arrival time.Time
	paused  bool
}

func newPendingLogins(config *Config) *pendingLogins {
	return &pendingLogins{limits: config.Connections, log: config.Log, left: make(chan struct{}, 1)}
}

// enter returns nil if ctx ends before there is room. Only the listener's goroutine calls it.
func (l *pendingLogins) enter(ctx context.Context, socket net.Conn) *pendingLogin {
	for slowest, wait, full := l.review(); full; slowest, wait, full = l.review() {
		if slowest != nil {
			slowest.evict(errLoginInTheWay)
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
	p := &pendingLogin{all: l, socket: socket, arrival: time.Now()}
	p.place, p.timer = l.byArrival.PushBack(p), time.AfterFunc(loginTimeout, func() { p.evict(errLoginTooSlow) })
	return p
}

// review returns, if there is no room, a login whose grace has ended or else when to look again.
func (l *pendingLogins) review() (slowest *pendingLogin, wait time.Duration, full bool) {
	most := min(max(l.limits().Total/4, fewestPendingLogins), mostPendingLogins)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byArrival.Len() < most {
		return nil, 0, false
	}
	now, wait := time.Now(), loginGrace
	for e := l.byArrival.Front(); e != nil; e = e.Next() {
		if p := e.Value.(*pendingLogin); !p.paused {
			if wait = min(wait, loginGrace-now.Sub(p.arrival)); wait <= 0 {
				return p, 0, true
			}
		}
	}
	return nil, wait, true
}

func (p *pendingLogin) countFrame() error {
	if p == nil {
		return nil
	}
	if p.frames++; p.frames > maxLoginFrames {
		return errLoginTooLong
	}
	return nil
}

// pause stops the login's clock until resume is given its result.
func (p *pendingLogin) pause() (began time.Time) {
	if p == nil {
		return began
	}
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.paused = true
	p.timer.Stop()
	return time.Now()
}

func (p *pendingLogin) resume(began time.Time) {
	if p == nil {
		return
	}
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.paused, p.arrival = false, p.arrival.Add(time.Since(began))
	if p.place != nil {
		p.timer.Reset(loginTimeout - time.Since(p.arrival))
	}
}

// leave reports false if the login was no longer pending.
func (p *pendingLogin) leave() bool {
	l := p.all
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.place == nil {
		return false
	}
	l.byArrival.Remove(p.place)
	p.place = nil
	p.timer.Stop()
	pace.Nudge(l.left)
	return true
}

func (p *pendingLogin) evict(why error) {
	if p.leave() {
		cutOff(p.all.log, p.socket, why)
	}
}

var errPartyConnections = errors.New("its namespace has as many connections as it may: see max.connections and --memory")

// endLogin lifts the limits on a stranger, and has the client count against its party from now on.
func (c *conn) endLogin() error {
	c.login.leave()
	c.login = nil
	liftLoginLimit(c.socket)
	party := c.call.Session.Party()
	if !c.server.conns.assign(party) {
		return fmt.Errorf("%w: %w", errBadRequest, errPartyConnections)
	}
	c.account.party = party
	c.frames.SendFor(party)
	return nil
}
