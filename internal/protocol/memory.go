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

// memoryPool counts the memory that connections keep for as long as their clients
// choose. When it is short, the party that holds the most loses its oldest holder.
type memoryPool struct {
	mu      sync.Mutex
	shares  *fair.Pool
	holders map[string]*list.List // each party's *hold, oldest first, but for those evicted
	waiters []*holdWaiter
	shared  map[sharedSegment]int
}

// hold is what one request or one outbox has of a memoryPool. Only the pool changes it, at its owner's call.
type hold struct {
	// account is nil while nothing is held.
	account  *account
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

func newMemoryPool(most int64) *memoryPool {
	return &memoryPool{shares: fair.NewPool(most), holders: map[string]*list.List{}, shared: map[sharedSegment]int{}}
}

// await raises a hold to bytes once they fit. More than there is counts as all of it.
func (m *memoryPool) await(ctx context.Context, h *hold, a *account, bytes int64) error {
	w := &holdWaiter{hold: h, bytes: min(bytes, m.shares.Most())}
	m.mu.Lock()
	if h.account = a; m.tryRaiseLocked(w) {
		m.mu.Unlock()
		return nil
	}
	w.granted = make(chan struct{})
	m.waiters = append(m.waiters, w)
	m.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, workPatience, errNoMemory)
	defer cancel()
	for check := time.Tick(workCheckInterval); ; {
		m.evictFor(w)
		select {
		case <-w.granted:
			return nil
		case <-check:
		case <-ctx.Done():
			m.mu.Lock()
			defer m.mu.Unlock()
			m.waiters = slices.DeleteFunc(m.waiters, func(other *holdWaiter) bool { return other == w })
			return context.Cause(ctx)
		}
	}
}

func (m *memoryPool) tryRaiseLocked(w *holdWaiter) bool {
	h := w.hold
	if !m.shares.TryTake(h.account.party, w.bytes-h.bytes) {
		return false
	}
	h.bytes = w.bytes
	m.enlistLocked(h)
	return true
}

// evictFor closes as many as make room for w. Their memory counts until their handlers have returned.
func (m *memoryPool) evictFor(w *holdWaiter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	party := w.hold.account.party
	for missing := w.bytes - w.hold.bytes; !m.shares.Fits(party, missing); {
		victim := m.victimLocked(w.hold, w.bytes-w.hold.bytes)
		if victim == nil || time.Since(victim.since) < workGrace {
			return
		}
		missing -= victim.bytes
		m.delistLocked(victim)
		victim.account.evict(errParked)
	}
}

// force counts memory that is in use already, and evicts others until it fits. A write ends as its socket closes, so theirs is free at once.
func (m *memoryPool) force(h *hold, a *account, bytes int, segments [][]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h.account = a
	for _, segment := range segments {
		if len(segment) < sharedFromBytes {
			bytes += len(segment)
			continue
		}
		key := sharedSegment{a.party, &segment[0], len(segment)}
		if h.segments, m.shared[key] = append(h.segments, key), m.shared[key]+1; m.shared[key] == 1 {
			m.shares.Add(a.party, int64(key.size))
		}
	}
	h.bytes += int64(bytes)
	m.shares.Add(a.party, int64(bytes))
	m.enlistLocked(h)
	for !m.shares.Fits(a.party, 1) {
		victim := m.victimLocked(h, 0)
		if victim == nil {
			return
		}
		m.dropLocked(victim)
		victim.account.evict(errNotReading)
	}
}

// victimLocked returns the oldest hold but h of the party that would hold the most if h got more.
func (m *memoryPool) victimLocked(h *hold, more int64) *hold {
	party, most := h.account.party, m.shares.Held(h.account.party)+more
	for other := range m.holders {
		if held := m.shares.Held(other); held > most {
			party, most = other, held
		}
	}
	if holders := m.holders[party]; holders != nil {
		for e := holders.Front(); e != nil; e = e.Next() {
			if victim := e.Value.(*hold); victim != h {
				return victim
			}
		}
	}
	return nil
}

func (m *memoryPool) release(h *hold) {
	if h.account == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropLocked(h)
	h.account = nil
	m.waiters = slices.DeleteFunc(m.waiters, func(w *holdWaiter) bool {
		raised := m.tryRaiseLocked(w)
		if raised {
			close(w.granted)
		}
		return raised
	})
}

func (m *memoryPool) dropLocked(h *hold) {
	m.delistLocked(h)
	for _, key := range h.segments {
		if m.shared[key]--; m.shared[key] == 0 {
			delete(m.shared, key)
			h.bytes += int64(key.size)
		}
	}
	m.shares.Add(h.account.party, -h.bytes)
	h.bytes, h.segments = 0, nil
}

func (m *memoryPool) enlistLocked(h *hold) {
	if h.place != nil {
		return
	}
	holders := m.holders[h.account.party]
	if holders == nil {
		holders = list.New()
		m.holders[h.account.party] = holders
	}
	h.since, h.place = time.Now(), holders.PushBack(h)
}

func (m *memoryPool) delistLocked(h *hold) {
	if h.place == nil {
		return
	}
	holders := m.holders[h.account.party]
	if holders.Remove(h.place); holders.Len() == 0 {
		delete(m.holders, h.account.party)
	}
	h.place = nil
}
