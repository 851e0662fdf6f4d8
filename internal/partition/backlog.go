package partition

import (
	"context"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/ledger"
	"github.com/quiremq/quire/protocol/batch"
)

// Backlog is what lies from an offset on.
type Backlog struct {
	// Offset has been brought between Start and End.
	Start, Offset, End int64
	// Bytes counts the whole of the batch that Offset lies in.
	Bytes int64
	// Timestamp is the first record's, or -1.
	Timestamp int64
	// first and next are where that batch begins and ends.
	first, next int64
}

// BacklogAt measures what a consumer at an offset has yet to read.
func (p *Partition) BacklogAt(ctx context.Context, offset int64) (found Backlog, err error) {
	_, err = p.lookUp(ctx, func(s *ledger.Snapshot) (Offset, error) {
		found, err = backlogAt(ctx, s, offset)
		return NoOffset, err
	})
	return found, err
}

func backlogAt(ctx context.Context, s *ledger.Snapshot, offset int64) (Backlog, error) {
	offset = min(max(offset, s.Start()), s.End())
	found := Backlog{Start: s.Start(), Offset: offset, End: s.End(), Timestamp: -1, first: offset, next: s.End()}
	entries, err := s.Read(ctx, offset, 0, true)
	defer entry.Release(entries)
	if err != nil || len(entries) == 0 || entries[0].ID == entry.None {
		return found, err
	}
	e := &entries[0]
	found.first, found.next = min(e.First, offset), e.End
	found.Bytes = s.BytesOfLedgersFrom(e.First) - e.Bytes + int64(len(e.Payload))
	_, timestamp, ok, err := batch.Batch(e.Payload).FirstAtOrAfter(-1, offset)
	if ok {
		found.Timestamp = timestamp
	}
	return found, err
}

// firstWithin returns the first offset whose backlog is within a quota, given one that is not.
func firstWithin(ctx context.Context, s *ledger.Snapshot, over Backlog, quota int64) (int64, error) {
	low, high := over.next, s.End()
	for low < high {
		middle, err := backlogAt(ctx, s, low+(high-low)/2)
		if err != nil {
			return 0, err
		}
		if middle.Bytes > quota {
			low = middle.next
		} else {
			high = max(middle.first, low)
		}
	}
	return high, nil
}
