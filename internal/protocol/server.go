// Package protocol serves Kafka's wire protocol over TCP: frames, headers,
// versions and the order of replies. What requests mean is up to the handlers
// in a Mux.
//
// Invariants:
//   - A connection's requests start, and are answered, in arrival order.
//   - A frame holds budget from its arrival until its work is done, and never
//     while it is parked or waits for its client to read.
//   - A client that has yet to log in holds no budget, and is closed after loginTimeout.
//   - What a request or a reply takes beyond a little is counted against its party, which
//     cannot leave the others without. A client that keeps it from others is closed.
//   - Bad input, a stalled client or a handler's panic ends one connection.
//
// One goroutine reads each connection and runs its handlers. Two more exist
// only while there is work for them: one collects pipelined replies and one
// writes. An idle connection holds no pooled buffer.
//
// Start at conn.serveNext in conn.go, which takes a request from its frame
// (internal/frame) through decoding (request.go) to its handler (mux.go) and
// the replyQueue (reply_queue.go). The limits on a client each have a file:
//
//	conn_limits.go            how many connections there may be
//	login.go, login_bytes.go  what a client may do before it has logged in
//	account.go, memory.go     the memory of decoded requests and unsent replies
//
// A party is those who share these limits: see Session.Party.
package protocol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/protocol/internal/frame"
)

// fullWarningInterval is the least time between a listener's warnings that a limit is reached.
const fullWarningInterval = time.Minute

// Config configures a Server. Only Mux is required.
type Config struct {
	Mux *Mux
	// Arrive may delay a new connection, before any handshake. An error closes it.
	Arrive func(ctx context.Context, from netip.Addr) error
	// Open starts a connection's session, after the handshake if its listener is one of TLS. An error closes the connection.
	Open func(call *Call, secured *tls.ConnectionState) (Session, error)
	// Prepare may cut a request down before its handler sees it. It returns the memory that the
	// reply will take, beyond what follows from the request's size.
	Prepare func(*Call, kmsg.Request) (replyBytes int)
	// MemoryBytes is the process's. It limits a request's size and elements, the requests being
	// served and the replies not yet sent. The default is 64 GiB.
	MemoryBytes int64
	// MaxFrameBytes limits a request. The default is 100 MiB.
	MaxFrameBytes int
	// BudgetBytes limits the requests held at once; one frame at a time may
	// go beyond it. The default is 128 MiB.
	BudgetBytes int64
	// Connections is asked for its limits at each new connection. The default is none.
	Connections func() ConnectionLimits
	// IdleTimeout closes a connection with nothing in flight. The default is
	// ten minutes.
	IdleTimeout time.Duration
	Log         *zap.Logger
}

// Server serves any number of listeners.
type Server struct {
	config Config
	budget *frame.Budget
	conns  *connCounts
	// work is for requests from their decoding to their reply, and unsent for replies from then on.
	work, unsent *memoryPool
	// arrivals paces new connections.
	arrivals *pace.Limiter

	// reading ends when Shutdown begins, and working when it gives up waiting.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc

	mu      sync.Mutex // orders additions to running before Shutdown's wait
	running sync.WaitGroup
}

// NewServer returns a server that has no listener yet.
func NewServer(config Config) *Server {
	config.MaxFrameBytes = cmp.Or(config.MaxFrameBytes, 100<<20)
	config.MemoryBytes = cmp.Or(config.MemoryBytes, 64<<30)
	config.BudgetBytes = cmp.Or(config.BudgetBytes, 128<<20)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, 10*time.Minute)
	config.Log = cmp.Or(config.Log, zap.NewNop())
	if config.Connections == nil {
		config.Connections = noConnectionLimits
	}
	if config.Prepare == nil {
		config.Prepare = func(*Call, kmsg.Request) int { return 0 }
	}
	if config.Open == nil {
		config.Open = func(*Call, *tls.ConnectionState) (Session, error) { return noSession{}, nil }
	}
	s := &Server{
		config:   config,
		budget:   frame.NewBudget(config.BudgetBytes),
		conns:    newConnCounts(config.Connections),
		work:     newMemoryPool(config.MemoryBytes / 8),
		unsent:   newMemoryPool(config.MemoryBytes / 8),
		arrivals: pace.Following(func() int64 { return config.Connections().PerSecond }),
	}
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.reading, s.stopReading = context.WithCancel(s.working)
	return s
}

// Serve accepts connections until Shutdown, and then returns nil. It closes l.
func (s *Server) Serve(listenerName string, l net.Listener) error {
	closeListener := sync.OnceFunc(func() { _ = l.Close() })
	if !s.enter() {
		closeListener()
		return nil
	}
	defer s.running.Done()
	defer closeListener()
	defer context.AfterFunc(s.reading, closeListener)()

	var warned time.Time
	logins := newPendingLogins(&s.config)
	for {
		socket, err := s.accept(l)
		if err != nil {
			if s.reading.Err() != nil {
				return nil
			}
			return fmt.Errorf("accept on %s: %w", l.Addr(), err)
		}
		from := addressOf(socket)
		if !s.admit(from, &warned) {
			if s.reading.Err() != nil {
				reset(socket)
			}
			_ = socket.Close()
			continue
		}
		login := logins.enter(s.reading, socket)
		if login == nil {
			s.conns.free(from)
			reset(socket)
			continue
		}
		s.running.Go(func() {
			defer s.conns.free(from)
			newConn(s, listenerName, socket, login).run()
		})
	}
}

// admit reports whether the limits on connections let a client in, for which it may have to wait.
func (s *Server) admit(from netip.Addr, warned *time.Time) bool {
	if s.arrivals.Wait(s.reading, 1) != nil {
		return false
	}
	v := s.conns.take(from)
	if v != accepted && time.Since(*warned) >= fullWarningInterval {
		if *warned = time.Now(); v == mustWait {
			s.config.Log.Warn("the limit on connections is reached, so new clients wait: raise max.connections, --memory or the limit on open files",
				zap.Int("connections", s.config.Connections().Total))
		} else {
			s.config.Log.Warn("closing new connections from an address that is at its limit: see max.connections.per.ip", zap.Stringer("address", from))
		}
	}
	if v == mustWait {
		v = s.conns.await(s.reading, from)
	}
	return v == accepted
}

// Shutdown stops accepting and reading, wakes parked requests, sends the
// replies of all that have started and closes the connections. If ctx ends
// first, it closes them at once and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stopReading()
	s.mu.Unlock()
	defer s.stopWorking()

	finished := make(chan struct{})
	go func() {
		s.running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

// accept outlasts faults that pass, such as running out of file descriptors.
func (s *Server) accept(l net.Listener) (net.Conn, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		socket, err := l.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return socket, err
		}
		s.config.Log.Warn("cannot accept a connection", zap.Error(err), zap.Duration("retry_in", pause))
		select {
		case <-time.After(pause):
		case <-s.reading.Done():
			return nil, err
		}
	}
}
