package remote

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
)

const (
	defaultBudgetBytes = 32 << 20
	// readShares is how many connections it takes to use up the budget for
	// reads, so that a broker that has stopped cannot hold up its successor.
	readShares = 4
	// clientSilence ends a connection, and frees what it holds. Clients ping.
	clientSilence = 5 * time.Second
	// stuckAfter is below the time for which clients wait for an add, so that
	// those who gave up and dial again are told to stay away.
	stuckAfter = 5 * time.Second
)

// ServerConfig describes a Server.
type ServerConfig struct {
	// BudgetBytes bounds the entries that wait for the disk, and separately
	// those that wait to be sent to readers. The default is 32 MiB.
	BudgetBytes int64
	Log         *zap.Logger

	clientSilence, stuckAfter time.Duration
}

// Server answers other nodes on behalf of a bookie.
type Server struct {
	config      ServerConfig
	bookie      entry.Bookie
	adds, reads *buffer.Budget
	progress    progress
	stop        context.CancelFunc
	tasks       sync.WaitGroup
}

// Recipient returns the name under which a bookie listens on rpc.Entries.
func Recipient(id entry.BookieID) string { return strconv.FormatUint(id, 16) }

// Serve serves the connections of l, which it takes over, until Close.
func Serve(l net.Listener, b entry.Bookie, config ServerConfig) *Server {
	config.BudgetBytes = cmp.Or(config.BudgetBytes, defaultBudgetBytes)
	config.Log = cmp.Or(config.Log, zap.NewNop())
	config.clientSilence = cmp.Or(config.clientSilence, clientSilence)
	config.stuckAfter = cmp.Or(config.stuckAfter, stuckAfter)
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{config: config, bookie: b, adds: buffer.NewBudget(config.BudgetBytes), reads: buffer.NewBudget(config.BudgetBytes)}
	s.stop = func() {
		cancel()
		l.Close()
	}
	s.tasks.Go(func() {
		// A listener of the cluster port fails only once it is closed.
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			s.tasks.Go(func() {
				if err := s.serve(ctx, conn); errors.Is(err, errBadFrame) {
					config.Log.Warn("dropped a connection to the bookie", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
				}
			})
		}
	})
	return s
}

// Close ends all connections. The bookie gets no request after it returns.
func (s *Server) Close() {
	s.stop()
	s.tasks.Wait()
}

func (s *Server) status() status {
	return status{freeBytes: s.bookie.FreeBytes(), hasRoom: s.bookie.HasRoom(), stuck: s.progress.stalledFor() > s.config.stuckAfter}
}

// progress tells a disk that hangs from one that is slow. Pings sample it.
type progress struct {
	// waiting counts the adds that the bookie holds, and answered all that it has held.
	waiting, answered atomic.Int64

	mu      sync.Mutex
	seen    int64
	stalled time.Time // zero unless adds have waited since then, with none answered
}

func (p *progress) stalledFor() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answered := p.answered.Load(); answered != p.seen || p.waiting.Load() == 0 {
		p.seen, p.stalled = answered, time.Time{}
		return 0
	}
	if p.stalled.IsZero() {
		p.stalled = time.Now()
	}
	return time.Since(p.stalled)
}
