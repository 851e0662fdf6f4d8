package protocol

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/fair"
)

const (
	// A request that finds no memory waits for workPatience. Meanwhile those that have
	// had theirs for workGrace make way, which is longer than clients park their fetches.
	workPatience      = 5 * time.Second
	workGrace         = time.Second
	workCheckInterval = 250 * time.Millisecond

	// sharedFromBytes is the size from which a segment counts once, however many replies have it.
	sharedFromBytes = 64 << 10
)

var (
	errNoMemory   = errors.New("the memory for requests is used up: send smaller or fewer, or raise --memory")
	errParked     = errors.New("its request has held memory for long, and others wait for that: see --memory")
	errNotReading = errors.New("the memory for replies is used up, and this client has left its own unread the longest: see --memory")
)

// holdings counts the memory that connections keep for as long as their clients
// choose. When it is short, the party that holds the most loses its oldest holder.
type holdings struct {
	mu      sync.Mutex
	pool    *fair.Pool
	holders map[string]*list.List // each party's *hold, oldest first, but for those evicted
	waiters []*holdWaiter
	shared  map[sharedSegment]int
}

// hold is what one request or one outbox has of the holdings. Only they change it, at its owner's call.
type hold struct {
	// tab is nil while nothing is held.
	tab      *tab
	bytes    int64
	segments []sharedSegment
	since    time.Time
	place    *list.Element
}

type sharedSegment struct {
	party string
	start *byte
	size  int
}

type holdWaiter struct {
	hold    *hold
	bytes   int64
	granted chan struct{}
}

func newHoldings(most int64) *holdings {
	return &holdings{pool: fair.NewPool(most), holders: map[string]*list.List{}, shared: map[sharedSegment]int{}}
}

// await raises a hold to bytes once they fit. More than there is counts as all of it.
func (hs *holdings) await(ctx context.Context, h *hold, t *tab, bytes int64) error {
	w := &holdWaiter{hold: h, bytes: min(bytes, hs.pool.Most())}
	hs.mu.Lock()
	if h.tab = t; hs.tryRaiseLocked(w) {
		hs.mu.Unlock()
		return nil
	}
	w.granted = make(chan struct{})
	hs.waiters = append(hs.waiters, w)
	hs.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, workPatience, errNoMemory)
	defer cancel()
	for check := time.Tick(workCheckInterval); ; {
		hs.evictFor(w)
		select {
		case <-w.granted:
			return nil
		case <-check:
		case <-ctx.Done():
			hs.mu.Lock()
			defer hs.mu.Unlock()
			hs.waiters = slices.DeleteFunc(hs.waiters, func(other *holdWaiter) bool { return other == w })
			return context.Cause(ctx)
		}
	}
}

func (hs *holdings) tryRaiseLocked(w *holdWaiter) bool {
	h := w.hold
	if !hs.pool.TryTake(h.tab.party, w.bytes-h.bytes) {
		return false
	}
	h.bytes = w.bytes
	hs.enlistLocked(h)
	return true
}

// evictFor closes as many as make room for w. Their memory counts until their handlers have returned.
func (hs *holdings) evictFor(w *holdWaiter) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	party := w.hold.tab.party
	for missing := w.bytes - w.hold.bytes; !hs.pool.Fits(party, missing); {
		victim := hs.victimLocked(w.hold, w.bytes-w.hold.bytes)
		if victim == nil || time.Since(victim.since) < workGrace {
			return
		}
		missing -= victim.bytes
		hs.delistLocked(victim)
		victim.tab.evict(errParked)
	}
}

// force counts memory that is in use already, and evicts others until it fits. A write ends as its socket closes, so theirs is free at once.
func (hs *holdings) force(h *hold, t *tab, bytes int, segments [][]byte) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.tab = t
	for _, segment := range segments {
		if len(segment) < sharedFromBytes {
			bytes += len(segment)
			continue
		}
		key := sharedSegment{t.party, &segment[0], len(segment)}
		if h.segments, hs.shared[key] = append(h.segments, key), hs.shared[key]+1; hs.shared[key] == 1 {
			hs.pool.Add(t.party, int64(key.size))
		}
	}
	h.bytes += int64(bytes)
	hs.pool.Add(t.party, int64(bytes))
	hs.enlistLocked(h)
	for !hs.pool.Fits(t.party, 1) {
		victim := hs.victimLocked(h, 0)
		if victim == nil {
			return
		}
		hs.dropLocked(victim)
		victim.tab.evict(errNotReading)
	}
}

// victimLocked returns the oldest hold but h of the party that would hold the most if h got more.
func (hs *holdings) victimLocked(h *hold, more int64) *hold {
	party, most := h.tab.party, hs.pool.Held(h.tab.party)+more
	for other := range hs.holders {
		if held := hs.pool.Held(other); held > most {
			party, most = other, held
		}
	}
	if holders := hs.holders[party]; holders != nil {
		for e := holders.Front(); e != nil; e = e.Next() {
			if victim := e.Value.(*hold); victim != h {
				return victim
			}
		}
	}
	return nil
}

func (hs *holdings) release(h *hold) {
	if h.tab == nil {
		return
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.dropLocked(h)
	h.tab = nil
	hs.waiters = slices.DeleteFunc(hs.waiters, func(w *holdWaiter) bool {
		raised := hs.tryRaiseLocked(w)
		if raised {
			close(w.granted)
		}
		return raised
	})
}

func (hs *holdings) dropLocked(h *hold) {
	hs.delistLocked(h)
	for _, key := range h.segments {
		if hs.shared[key]--; hs.shared[key] == 0 {
			delete(hs.shared, key)
			h.bytes += int64(key.size)
		}
	}
	hs.pool.Add(h.tab.party, -h.bytes)
	h.bytes, h.segments = 0, nil
}

func (hs *holdings) enlistLocked(h *hold) {
	if h.place != nil {
		return
	}
	holders := hs.holders[h.tab.party]
	if holders == nil {
		holders = list.New()
		hs.holders[h.tab.party] = holders
	}
	h.since, h.place = time.Now(), holders.PushBack(h)
}

func (hs *holdings) delistLocked(h *hold) {
	if h.place == nil {
		return
	}
	holders := hs.holders[h.tab.party]
	if holders.Remove(h.place); holders.Len() == 0 {
		delete(hs.holders, h.tab.party)
	}
	h.place = nil
}
