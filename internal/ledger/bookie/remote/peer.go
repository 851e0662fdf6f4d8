package remote

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
)

// peer is a bookie on another node. It outlives its links.
type peer struct {
	id   entry.BookieID
	pool *Pool
	log  *zap.Logger
	// link takes the requests, and refuses them once it has ended. The first
	// takes them while it dials. Later ones take over once the bookie answers.
	link atomic.Pointer[link]

	hasRoom   atomic.Bool
	freeBytes atomic.Int64
}

// stayConnected returns when the bookie loses its address or the pool closes.
func (b *peer) stayConnected() {
	pause := minRedialPause
	for l := b.link.Load(); ; l = newLink(b) {
		started := time.Now()
		err := l.run()
		if errors.Is(err, errNoAddress) || b.pool.ctx.Err() != nil {
			return
		}
		if b.link.Load() == l {
			b.log.Warn("a bookie cannot be reached", zap.Error(err))
			if time.Since(started) > maxRedialPause {
				pause = minRedialPause
			}
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxRedialPause)
		case <-b.pool.ctx.Done():
			return
		}
	}
}

// heard takes in a pong. A bookie that is still stuck stays unreachable.
func (b *peer) heard(l *link, s status) {
	b.hasRoom.Store(s.hasRoom)
	b.freeBytes.Store(s.freeBytes)
	if !s.stuck && b.link.Swap(l) != l {
		b.log.Info("a bookie can be reached again")
	}
}

func (b *peer) HasRoom() bool    { return b.hasRoom.Load() && b.link.Load().ended() == nil }
func (b *peer) FreeBytes() int64 { return b.freeBytes.Load() }

func (b *peer) Add(add entry.Add, waiter entry.AddWaiter) error {
	if len(add.Cluster) > maxClusterBytes {
		return entry.ErrWrongBookie
	}
	if size := len(add.Entry.Payload); size > entry.MaxPayloadBytes {
		return fmt.Errorf("cannot store an entry of %d bytes: payloads end at %d bytes", size, entry.MaxPayloadBytes)
	}
	return b.link.Load().add(&add, waiter)
}

func (b *peer) Fence(ctx context.Context, target entry.Target, ledger uint64) (int64, error) {
	a := b.call(ctx, kindFence, entry.Read{Target: target, Ledger: ledger})
	if a.err != nil {
		return entry.None, a.err
	}
	return a.lac, nil
}

func (b *peer) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	a := b.call(ctx, kindRead, read)
	return a.entries, a.err
}

func (b *peer) CheckUnfenced(ctx context.Context, target entry.Target, ledger uint64) error {
	return b.call(ctx, kindCheckUnfenced, entry.Read{Target: target, Ledger: ledger}).err
}

func (b *peer) Holdings(ctx context.Context, target entry.Target, ledger uint64, from int64) ([]entry.Span, error) {
	a := b.call(ctx, kindHoldings, entry.Read{Target: target, Ledger: ledger, Key: from})
	return a.spans, a.err
}

func (b *peer) call(ctx context.Context, k kind, q entry.Read) answer {
	if len(q.Cluster) > maxClusterBytes {
		return answer{err: entry.ErrWrongBookie}
	}
	return b.link.Load().call(ctx, k, &q)
}
