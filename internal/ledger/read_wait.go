package ledger

import (
	"slices"
	"sync/atomic"

	"github.com/quiremq/quire/internal/pace"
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
func (w *Watcher) Watch(s *Snapshot) { w.WatchUntil(s, nil) }

// WatchUntil counts no bytes of the chain, and instead makes the watcher ready once
// reached holds for its confirmed end. That is called with the chain's lock held.
func (w *Watcher) WatchUntil(s *Snapshot, reached func(end int64) bool) {
	c := s.chain
	c.mu.Lock()
	defer c.mu.Unlock()
	if w.indexIn(c) >= 0 {
		return
	}
	added := watch{Watcher: w, reached: reached}
	w.chains, c.watchers = append(w.chains, c), append(c.watchers, added)
	if !c.loaded || c.closed || (c.end != s.end && c.confirmed == s.confirmed) {
		w.wake() // The chain has failed, or has grown by a recovery.
	} else {
		added.advance(c.confirmed-s.confirmed, c.end)
	}
}

func (w *Watcher) indexIn(c *Chain) int {
	return slices.IndexFunc(c.watchers, func(other watch) bool { return other.Watcher == w })
}

// Ready delivers once enough has been confirmed, or a chain has failed or closed.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Stop ends the watching.
func (w *Watcher) Stop() {
	for _, c := range w.chains {
		c.mu.Lock()
		i := w.indexIn(c)
		c.watchers = slices.Delete(c.watchers, i, i+1)
		c.mu.Unlock()
	}
	w.chains = nil
}

// watch is a watcher as one chain sees it.
type watch struct {
	*Watcher
	reached func(end int64) bool
}

func (w watch) advance(bytes, end int64) {
	if w.reached == nil && w.missing.Add(-bytes) <= 0 || w.reached != nil && w.reached(end) {
		w.wake()
	}
}

func (w *Watcher) wake() { pace.Nudge(w.ready) }

// Sleeper is a reader that has come to a chain's end, and looks at it no more
// until it is woken. Unlike a Watcher it may outlast many requests, and one that
// is left behind costs the chain's writes a single call.
type Sleeper interface {
	// Wake is called with the chain's lock held, and must neither block nor call the chain.
	Wake()
}

// Sleep has s woken, once, when the chain next grows, fails or closes. It does
// nothing, and reports false, unless the chain is in service and ends at end.
func (c *Chain) Sleep(s Sleeper, end int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.loaded || c.closed || c.end != end {
		return false
	}
	if !slices.Contains(c.sleepers, s) {
		c.sleepers = append(c.sleepers, s)
	}
	return true
}

// CancelSleep forgets s, if it has not been woken yet.
func (c *Chain) CancelSleep(s Sleeper) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.sleepers, s); i >= 0 {
		c.sleepers = slices.Delete(c.sleepers, i, i+1)
	}
}

func (c *Chain) wakeSleepersLocked() {
	for _, s := range c.sleepers {
		s.Wake()
	}
	clear(c.sleepers)
	c.sleepers = c.sleepers[:0]
}

// wakeReadersLocked tells all who wait for entries that none will come.
func (c *Chain) wakeReadersLocked() {
	for _, w := range c.watchers {
		w.wake()
	}
	c.wakeSleepersLocked()
}
