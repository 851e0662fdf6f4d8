package frame

import (
	"context"
	"slices"
	"sync"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/fair"
)

// Budget bounds the frames that all connections hold. An eighth is kept for
// small frames, which take their part only once they have arrived whole, so no
// slow sender can hold them up. The rest is shared between parties.
type Budget struct {
	small *buffer.Budget
	large overdraftBudget
}

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget {
	small := max(size/8, 1)
	return &Budget{small: buffer.NewBudget(small), large: overdraftBudget{pool: fair.NewPool(max(size-small, 1))}}
}

// overdraftBudget serves frames that grow as they arrive. Several of those
// could each hold a part and wait for the rest for ever, so one at a time may
// overdraw. That one never waits; when it is done, another has a turn.
type overdraftBudget struct {
	mu      sync.Mutex
	pool    *fair.Pool
	debtor  *share // which the pool does not count
	waiters []*waiter
}

// share is one frame's part of an overdraftBudget.
type share struct {
	budget *overdraftBudget
	party  string
	held   int64
}

type waiter struct {
	share   *share
	size    int64
	granted chan struct{}
}

// resize makes the share size bytes. Only growing can wait or fail.
func (s *share) resize(ctx context.Context, size int) error {
	b := s.budget
	b.mu.Lock()
	mayPass := len(b.waiters) == 0 || b.debtor == s || int64(size) <= s.held
	if mayPass && b.tryResizeLocked(s, int64(size)) {
		b.serveWaitersLocked()
		b.mu.Unlock()
		return nil
	}
	w := &waiter{share: s, size: int64(size), granted: make(chan struct{})}
	b.waiters = append(b.waiters, w)
	b.serveWaitersLocked()
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiters = slices.DeleteFunc(b.waiters, func(other *waiter) bool { return other == w })
		b.serveWaitersLocked()
		return ctx.Err()
	}
}

func (s *share) release() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tryResizeLocked(s, 0); b.debtor == s {
		b.debtor = nil
	}
	b.serveWaitersLocked()
}

func (b *overdraftBudget) tryResizeLocked(s *share, size int64) bool {
	if b.debtor != s && !b.pool.TryTake(s.party, size-s.held) {
		return false
	}
	s.held = size
	return true
}

// serveWaitersLocked serves each party's in order. The turn to overdraw goes to the party that holds the least.
func (b *overdraftBudget) serveWaitersLocked() {
	var next *waiter
	blocked := make([]string, 0, 4)
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		party := w.share.party
		if slices.Contains(blocked, party) {
			return false
		}
		if b.tryResizeLocked(w.share, w.size) {
			close(w.granted)
			return true
		}
		if blocked = append(blocked, party); next == nil || b.pool.Held(party) < b.pool.Held(next.share.party) {
			next = w
		}
		return false
	})
	if next != nil && b.debtor == nil {
		b.debtor = next.share
		b.pool.Add(next.share.party, -next.share.held)
		b.serveWaitersLocked()
	}
}

func (b *overdraftBudget) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiters) > 0
}
