// Package fetchsession keeps incremental fetch sessions (KIP-227): the broker
// remembers what a consumer asks for, and requests and replies carry only what
// has changed.
//
// A poll also reads only what may have changed. A partition whose consumer has
// caught up sleeps until it grows or fails, or the metadata changes.
//
// Invariants:
//   - A session is only a cache. A client that loses one sends a full request.
//   - A partition sleeps only while its client knows all that a read would say.
//
// Locks are taken in this order: a session's, then the cache's or a log's, then
// a session's alarm.
package fetchsession

import (
	"cmp"
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/quiremq/quire/internal/fair"
)

// evictionAge is how long a session must be unused before any other may take its
// place, and how old it must be before a larger one may.
const evictionAge = 2 * time.Minute

// Cache holds a broker's sessions.
type Cache struct {
	maxSessions, maxPartitions int

	mu          sync.Mutex
	sessions    map[int32]*session
	total       usage
	byNamespace map[string]usage
	byUse       list.List // of *session, the longest unused first
	// bySize has the sessions that were in use at evictionAge or older.
	bySize *btree.BTreeG[*session]
}

type usage struct{ sessions, partitions int }

// slot is what the cache keeps of a session, under its own lock.
type slot struct {
	id            int32
	size          int
	created, used time.Time
	use           *list.Element // nil once the session has left the cache
	established   bool          // it is in bySize
}

// NewCache returns a cache that is bounded in sessions, and in partitions over all of them.
// Namespaces share both limits.
func NewCache(maxSessions, maxPartitions int) *Cache {
	smaller := func(a, b *session) bool { return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.id, b.id)) < 0 }
	return &Cache{
		maxSessions: maxSessions, maxPartitions: maxPartitions, sessions: make(map[int32]*session), byNamespace: make(map[string]usage),
		bySize: btree.NewBTreeGOptions(smaller, btree.Options{NoLocks: true}),
	}
}

func (c *Cache) find(id int32) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sessions[id]
}

// add gives a new session its id, unless there is no room. The caller closes the evicted.
func (c *Cache) add(s *session, size int, now time.Time) (evicted []*session, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if evicted, ok = c.makeRoomLocked(s, size, now); !ok {
		return evicted, false
	}
	for s.id == 0 || c.sessions[s.id] != nil {
		s.id = rand.Int32N(math.MaxInt32)
	}
	s.size, s.created, s.used, s.use = size, now, now, c.byUse.PushBack(s)
	c.sessions[s.id] = s
	c.countLocked(s, 1, size)
	return evicted, true
}

// touch notes a session's use and size. It reports false if the session has been
// evicted, or has grown by more than there is room for.
func (c *Cache) touch(s *session, size int, now time.Time) (evicted []*session, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.use == nil {
		return nil, false
	}
	s.used = now
	c.byUse.MoveToBack(s.use)
	if size != s.size {
		c.bySize.Delete(s)
		s.established = false
		if evicted, ok = c.makeRoomLocked(s, size, now); !ok {
			return evicted, false
		}
		c.countLocked(s, 0, size-s.size)
		s.size = size
	}
	if !s.established && now.Sub(s.created) > evictionAge {
		c.bySize.Set(s)
		s.established = true
	}
	return evicted, true
}

// makeRoomLocked follows Kafka: unused sessions go first, then established ones
// of its namespace that are smaller than s. Where several must go, they must be smaller together.
func (c *Cache) makeRoomLocked(s *session, size int, now time.Time) (evicted []*session, ok bool) {
	fitsWithout := func(sessions, partitions int) bool {
		own, slots, more := c.byNamespace[s.owner.Namespace], 1-sessions, size-s.size-partitions
		hasSlot := s.use != nil || fair.Allows(int64(c.maxSessions), int64(own.sessions+slots), int64(c.total.sessions+slots))
		return hasSlot && fair.Allows(int64(c.maxPartitions), int64(own.partitions+more), int64(c.total.partitions+more))
	}
	for !fitsWithout(0, 0) && c.byUse.Len() > 0 {
		oldest := c.byUse.Front().Value.(*session)
		if now.Sub(oldest.used) <= evictionAge {
			break
		}
		c.removeLocked(oldest)
		evicted = append(evicted, oldest)
	}

	var smaller []*session
	freed := 0
	c.bySize.Scan(func(other *session) bool {
		if fitsWithout(len(smaller), freed) || freed+other.size >= size {
			return false
		}
		if other.owner.Namespace == s.owner.Namespace {
			smaller, freed = append(smaller, other), freed+other.size
		}
		return true
	})
	if !fitsWithout(len(smaller), freed) {
		return evicted, false
	}
	for _, other := range smaller {
		c.removeLocked(other)
	}
	return append(evicted, smaller...), true
}

// drop takes a session out of the cache, and closes it.
func (c *Cache) drop(s *session) {
	c.mu.Lock()
	c.removeLocked(s)
	c.mu.Unlock()
	s.close()
}

func (c *Cache) removeLocked(s *session) {
	if s.use == nil {
		return
	}
	delete(c.sessions, s.id)
	c.byUse.Remove(s.use)
	c.bySize.Delete(s)
	c.countLocked(s, -1, -s.size)
	s.use = nil
}

func (c *Cache) countLocked(s *session, sessions, partitions int) {
	own := c.byNamespace[s.owner.Namespace]
	c.total = usage{c.total.sessions + sessions, c.total.partitions + partitions}
	c.byNamespace[s.owner.Namespace] = usage{own.sessions + sessions, own.partitions + partitions}
	if own.sessions+sessions == 0 {
		delete(c.byNamespace, s.owner.Namespace)
	}
}

func closeAll(sessions []*session) {
	for _, s := range sessions {
		s.close()
	}
}
