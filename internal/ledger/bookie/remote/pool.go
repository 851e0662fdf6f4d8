package remote

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/rpc"
)

const (
	defaultQueueBytes = 128 << 20
	// A bookie that cannot be reached is dialled again after a pause that
	// doubles between these.
	minRedialPause, maxRedialPause = 10 * time.Millisecond, 250 * time.Millisecond
)

var errPoolClosed = errors.New("this node is stopping")

// PoolConfig describes a Pool.
type PoolConfig struct {
	Dialer *rpc.Dialer
	// Address returns a bookie's cluster address, or "" if it has none. It must
	// not block, and is asked again before every dial.
	Address func(entry.BookieID) string
	// QueueBytes bounds the adds that one bookie has not answered. Past it, Add
	// refuses. A quorum does not wait for its slowest member, so this should be
	// several times what the writers together may have unconfirmed. The default
	// is 128 MiB.
	QueueBytes int64
	Log        *zap.Logger

	patience patience
}

// Pool reaches the bookies of other nodes. It connects to each on first use, and
// stays connected for as long as the bookie has an address.
type Pool struct {
	config PoolConfig
	stop   context.CancelCauseFunc
	ctx    context.Context
	tasks  sync.WaitGroup

	mu    sync.RWMutex
	peers map[entry.BookieID]*peer
}

// NewPool returns a pool that has no connection yet.
func NewPool(config PoolConfig) *Pool {
	config.QueueBytes = cmp.Or(config.QueueBytes, defaultQueueBytes)
	config.Log = cmp.Or(config.Log, zap.NewNop())
	config.patience = cmp.Or(config.patience, defaultPatience)
	p := &Pool{config: config, peers: make(map[entry.BookieID]*peer)}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	return p
}

// Get never blocks. It returns nil for a bookie that has no address or is known
// to be unreachable. Requests to one that was not tried yet wait for the dial.
func (p *Pool) Get(id entry.BookieID) entry.Bookie {
	p.mu.RLock()
	b := p.peers[id]
	p.mu.RUnlock()
	if b == nil && p.config.Address(id) != "" {
		b = p.start(id)
	}
	if b == nil || b.link.Load().ended() != nil {
		return nil
	}
	return b
}

// Close fails what is outstanding, and returns once every waiter has been called.
func (p *Pool) Close() {
	p.mu.Lock()
	p.stop(errPoolClosed)
	p.mu.Unlock()
	p.tasks.Wait()
}

func (p *Pool) start(id entry.BookieID) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.peers[id] == nil && p.ctx.Err() == nil {
		b := &peer{id: id, pool: p, log: p.config.Log.With(zap.String("bookie", Recipient(id)))}
		b.hasRoom.Store(true)
		b.link.Store(newLink(b))
		p.peers[id] = b
		p.tasks.Go(func() {
			b.stayConnected()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.peers, id)
		})
	}
	return p.peers[id]
}
