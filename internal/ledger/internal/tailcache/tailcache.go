// Package tailcache keeps the newest confirmed entries of all chains within one
// bound, so that consumers who keep up never cause a read from a bookie.
package tailcache

import (
	"sort"
	"sync"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/fifo"
)

// bookkeepingBytes is about what an entry costs beside its buffer.
const bookkeepingBytes = 256

// Cache evicts in order of arrival. It is safe for concurrent use.
type Cache struct {
	limit int64

	mu    sync.Mutex
	used  int64
	order fifo.Queue[*Tail] // the tail of each entry held, oldest first
}

// Tail is one chain's share of a cache, in order of position. It may have gaps.
// The zero value is empty.
type Tail struct {
	entries fifo.Queue[entry.Entry]
}

// New returns a cache of at most limit bytes.
func New(limit int64) *Cache { return &Cache{limit: limit} }

// Add caches an entry that lies after all others in its tail.
func (c *Cache) Add(t *Tail, e entry.Entry) {
	if int64(len(e.Payload)) > c.limit/4 {
		return
	}
	if e.Buffer != nil && 2*len(e.Payload) >= cap(e.Buffer.Bytes) {
		e.Buffer.Retain()
	} else {
		// Sharing would pin a buffer that mostly holds other partitions' bytes.
		e.Buffer = buffer.Get(len(e.Payload))
		copy(e.Buffer.Bytes, e.Payload)
		e.Payload = e.Buffer.Bytes
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	t.entries.Push(e)
	c.order.Push(t)
	c.used += cost(e)
	c.shrinkLocked(c.limit)
}

// Read appends to into the cached entries that run on without a gap from the
// one that covers position, for as long as take accepts them.
func (c *Cache) Read(t *Tail, position int64, into []entry.Entry, take func(*entry.Entry) bool) []entry.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := t.entries.Len()
	for i := sort.Search(held, func(i int) bool { return t.entries.At(i).End > position }); i < held; i++ {
		e := t.entries.At(i)
		if e.First > position || !take(e) {
			break
		}
		e.Buffer.Retain()
		into, position = append(into, *e), e.End
	}
	return into
}

// Covers reports whether an entry that covers position is cached.
func (c *Cache) Covers(t *Tail, position int64) (covered bool) {
	c.Read(t, position, nil, func(*entry.Entry) bool {
		covered = true
		return false
	})
	return covered
}

// Bytes returns the memory in use.
func (c *Cache) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// Clear releases all entries.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shrinkLocked(0)
}

func (c *Cache) shrinkLocked(limit int64) {
	for c.used > limit {
		oldest := c.order.Pop().entries.Pop()
		c.used -= cost(oldest)
		oldest.Buffer.Release()
	}
}

func cost(e entry.Entry) int64 { return int64(cap(e.Buffer.Bytes)) + bookkeepingBytes }
