package share

import (
	"container/list"
	"sync"

	"github.com/tidwall/btree"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// bookkeepingBytes is about what a cached batch costs beside its buffer.
const bookkeepingBytes = 256

// batchCache keeps the batches that key_shared subscriptions are working through, uncompressed.
// Each is picked from many times, a few records at a time.
type batchCache struct {
	limit int64

	mu   sync.Mutex
	used int64
	// order has every *cachedBatch, the longest unused first.
	order list.List
}

// cachedBatches is one dispatcher's share, by the entries' ends.
type cachedBatches struct {
	byEnd btree.Map[int64, *list.Element]
}

type cachedBatch struct {
	entry.Entry
	owner *cachedBatches
}

func cost(e entry.Entry) int64 { return int64(cap(e.Buffer.Bytes)) + bookkeepingBytes }

// find returns the entry that covers an offset, for the caller to release.
func (c *batchCache) find(of *cachedBatches, offset int64) (e entry.Entry, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	of.byEnd.Ascend(offset+1, func(_ int64, element *list.Element) bool {
		if cached := element.Value.(*cachedBatch); cached.First <= offset {
			c.order.MoveToBack(element)
			cached.Buffer.Retain()
			e, ok = cached.Entry, true
		}
		return false
	})
	return e, ok
}

// add takes over an entry, and returns one with the same records for the caller to release.
func (c *batchCache) add(to *cachedBatches, e entry.Entry) entry.Entry {
	stored, largest := batch.Batch(e.Payload), int(c.limit/4)
	var plain *buffer.Buffer
	if stored.Codec() != batch.Uncompressed {
		plain, _ = stored.Recode(batch.Compression{}, largest) // One that is too large is picked from as it is.
	} else if len(stored) <= largest {
		plain = buffer.Get(len(stored)) // Its own buffer may be shared with much else.
		copy(plain.Bytes, stored)
	}
	if plain == nil {
		return e
	}
	e.Buffer.Release()
	e.Payload, e.Buffer = plain.Bytes, plain
	plain.Retain()

	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := to.byEnd.Get(e.End); ok {
		c.removeLocked(old)
	}
	to.byEnd.Set(e.End, c.order.PushBack(&cachedBatch{e, to}))
	for c.used += cost(e); c.used > c.limit; {
		c.removeLocked(c.order.Front())
	}
	return e
}

func (c *batchCache) drop(of *cachedBatches) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, element := range of.byEnd.Values() {
		c.removeLocked(element)
	}
}

func (c *batchCache) removeLocked(element *list.Element) {
	cached := c.order.Remove(element).(*cachedBatch)
	cached.owner.byEnd.Delete(cached.End)
	c.used -= cost(cached.Entry)
	cached.Buffer.Release()
}
