package web

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxRequestsOfTenant is how many a tenant's users may have under way together.
	maxRequestsOfTenant = 16
	// maxQueuingOfTenant is how many of those may be for a Queuing route.
	maxQueuingOfTenant = 12
	// holdPatience is how long one more waits, as when many consumers start together and ask for their schemas.
	holdPatience = 2 * time.Second
)

// seats bounds the connections. One keeps its seat for certain only while a user's request is
// under way on it. Tenants can hold half of the seats so, which leaves room for probes and superusers.
type seats struct {
	limit int

	mu    sync.Mutex
	taken map[net.Conn]*seat
	// turns counts arrivals and finished requests.
	turns uint64
	// requests are those under way, but for superusers'.
	requests  int
	byTenants map[string]underWay
	// released is closed and replaced as each of them ends.
	released chan struct{}
}

type seat struct {
	conn net.Conn
	from netip.Addr
	// turn is that of its arrival, or of its last user's request.
	turn uint64
	held bool
	// cancel ends a login that is still waiting, so that nothing outlasts its seat.
	cancel context.CancelFunc
}

// claim is a request's to its seat.
type claim struct {
	tenant            string
	superuser, queues bool
}

// underWay counts a tenant's requests, and those of them that may queue.
type underWay struct{ all, queuing int }

type seatKey struct{}

func newSeats(limit int) *seats {
	return &seats{limit: limit, taken: make(map[net.Conn]*seat), byTenants: make(map[string]underWay), released: make(chan struct{})}
}

// enter seats a new connection, and closes another if need be, or else that one.
func (s *seats) enter(ctx context.Context, conn net.Conn) context.Context {
	remote, _ := conn.RemoteAddr().(*net.TCPAddr)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns++
	own := &seat{conn: conn, from: remote.AddrPort().Addr(), turn: s.turns}
	ctx, own.cancel = context.WithCancel(ctx)
	if s.taken[conn] = own; len(s.taken) > s.limit {
		evicted := s.leastDeserving().conn
		s.vacateLocked(evicted)
		if secured, ok := evicted.(*tls.Conn); ok {
			evicted = secured.NetConn() // Its own Close would wait to say goodbye.
		}
		evicted.Close()
	}
	return context.WithValue(ctx, seatKey{}, own)
}

// leastDeserving is the stalest free seat of the address that has most, so that a flood pushes out only itself.
func (s *seats) leastDeserving() (worst *seat) {
	free := make(map[netip.Addr]int)
	for _, st := range s.taken {
		if !st.held {
			free[st.from]++
		}
	}
	for _, st := range s.taken {
		if !st.held && (worst == nil || free[st.from] > free[worst.from] || free[st.from] == free[worst.from] && st.turn < worst.turn) {
			worst = st
		}
	}
	return worst
}

func (s *seats) follow(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.vacateLocked(conn)
	}
}

func (s *seats) vacateLocked(conn net.Conn) {
	if st := s.taken[conn]; st != nil {
		st.cancel()
		delete(s.taken, conn)
	}
}

// hold keeps a request's seat until release. It fails if the tenant, or all tenants, go on having their fill.
func (s *seats) hold(ctx context.Context, c claim) (release func(), ok bool) {
	ctx, cancel := context.WithTimeout(ctx, holdPatience)
	defer cancel()
	for {
		release, released := s.tryHold(ctx.Value(seatKey{}).(*seat), c)
		if release != nil {
			return release, true
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, false
		}
	}
}

// tryHold returns one of the two.
func (s *seats) tryHold(own *seat, c claim) (release func(), released <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := func(change int) {
		if c.superuser {
			return
		}
		s.requests += change
		has := s.byTenants[c.tenant]
		if has.all += change; c.queues {
			has.queuing += change
		}
		if s.byTenants[c.tenant] = has; has.all == 0 {
			delete(s.byTenants, c.tenant)
		}
	}
	has := s.byTenants[c.tenant]
	if !c.superuser && (s.requests >= s.limit/2 || has.all >= maxRequestsOfTenant || c.queues && has.queuing >= maxQueuingOfTenant) {
		return nil, s.released
	}
	count(1)
	own.held = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		count(-1)
		s.turns++
		own.held, own.turn = false, s.turns
		close(s.released)
		s.released = make(chan struct{})
	}, nil
}
