package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
)

const (
	// ReadAttempts is how often a read is started while records are deleted or compacted under it.
	ReadAttempts = 4
	scanBytes    = 1 << 20
)

// FirstAtOrAfter returns the first record, in offset order, whose timestamp is t
// or later. As in Kafka, a transaction's marker counts as a record.
func (p *Partition) FirstAtOrAfter(ctx context.Context, t int64) (Offset, error) {
	return p.lookUp(ctx, func(s *ledger.Snapshot) (Offset, error) {
		for _, x := range liveExtents(s) {
			if x.MaxTime < t {
				continue
			}
			if found, err := firstIn(ctx, s, x, t); err != nil || found != NoOffset {
				return found, err
			}
		}
		return NoOffset, nil
	})
}

// OffsetAt is the offset of FirstAtOrAfter, or else an end that the log has had meanwhile.
func (p *Partition) OffsetAt(ctx context.Context, t int64) (int64, error) {
	end, err := p.Latest(ctx)
	if err != nil {
		return 0, err
	}
	found, err := p.FirstAtOrAfter(ctx, t)
	if found == NoOffset {
		found = end
	}
	return found.Offset, err
}

// LargestTimestamp returns the first record that has the partition's largest timestamp.
func (p *Partition) LargestTimestamp(ctx context.Context) (Offset, error) {
	return p.lookUp(ctx, func(s *ledger.Snapshot) (Offset, error) {
		// A ledger's MaxTime is only an upper bound, as that record may have been deleted.
		extents := liveExtents(s)
		slices.SortStableFunc(extents, func(a, b ledger.Extent) int { return cmp.Compare(b.MaxTime, a.MaxTime) })
		best := NoOffset
		for _, x := range extents {
			if !best.losesTo(x.MaxTime, x.First) {
				break
			}
			found, err := largestIn(ctx, s, x)
			if err != nil {
				return NoOffset, err
			}
			if found != NoOffset && best.losesTo(found.Timestamp, found.Offset) {
				best = found
			}
		}
		return best, nil
	})
}

// losesTo orders the candidates for the largest timestamp.
func (o Offset) losesTo(timestamp, offset int64) bool {
	return timestamp > o.Timestamp || timestamp == o.Timestamp && offset < o.Offset
}

// lookUp searches again if records were deleted or compacted meanwhile. It never
// answers that an offset is out of range, which no client expects of a look-up.
func (p *Partition) lookUp(ctx context.Context, search func(*ledger.Snapshot) (Offset, error)) (Offset, error) {
	s, err := p.snapshotAsOwner(ctx)
	if err != nil {
		return NoOffset, err
	}
	for range ReadAttempts {
		found, searchErr := search(&s)
		if searchErr == nil {
			return found, nil
		}
		start, superseded := s.Start(), s.Superseded()
		if s, err = p.chain.Snapshot(ctx); err != nil {
			return NoOffset, err
		}
		if s.Start() == start && !superseded {
			return NoOffset, searchErr
		}
	}
	return NoOffset, fmt.Errorf("%w: the log keeps changing", ledger.ErrUnavailable)
}

// liveExtents returns the ledgers that hold offsets, cut off at the log's start.
func liveExtents(s *ledger.Snapshot) []ledger.Extent {
	extents := s.Extents()
	for i := range extents {
		extents[i].First = max(extents[i].First, s.Start())
	}
	return slices.DeleteFunc(extents, func(x ledger.Extent) bool { return x.First >= x.End })
}

func firstIn(ctx context.Context, s *ledger.Snapshot, x ledger.Extent, t int64) (Offset, error) {
	from, err := s.SeekTime(ctx, t, x.First)
	if err != nil {
		return NoOffset, err
	}
	found := NoOffset
	err = scan(ctx, s, from, x.End, func(b batch.Batch) (bool, error) {
		offset, timestamp, ok, err := b.FirstAtOrAfter(t, from)
		if ok {
			found = Offset{Offset: offset, Timestamp: timestamp, Epoch: b.LeaderEpoch()}
		}
		return !ok, err
	})
	return found, err
}

// largestIn reads one batch, unless the record with the ledger's MaxTime is gone.
func largestIn(ctx context.Context, s *ledger.Snapshot, x ledger.Extent) (Offset, error) {
	from, err := s.SeekTime(ctx, x.MaxTime, x.First)
	if err != nil {
		return NoOffset, err
	}
	best := NoOffset
	consider := func(b batch.Batch) (more bool, err error) {
		if best.losesTo(b.MaxTimestamp(), b.BaseOffset()) {
			err = b.Walk(func(r batch.Record) bool {
				if r.Offset >= x.First && best.losesTo(r.Timestamp, r.Offset) {
					best = Offset{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: b.LeaderEpoch()}
				}
				return true
			})
		}
		return best.Timestamp < x.MaxTime, err
	}
	if err = scan(ctx, s, from, x.End, consider); err == nil && best.Timestamp < x.MaxTime {
		err = scan(ctx, s, x.First, from, consider)
	}
	return best, err
}

// scan shows visit the batches that cover the offsets between from and end, until
// it wants no more. It reads the first alone, which is most often enough.
func scan(ctx context.Context, s *ledger.Snapshot, from, end int64, visit func(batch.Batch) (more bool, err error)) error {
	for more, maxBytes := true, 0; more && from < end; maxBytes = scanBytes {
		entries, err := s.Read(ctx, from, maxBytes, true)
		if err != nil || len(entries) == 0 {
			return err
		}
		for i := 0; i < len(entries) && more && from < end && err == nil; i++ {
			var b batch.Batch
			if b, err = batch.Stored(entries[i].Payload); err == nil {
				more, err = visit(b)
			}
			from = entries[i].End
		}
		entry.Release(entries)
		if err != nil {
			return fmt.Errorf("search the batch before offset %d: %w", from, err)
		}
	}
	return nil
}
