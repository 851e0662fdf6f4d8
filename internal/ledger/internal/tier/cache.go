package tier

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/objectstore"
	"github.com/quiremq/quire/internal/pace"
)

const (
	concurrentDownloads = 32
	// leastPendingCost bounds the number of downloads that wait, and leastCost that of the pieces held.
	leastPendingCost, leastCost = 64 << 10, 1 << 10
	// parsedEntryBytes is the memory of an entry.Entry.
	parsedEntryBytes = 112
	// failurePause is how long a failure is the answer, before the store is asked again.
	failurePause = time.Second
	// What nobody has read for idleTime is dropped.
	idleTime = 30 * time.Second
)

// CacheConfig is what a Cache needs.
type CacheConfig struct {
	Store objectstore.Store
	Keys  Keys
	// Bytes bounds what is held and what is being downloaded, together. One block may exceed it.
	Bytes int64
	// Spawn runs a task that its owner will end, and reports false if that has happened.
	Spawn func(func(context.Context)) bool
	// Damaged is told of each damage once, on a goroutine of Spawn's.
	Damaged func(context.Context, Damage)
}

// Cache reads ledgers from their objects. Those never change, so nothing in it goes stale.
type Cache struct {
	cfg       CacheConfig
	downloads chan struct{}

	mu     sync.Mutex
	pieces map[pieceKey]*piece
	// settled has the pieces that are no longer pending, the last used first.
	settled list.List
	// Of the bytes, pending are being downloaded, and unread were asked for by no reader yet.
	bytes, pending, unread int64
	// quietSince is when the store last delivered, or was first asked after a rest.
	quietSince time.Time
	failing    bool
	streams    streamCount
	damage     map[pieceKey]Damage
	expiring   bool
}

type pieceKey struct {
	object uint64
	offset int64
}

// piece is an index or a block. The cache's lock guards it.
type piece struct {
	pieceKey
	cost   int64
	unread bool
	usedAt time.Time
	// done is closed, and place is set, once there is an outcome.
	done  chan struct{}
	place *list.Element
	outcome
}

// outcome has an error, an index, or a block's entries and the buffer that they lie in.
type outcome struct {
	err     error
	index   *index
	entries []entry.Entry
	buffer  *buffer.Buffer
}

func (o *outcome) cost() int64 {
	cost := leastCost + parsedEntryBytes*cap(o.entries)
	if o.buffer != nil {
		cost += cap(o.buffer.Bytes)
	}
	if o.index != nil {
		cost += 2 * rowBytes * len(o.index.rows)
	}
	return int64(cost)
}

// NewCache returns an empty one, which has no goroutine.
func NewCache(cfg CacheConfig) *Cache {
	return &Cache{cfg: cfg, downloads: make(chan struct{}, concurrentDownloads), pieces: map[pieceKey]*piece{}, damage: map[pieceKey]Damage{}}
}

// findLocked returns nil also in place of a failure that is old enough to be tried again.
func (c *Cache) findLocked(key pieceKey) *piece {
	p := c.pieces[key]
	if p != nil && p.err != nil && time.Since(p.usedAt) > failurePause {
		c.dropLocked(p)
		return nil
	}
	return p
}

// admitLocked returns a pending piece, or nil if there is no room. What no reader waits for may take only half.
func (c *Cache) admitLocked(key pieceKey, size int64, awaited bool) *piece {
	cost := max(size, leastPendingCost)
	if c.pending > 0 && c.pending+cost > c.cfg.Bytes || !awaited && c.unread+cost > c.cfg.Bytes/2 {
		return nil
	}
	if c.expiring = c.expiring || c.cfg.Spawn(c.expire); c.pending == 0 {
		c.quietSince = time.Now()
	}
	p := &piece{pieceKey: key, unread: !awaited, done: make(chan struct{})}
	c.pieces[key], c.pending = p, c.pending+cost
	c.chargeLocked(p, cost)
	c.shrinkLocked()
	return p
}

func (c *Cache) chargeLocked(p *piece, cost int64) {
	if c.bytes += cost - p.cost; p.unread {
		c.unread += cost - p.cost
	}
	p.cost = cost
}

func (c *Cache) shrinkLocked() {
	for c.bytes > c.cfg.Bytes && c.settled.Len() > 0 {
		c.dropLocked(c.settled.Back().Value.(*piece))
	}
}

func (c *Cache) settleLocked(p *piece, o outcome) {
	c.pending -= p.cost
	c.chargeLocked(p, o.cost())
	c.shrinkLocked() // Before it joins, so that its reader finds it.
	p.outcome, p.usedAt, p.place = o, time.Now(), c.settled.PushFront(p)
	close(p.done)
}

func (c *Cache) touchLocked(p *piece) {
	if p.unread {
		p.unread, c.unread = false, c.unread-p.cost
	}
	if p.place != nil && p.err == nil {
		p.usedAt = time.Now()
		c.settled.MoveToFront(p.place)
	}
}

func (c *Cache) dropLocked(p *piece) {
	c.chargeLocked(p, 0)
	c.settled.Remove(p.place)
	delete(c.pieces, p.pieceKey)
	p.buffer.Release()
	p.buffer, p.entries = nil, nil
}

// expire runs for as long as anything is held.
func (c *Cache) expire(ctx context.Context) {
	for more := true; more && pace.Sleep(ctx, idleTime/4); {
		c.mu.Lock()
		c.dropUsedBeforeLocked(time.Now().Add(-idleTime))
		more = len(c.pieces) > 0
		c.expiring = more
		c.mu.Unlock()
	}
}

func (c *Cache) dropUsedBeforeLocked(t time.Time) {
	for last := c.settled.Back(); last != nil && !last.Value.(*piece).usedAt.After(t); last = c.settled.Back() {
		c.dropLocked(last.Value.(*piece))
	}
}

// Clear drops everything, once the tasks have ended.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropUsedBeforeLocked(time.Now())
}

// Limit returns the bound on Bytes.
func (c *Cache) Limit() int64 { return c.cfg.Bytes }

// Bytes returns what is held or being downloaded.
func (c *Cache) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}
