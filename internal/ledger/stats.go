package ledger

import (
	"sync/atomic"
	"time"
)

// Stats describes a client's caches and its repair. The totals count from its start.
type Stats struct {
	// Each of the two caches may hold CacheLimitBytes.
	TailCacheBytes, ReadAheadBytes, CacheLimitBytes int64
	// These total the payloads that Read has returned, by where it found them.
	FromTailCache, FromReadAhead, FromBookies, FromObjects int64
	// RepairedBytes totals the payloads that repair has had synced, once for each copy.
	RepairedBytes int64
	// RepairQueue is the ledgers that repair is copying, or that wait for their turn.
	RepairQueue int
}

type totals struct {
	fromTailCache, fromReadAhead, fromBookies, fromObjects, repaired atomic.Int64
}

// Stats takes the same short time however many chains there are.
func (c *Client) Stats() Stats {
	s := Stats{
		TailCacheBytes: c.cache.Bytes(), CacheLimitBytes: int64(c.ahead.limit),
		FromTailCache: c.totals.fromTailCache.Load(), FromReadAhead: c.totals.fromReadAhead.Load(),
		FromBookies: c.totals.fromBookies.Load(), FromObjects: c.totals.fromObjects.Load(),
		RepairedBytes: c.totals.repaired.Load(),
	}
	c.ahead.mu.Lock()
	s.ReadAheadBytes = int64(c.ahead.used)
	c.ahead.mu.Unlock()
	c.repairs.mu.Lock()
	defer c.repairs.mu.Unlock()
	s.RepairQueue = len(c.repairs.mends.ledgers) + c.repairs.mends.workers
	return s
}

// countStored counts entries that were not in the tail cache.
func (t *totals) countStored(bytes int, wasAhead, evicted bool) {
	switch {
	case wasAhead:
		t.fromReadAhead.Add(int64(bytes))
	case evicted:
		t.fromObjects.Add(int64(bytes))
	default:
		t.fromBookies.Add(int64(bytes))
	}
}

// TierStats describes the chains that a broker owns, counting one copy of each ledger's records.
type TierStats struct {
	// A ledger that is in both tiers counts in both.
	LocalBytes, RemoteBytes int64
	// LagBytes are due for upload, and the oldest of them have been since Lag.
	LagBytes int64
	Lag      time.Duration

	CacheBytes, CacheLimitBytes int64
	DamagedLedgers              int
	// Failure is why the last upload failed, or empty if it did not.
	Failure string
}

// TierStats returns them as of the last round, or zeros if there is no object store.
func (c *Client) TierStats() TierStats {
	if c.objects == nil {
		return TierStats{}
	}
	stats, damaged := *c.objects.stats.Load(), map[uint64]bool{}
	for _, d := range c.objects.damages() {
		damaged[d.Ledger] = true
	}
	stats.CacheBytes, stats.CacheLimitBytes = c.objects.cache.Bytes(), c.objects.cache.Limit()
	stats.DamagedLedgers = len(damaged)
	return stats
}
