package kafkacompat

import (
	"context"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
)

const (
	// unbudgetedFetchBytes is what a reply may hold, beside its first batch, while
	// the budget is spent. So stalled consumers slow the others but never stop them.
	unbudgetedFetchBytes = 64 << 10
	// A first batch is read whatever its size, so beyond the budget fetches take turns at that:
	// one at a time for each turnBytes of the budget. One that gets no turn in turnPatience returns empty.
	turnBytes    = 4 << 20
	turnPatience = time.Second
	// A batch's size is known only once it has been read. After freeMisses
	// partitions whose next batch did not fit, each further one uses up the room
	// that it was offered. Else a nearly full reply would read a batch of every
	// remaining partition, only to drop it.
	freeMisses = 4
	// readingPatience is how long a Fetch that has records goes on to read more.
	readingPatience = 2 * time.Second
)

// readRecords reads within the request's limits and the broker's budget. The
// reply's first batch is sent whatever its size, or its consumer would stall.
func (f *fetchRead) readRecords(ctx context.Context, s *ledger.Snapshot, offset int64, limit int) ([]entry.Entry, error) {
	room := f.maxBytes - f.bytes
	if room < limit && room < f.crumbBytes || f.bytes > 0 && time.Since(f.started) > readingPatience {
		room = 0
	}
	limit = max(0, min(limit, room))
	offered, reserved := limit, limit
	if !f.budget.TryTake(f.namespace, int64(reserved)) {
		if f.bytes == 0 && !f.awaitTurn(ctx) {
			return nil, nil
		}
		reserved, limit = 0, min(limit, unbudgetedFetchBytes-f.bytes)
	}
	batches, err := s.Read(ctx, offset, limit, f.bytes == 0)
	if err == nil && len(batches) == 0 {
		if f.misses++; f.misses > freeMisses {
			f.maxBytes -= offered
		}
	}
	size := 0
	for i := range batches {
		size += len(batches[i].Payload)
	}
	kept := min(size, reserved)
	f.budget.Add(f.namespace, int64(kept-reserved))
	f.bytes, f.budgeted = f.bytes+size, f.budgeted+kept
	return batches, err
}

func (f *fetchRead) awaitTurn(ctx context.Context) bool {
	if !f.askedForTurn {
		ctx, cancel := context.WithTimeout(ctx, turnPatience)
		defer cancel()
		f.askedForTurn, f.hasTurn = true, f.turns.Acquire(ctx, turnBytes) == nil
	}
	return f.hasTurn
}

func (f *fetchRead) endTurn() {
	if f.hasTurn {
		f.turns.Release(turnBytes)
	}
}

func (f *fetchRead) release() {
	for _, batches := range f.batches {
		entry.Release(batches)
	}
	f.budget.Add(f.namespace, -int64(f.budgeted))
	f.batches, f.budgeted = nil, 0
}
