package partition

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
)

const (
	// coldPatience is how long a measure waits for the object store before it is estimated.
	coldPatience = time.Second
	// maxColdMeasures of a partition are remembered, so that cursors at rest there cost no downloads.
	maxColdMeasures = 8
	// maxMarkers in a row are passed over for a backlog's timestamp. Each costs a read, or a cold measure.
	maxMarkers = 4
)

// Backlog is what lies from an offset on.
type Backlog struct {
	// Offset has been brought between Start and End.
	Start, Offset, End int64
	// Bytes counts the whole of the batch that Offset lies in.
	Bytes int64
	// Timestamp is the first record's, or -1.
	Timestamp int64
	// first and next are where that batch begins and ends, in that ledger.
	first, next int64
	in          uint64
	// marker says that the batch only ends a transaction.
	marker bool
}

// coldMeasure is what was read at an offset of an evicted ledger, which never changes.
type coldMeasure struct {
	ledger uint64
	offset int64
	// bytesBefore are the ledger's before the offset's batch.
	bytesBefore, timestamp int64
	marker                 bool
}

// BacklogAt measures what a consumer at an offset has yet to read. It estimates what the object store does not deliver.
func (p *Partition) BacklogAt(ctx context.Context, offset int64) (found Backlog, err error) {
	_, err = p.lookUp(ctx, func(s *ledger.Snapshot) (Offset, error) {
		found, err = p.backlogInEitherTier(ctx, s, offset)
		// Many consumers commit the offset after their last record. They are not late for a marker that lies there.
		for at, passed := found, 0; err == nil && at.marker && passed < maxMarkers; passed++ {
			at, err = p.backlogInEitherTier(ctx, s, at.next)
			found.Timestamp = at.Timestamp
		}
		return NoOffset, err
	})
	return found, err
}

func (p *Partition) backlogInEitherTier(ctx context.Context, s *ledger.Snapshot, offset int64) (Backlog, error) {
	found, cold := estimateIfCold(s, offset)
	if !cold {
		return readBacklog(ctx, s, offset)
	}
	var known []coldMeasure
	if stored := p.coldMeasures.Load(); stored != nil {
		known = *stored
	}
	all := s.BytesOfLedgersFrom(found.Offset)
	if i := slices.IndexFunc(known, func(m coldMeasure) bool { return m.ledger == found.in && m.offset == found.Offset }); i >= 0 {
		found.Bytes, found.Timestamp, found.marker = all-known[i].bytesBefore, known[i].timestamp, known[i].marker
		return found, nil
	}
	s.Hurry(time.Now().Add(coldPatience))
	read, err := readBacklog(ctx, s, offset)
	if errors.Is(err, ledger.ErrUnavailable) {
		return found, nil
	}
	// Past a gap at the ledger's end lies another ledger, which compaction may yet replace.
	if err == nil && read.in == found.in {
		measure := coldMeasure{read.in, read.Offset, all - read.Bytes, read.Timestamp, read.marker}
		p.coldMeasures.Store(new(append([]coldMeasure{measure}, known[:min(len(known), maxColdMeasures-1)]...)))
	}
	return read, err
}

// estimateIfCold answers from the metadata, if the bookies may lack the offset's batch. It
// takes the records of its ledger to be of one size, and as young as the newest of them.
func estimateIfCold(s *ledger.Snapshot, offset int64) (found Backlog, cold bool) {
	offset = max(offset, s.Start())
	if evictedEnd, _ := s.Tiers(); offset < evictedEnd {
		for x := range s.ExtentsFrom(offset) {
			return Backlog{
				Start: s.Start(), Offset: offset, End: s.End(), Bytes: s.BytesBetween(offset, s.End()), Timestamp: x.MaxTime,
				first: offset, next: offset + 1, in: x.Ledger(),
			}, true
		}
	}
	return Backlog{}, false
}

// backlogWithoutWaiting never waits for the object store, so that quotas, and with them producers, do not depend on it.
func backlogWithoutWaiting(ctx context.Context, s *ledger.Snapshot, offset int64) (Backlog, error) {
	if found, cold := estimateIfCold(s, offset); cold {
		return found, nil
	}
	hurried := *s
	hurried.Hurry(time.Now())
	return readBacklog(ctx, &hurried, offset)
}

func readBacklog(ctx context.Context, s *ledger.Snapshot, offset int64) (Backlog, error) {
	offset = min(max(offset, s.Start()), s.End())
	found := Backlog{Start: s.Start(), Offset: offset, End: s.End(), Timestamp: -1, first: offset, next: s.End()}
	entries, err := s.Read(ctx, offset, 0, true)
	defer entry.Release(entries)
	if err != nil || len(entries) == 0 || entries[0].ID == entry.None {
		return found, err
	}
	e := &entries[0]
	found.first, found.next, found.in = min(e.First, offset), e.End, e.Ledger
	found.Bytes = s.BytesOfLedgersFrom(e.First) - e.Bytes + int64(len(e.Payload))
	b, err := batch.Stored(e.Payload)
	if err != nil {
		return found, err
	}
	found.marker = b.Control()
	_, timestamp, ok, err := b.FirstAtOrAfter(-1, offset)
	if ok {
		found.Timestamp = timestamp
	}
	return found, err
}

// firstWithin returns the first offset whose backlog is within a quota, given one that is not.
func firstWithin(ctx context.Context, s *ledger.Snapshot, over Backlog, quota int64) (int64, error) {
	low, high := over.next, s.End()
	for low < high {
		middle, err := backlogWithoutWaiting(ctx, s, low+(high-low)/2)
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
