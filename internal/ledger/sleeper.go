package ledger

import "slices"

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
