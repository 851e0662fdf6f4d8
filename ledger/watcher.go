package ledger

import (
	"slices"
	"sync/atomic"
)

// Watcher waits for a number of bytes to be confirmed on any of several chains.
// One goroutine uses it.
type Watcher struct {
	missing atomic.Int64
	ready   chan struct{}
	chains  []*Chain
}

// NewWatcher returns a watcher that waits for that many bytes. Call Stop when done.
func NewWatcher(bytes int) *Watcher {
	w := &Watcher{ready: make(chan struct{}, 1)}
	w.missing.Store(int64(bytes))
	return w
}

// Watch counts what the snapshot's chain has confirmed, and will confirm, since it was taken.
// A chain counts once, however often it is given.
func (w *Watcher) Watch(s *Snapshot) {
	c := s.chain
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.watchers, w) {
		return
	}
	w.chains, c.watchers = append(w.chains, c), append(c.watchers, w)
	w.credit(c.confirmed - s.confirmed)
	if !c.loaded || c.closed || (c.end != s.end && c.confirmed == s.confirmed) {
		w.wake() // The chain has failed, or has grown by a recovery.
	}
}

// Ready delivers once enough has been confirmed, or a chain has failed or closed.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Stop ends the watching.
func (w *Watcher) Stop() {
	for _, c := range w.chains {
		c.mu.Lock()
		i := slices.Index(c.watchers, w)
		c.watchers = slices.Delete(c.watchers, i, i+1)
		c.mu.Unlock()
	}
	w.chains = nil
}

func (w *Watcher) credit(bytes int64) {
	if w.missing.Add(-bytes) <= 0 {
		w.wake()
	}
}

func (w *Watcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}
