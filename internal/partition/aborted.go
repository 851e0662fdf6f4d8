package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/quiremq/quire/internal/ledger"
)

// Aborted is a transaction whose records a consumer must skip.
type Aborted struct {
	ProducerID int64
	// First and Marker are the offsets of its first record and of its marker.
	First, Marker int64
	// stable is the last stable offset after its marker: no later abort began before that.
	stable int64
}

// abortedIndex lists the aborts of one ledger. It is part of the partition's
// state, so that of a closed ledger is the state as of that ledger's end.
type abortedIndex struct {
	// list has, by marker, all whose marker is at since or later. Readers share
	// it, so it is only appended to or replaced.
	list  []Aborted
	since int64
	// quietFrom is an offset from which on the log has no abort marker.
	quietFrom int64
	// anchored is false until a state that began from nothing has learnt where it began.
	anchored bool
}

func (x *abortedIndex) anchor(position int64) {
	if !x.anchored {
		x.since, x.quietFrom, x.anchored = position, position, true
	}
}

// overlapping appends the aborts that overlap the offsets from up to to. It
// reports whether no later ledger can have more.
func overlapping(found, list []Aborted, from, to int64) (_ []Aborted, complete bool) {
	for _, a := range list[sort.Search(len(list), func(i int) bool { return list[i].Marker >= from }):] {
		if a.First < to {
			found = append(found, a)
		}
		if a.stable >= to {
			return found, true
		}
	}
	return found, false
}

// Aborted returns, by first offset, the aborted transactions that overlap the
// offsets from up to, but without, to. That must not be above Stable.
func (c *Contents) Aborted(ctx context.Context, from, to int64) ([]Aborted, error) {
	if from >= c.aborted.quietFrom {
		return nil, nil
	}
	found, complete, err := c.abortedInClosedLedgers(ctx, from, to)
	if err != nil {
		return nil, err
	}
	if !complete {
		found, _ = overlapping(found, c.aborted.list, from, to)
	}
	slices.SortFunc(found, func(a, b Aborted) int { return cmp.Compare(a.First, b.First) })
	// A ledger with lost entries is covered twice.
	return slices.Compact(found), nil
}

func (c *Contents) abortedInClosedLedgers(ctx context.Context, from, to int64) (found []Aborted, complete bool, err error) {
	if from >= c.aborted.since {
		return nil, false, nil
	}
	for x := range c.ExtentsFrom(from) {
		if complete || x.First >= c.aborted.since {
			break
		}
		if x.Compacted || x.First == x.End {
			complete = x.Compacted && x.End >= to
			continue
		}
		index, err := c.partition.closedIndexes.load(ctx, &c.Snapshot, x)
		if err != nil {
			return nil, false, err
		}
		found, complete = overlapping(found, index.list, from, to)
		complete = complete || index.stable >= to
	}
	return found, complete, nil
}

const (
	// maxCachedAborts bounds the cache at about 8 MiB, counting indexCost for each index.
	maxCachedAborts = 1 << 18
	indexCost       = 4
)

// closedIndex is the aborted index of a closed ledger, and the last stable offset at its end.
type closedIndex struct {
	list   []Aborted
	stable int64
}

// closedIndexes caches those of a broker. A miss costs as much as a takeover's replay.
type closedIndexes struct {
	mu       sync.Mutex
	byLedger map[uint64]closedIndex
	cost     int
}

func (ci *closedIndexes) load(ctx context.Context, s *ledger.Snapshot, x ledger.Extent) (closedIndex, error) {
	ci.mu.Lock()
	index, cached := ci.byLedger[x.Ledger()]
	ci.mu.Unlock()
	if cached {
		return index, nil
	}
	var scratch Partition
	if err := s.StateAfter(ctx, x, (*chainState)(&scratch)); err != nil {
		return closedIndex{}, fmt.Errorf("read the aborted index of ledger %d: %w", x.Ledger(), err)
	}
	index = closedIndex{list: scratch.transactions.aborted.list, stable: scratch.transactions.stable(x.End)}
	ci.keep(x.Ledger(), index)
	return index, nil
}

// keep evicts at random: readers of backlogs move on, so recency would tell little.
func (ci *closedIndexes) keep(id uint64, index closedIndex) {
	ci.mu.Lock()
	defer ci.mu.Unlock()
	if _, raced := ci.byLedger[id]; raced {
		return
	}
	ci.cost += indexCost + len(index.list)
	for other, evicted := range ci.byLedger {
		if ci.cost <= maxCachedAborts {
			break
		}
		delete(ci.byLedger, other)
		ci.cost -= indexCost + len(evicted.list)
	}
	if ci.byLedger == nil {
		ci.byLedger = make(map[uint64]closedIndex)
	}
	ci.byLedger[id] = index
}
