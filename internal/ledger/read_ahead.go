package ledger

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// aheadLifetime is how long entries wait for their reader. It also bounds what wrong guesses cost.
	aheadLifetime = 2 * time.Second
	// aheadWorkers is how many reads are made at once: enough to keep a disk busy.
	aheadWorkers = 8
	// minAheadCost bounds the number of reads that are held.
	minAheadCost = 16 << 10
)

// readAhead holds stored entries that a reader is expected to ask for next.
// They are confirmed and named by their ledger, so they never go stale.
type readAhead struct {
	limit int

	mu    sync.Mutex
	used  int
	reads map[aheadKey]*aheadRead
	// leftovers are the reads that a reader took only part of, and that nobody has announced since. They give way.
	leftovers map[*aheadRead]struct{}
	// waiting have not been started, and are in the order in which they will be needed.
	waiting  []*aheadRead
	workers  int
	expiring bool
}

type aheadKey struct {
	ledger   uint64
	position int64
}

type aheadRead struct {
	aheadKey
	from     reader
	maxBytes int
	cost     int
	expires  time.Time
	// done is nil until the read starts. Once it is closed, entries belong to whoever takes the read out of reads.
	done    chan struct{}
	entries []entry.Entry
}

// ReadAhead starts the read that Read would need, if there is room
// to hold its entries. It returns about how many bytes Read will yield.
func (s *Snapshot) ReadAhead(position int64, maxBytes int) int {
	if position < s.Start() || position >= s.end {
		return 0
	}
	c := s.chain.client
	x, next := s.extentAt(position)
	expected := int(min(s.BytesBetween(position, x.End), int64(maxBytes)))
	switch {
	case next > position || c.cache.Covers(&s.chain.tail, position):
	case x.ledger.Evicted():
		c.prefetch(x.ledger, position, maxBytes)
	default:
		from := s.reader(x)
		from.hurriedTo = time.Now() // Its reader will wait for it, and may not wait for the object store.
		c.expect(&aheadRead{aheadKey: aheadKey{x.ledger.Id, position}, from: from, maxBytes: maxBytes})
	}
	return expected
}

func (c *Client) expect(r *aheadRead) {
	a := &c.ahead
	a.mu.Lock()
	defer a.mu.Unlock()
	// What an earlier reader has left is the start of this read.
	for held := a.reads[r.aheadKey]; held != nil; held = a.reads[r.aheadKey] {
		delete(a.leftovers, held)
		if len(held.entries) == 0 || held.entries[len(held.entries)-1].ID == r.from.last || 2*held.cost > r.maxBytes {
			return
		}
		r.position, r.maxBytes = held.entries[len(held.entries)-1].End, r.maxBytes-held.cost
	}
	for left := range a.leftovers {
		if a.used+r.maxBytes <= a.limit {
			break
		}
		a.removeLocked(left)
		entry.Release(left.entries)
	}
	if !c.holdLocked(r, r.maxBytes) {
		return
	}
	a.waiting = append(a.waiting, r)
	if a.workers < aheadWorkers && c.spawn(a.work) {
		a.workers++
	}
}

// keepAhead takes over entries that were read ahead and not wanted yet.
func (c *Client) keepAhead(entries []entry.Entry) {
	r := &aheadRead{aheadKey: aheadKey{entries[0].Ledger, entries[0].First}, entries: entries, done: make(chan struct{})}
	close(r.done)
	c.ahead.mu.Lock()
	defer c.ahead.mu.Unlock()
	if c.ahead.reads[r.aheadKey] != nil || !c.holdLocked(r, entry.PayloadBytes(entries)) {
		entry.Release(entries)
		return
	}
	c.ahead.leftovers[r] = struct{}{}
}

// holdLocked reports false if there is no room, or the client is closed.
func (c *Client) holdLocked(r *aheadRead, bytes int) bool {
	a := &c.ahead
	r.cost, r.expires = max(bytes, minAheadCost), time.Now().Add(aheadLifetime)
	if a.used+r.cost > a.limit {
		return false
	}
	if a.expiring = a.expiring || c.spawn(a.expire); a.expiring {
		a.reads[r.aheadKey], a.used = r, a.used+r.cost
	}
	return a.expiring
}

func (a *readAhead) removeLocked(r *aheadRead) {
	delete(a.reads, r.aheadKey)
	delete(a.leftovers, r)
	a.used -= r.cost
	if r.done == nil {
		a.waiting = slices.DeleteFunc(a.waiting, func(other *aheadRead) bool { return other == r })
	}
}

func (a *readAhead) work(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.waiting) > 0 && ctx.Err() == nil {
		r := a.waiting[0]
		a.waiting, r.done = slices.Delete(a.waiting, 0, 1), make(chan struct{})
		a.mu.Unlock()
		reading, cancel := context.WithTimeout(ctx, aheadLifetime)
		found, _ := r.from.fromPosition(reading, r.position, r.maxBytes) // The reader will meet any failure itself.
		cancel()
		a.mu.Lock()
		if cost := max(entry.PayloadBytes(found), minAheadCost); a.reads[r.aheadKey] == r && a.used+cost-r.cost <= a.limit {
			r.entries, r.cost, a.used = found, cost, a.used+cost-r.cost
		} else {
			entry.Release(found)
		}
		close(r.done)
	}
	a.workers--
}

// take returns consecutive entries from the one that covers the position on, or none.
func (a *readAhead) take(ctx context.Context, key aheadKey) []entry.Entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.reads[key]
	if r != nil && r.done != nil && r.entries == nil {
		done := r.done
		a.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		a.mu.Lock()
	}
	if r == nil || a.reads[key] != r {
		return nil
	}
	a.removeLocked(r)
	return r.entries
}

// expire runs for as long as anything is held.
func (a *readAhead) expire(ctx context.Context) {
	for more := true; more; {
		closed := !pace.Sleep(ctx, aheadLifetime/2)
		a.mu.Lock()
		now := time.Now()
		for _, r := range a.reads {
			if closed || now.After(r.expires) {
				a.removeLocked(r)
				entry.Release(r.entries)
			}
		}
		more = len(a.reads) > 0
		a.expiring = more
		a.mu.Unlock()
	}
}
