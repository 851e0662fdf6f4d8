package frame

import (
	"context"
	"slices"
	"sync"

	"github.com/quiremq/quire/internal/buffer"
)

// Budget bounds the frames that all connections hold. An eighth is kept for
// small frames, which take their part only once they have arrived whole, so no
// slow sender can hold them up.
type Budget struct {
	small *buffer.Budget
	large overdraftBudget
}

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget {
	small := max(size/8, 1)
	return &Budget{small: buffer.NewBudget(small), large: overdraftBudget{free: size - small}}
}

// overdraftBudget serves frames that grow as they arrive. Several of those
// could each hold a part and wait for the rest for ever, so one at a time may
// overdraw. That one never waits; when it is done, the next in line has a turn.
type overdraftBudget struct {
	mu      sync.Mutex
	free    int64
	debtor  *share // set exactly while free is negative
	waiters []*waiter
}

// share is one frame's part of an overdraftBudget.
type share struct {
	budget *overdraftBudget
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
	b.tryResizeLocked(s, 0)
	b.serveWaitersLocked()
}

// tryResizeLocked keeps the overdraft within the debtor's own share: while
// there is a debtor nobody else grows, and without it free was not negative.
func (b *overdraftBudget) tryResizeLocked(s *share, size int64) bool {
	if size > s.held && b.debtor != nil && b.debtor != s {
		return false
	}
	b.free -= size - s.held
	s.held = size
	if b.free >= 0 {
		b.debtor = nil
	} else if b.debtor == nil {
		b.debtor = s
	}
	return true
}

func (b *overdraftBudget) serveWaitersLocked() {
	for len(b.waiters) > 0 && b.tryResizeLocked(b.waiters[0].share, b.waiters[0].size) {
		close(b.waiters[0].granted)
		b.waiters[0] = nil
		b.waiters = b.waiters[1:]
	}
}

func (b *overdraftBudget) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiters) > 0
}
