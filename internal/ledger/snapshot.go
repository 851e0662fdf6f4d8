package ledger

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// cheapEntryBytes is the size up to which an entry is worth reading just to see whether it fits.
	cheapEntryBytes = 4 << 10
	// gatherTime is how long Read goes on adding to what it has. A striped ledger of
	// small entries takes thousands of reads to fill a reply, which its client would not wait for.
	gatherTime = 250 * time.Millisecond
)

// Snapshot is a chain's confirmed contents at one moment.
type Snapshot struct {
	chain  *Chain
	view   *raftmeta.View
	record *metapb.Chain

	end       int64
	confirmed int64
	// open is the open ledger's last confirmed entry; its Ledger is 0 if there is none.
	open      entry.Header
	writtenAt time.Time
	// hurriedTo, if set, is when to stop waiting for the object store.
	hurriedTo time.Time
}

// Extent describes one ledger of a snapshot.
type Extent struct {
	// First and End delimit the ledger's positions.
	First, End int64
	Bytes      int64
	// MaxTime is the largest timestamp, or entry.NoTime.
	MaxTime int64
	// WrittenAt is no earlier than the last write.
	WrittenAt time.Time
	// Compacted is set for a ledger that has replaced others.
	Compacted bool

	ledger    *metapb.Ledger
	lastEntry int64
}

// Ledger returns the ledger's id.
func (x Extent) Ledger() uint64 { return x.ledger.Id }

// Snapshot loads the chain if need be, and returns what it holds now. An owner
// that has been deposed unawares returns too early an end: see Confirm.
func (c *Chain) Snapshot(ctx context.Context) (Snapshot, error) {
	return c.Inspect(ctx, false, func(int64) {})
}

// Inspect is Snapshot, and calls look with the snapshot's end while the state is
// locked. A reader who will be back for more has the chain's next entries cached.
func (c *Chain) Inspect(ctx context.Context, reading bool, look func(end int64)) (Snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.awaitLoadedLocked(ctx); err != nil {
		return Snapshot{}, err
	}
	if reading {
		c.lastRead = time.Now()
	}
	look(c.end)
	s := Snapshot{chain: c, view: c.client.meta.View(), end: c.end, confirmed: c.confirmed}
	if c.open != nil {
		s.open, s.writtenAt = c.open.writer.LastConfirmed(), c.open.writtenAt
	}
	var err error
	s.record, err = c.recordIn(s.view)
	return s, err
}

// Start returns the first position that can be read.
func (s *Snapshot) Start() int64 { return s.record.Start }

// LatestStart returns the chain's start now, which a trim may have raised since the snapshot.
func (s *Snapshot) LatestStart() int64 {
	return s.chain.client.meta.View().Chain(s.chain.id).GetStart()
}

// End returns the position after the last confirmed entry.
func (s *Snapshot) End() int64 { return s.end }

// Before returns the snapshot without what lies from an entry's first position on.
func (s Snapshot) Before(position int64) Snapshot {
	s.end = min(s.end, position)
	return s
}

// Epochs returns where each owner epoch that wrote to the chain began, oldest first.
func (s *Snapshot) Epochs() []*metapb.EpochStart { return s.record.Epochs }

// Extents describes the chain's ledgers, oldest first.
func (s *Snapshot) Extents() []Extent {
	extents := make([]Extent, len(s.record.Ledgers))
	for i := range extents {
		extents[i] = s.extent(i)
	}
	return extents
}

// ExtentsFrom yields the ledgers from the one that covers position on.
func (s *Snapshot) ExtentsFrom(position int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for i := s.indexOf(position); i < len(s.record.Ledgers) && yield(s.extent(i)); i++ {
		}
	}
}

func (s *Snapshot) indexOf(position int64) int {
	return sort.Search(len(s.record.Ledgers), func(i int) bool { return s.extent(i).End > position })
}

func (s *Snapshot) extent(i int) Extent {
	l := s.view.Ledger(s.record.Ledgers[i])
	x := Extent{First: l.FirstPosition(), End: l.FirstPosition(), MaxTime: entry.NoTime, Compacted: l.Compacted, ledger: l, lastEntry: entry.None}
	switch {
	case l.Id == s.open.Ledger:
		x.End, x.Bytes, x.MaxTime, x.lastEntry = s.open.End, s.open.Bytes, s.open.MaxTime, s.open.ID
		x.WrittenAt = s.writtenAt
	case l.End != nil:
		x.End, x.Bytes, x.MaxTime, x.lastEntry = l.End.Position, l.End.Bytes, l.End.MaxTime, l.End.LastEntry
		x.WrittenAt = time.UnixMilli(l.End.ClosedAtMs)
	default:
		// A rollover has just created it.
	}
	return x
}

// Read returns the Data entries from the one that covers position on, up to
// maxBytes of payload. With atLeastOne the first may exceed that. Without it, there may
// be none because the object store has yet to deliver. The caller releases them.
//
// Positions that were given up, skipped or compacted away are passed over. If they reach
// to the end and the state is a GapFiller, a last entry whose id is entry.None
// stands for them.
func (s *Snapshot) Read(ctx context.Context, position int64, maxBytes int, atLeastOne bool) ([]entry.Entry, error) {
	if position < s.Start() || position > s.end {
		return nil, ErrOutOfRange
	}
	var entries []entry.Entry
	filled, taken := maxBytes <= 0 && !atLeastOne, position
	take := func(e *entry.Entry) bool {
		if filled = filled || e.End > s.end || (len(e.Payload) > maxBytes && !atLeastOne); filled {
			return false
		}
		position, taken, maxBytes, atLeastOne = e.End, e.End, maxBytes-len(e.Payload), false
		return true
	}
	for start := time.Now(); position < s.end && !filled; {
		// The cache has entries as they were written, which compaction may since have changed.
		if position >= s.record.CompactedEnd {
			room := maxBytes
			entries = s.chain.client.cache.Read(&s.chain.tail, position, entries, take)
			if s.chain.client.totals.fromTailCache.Add(int64(room - maxBytes)); position == s.end || filled {
				break
			}
		}
		x, next := s.extentAt(position)
		if next > position {
			position = next
			continue
		}
		found, err := s.chain.client.ahead.take(ctx, aheadKey{x.ledger.Id, position}), error(nil)
		wasAhead := len(found) > 0
		if !wasAhead {
			found, err = s.readStored(ctx, x, position, maxBytes)
			if err != nil && len(entries) == 0 && (atLeastOne || !errors.Is(err, tier.ErrPending)) {
				return nil, err
			}
		}
		largest, room := 0, maxBytes
		for i := range found {
			e := &found[i]
			if x.Compacted && len(e.Payload) == 0 && !filled {
				position = e.End
			} else if e.Kind == entry.Data && take(e) {
				entries, largest = append(entries, *e), max(largest, len(e.Payload))
				continue
			}
			if filled && wasAhead {
				s.chain.client.keepAhead(found[i:])
				break
			}
			e.Buffer.Release()
		}
		s.chain.client.totals.countStored(room-maxBytes, wasAhead, x.ledger.Evicted())
		// Asking again for so little would most likely read an entry only to drop it.
		nearlyFull := largest > cheapEntryBytes && maxBytes < largest || maxBytes <= 0 && !atLeastOne
		filled = filled || err != nil || nearlyFull || len(entries) > 0 && time.Since(start) > gatherTime
	}
	if filler, ok := s.chain.state.(GapFiller); ok && position >= s.end && taken < s.end {
		e := entry.Entry{Header: entry.Header{ID: entry.None, Kind: entry.Data, First: taken, End: s.end}, Payload: filler.FillGap(s.end)}
		if take(&e) {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// Superseded reports whether some of the snapshot's ledgers have since been
// replaced or deleted. A read that has failed may then succeed on a new snapshot.
func (s *Snapshot) Superseded() bool {
	view := s.chain.client.meta.View()
	return slices.ContainsFunc(s.record.Ledgers, func(id uint64) bool { return view.Ledger(id) == nil })
}

// extentAt returns the ledger that has a position before the end, and that position.
// For one that was given up, or that a restore has skipped, it returns where its gap ends.
func (s *Snapshot) extentAt(position int64) (x Extent, next int64) {
	i := s.indexOf(position)
	if i == len(s.record.Ledgers) {
		return x, s.end
	}
	x = s.extent(i)
	for _, gap := range x.ledger.Lost {
		if gap.FirstPosition <= position && position < gap.EndPosition {
			return x, gap.EndPosition
		}
	}
	return x, max(position, x.First)
}

func (s *Snapshot) readStored(ctx context.Context, x Extent, position int64, maxBytes int) ([]entry.Entry, error) {
	found, err := s.reader(x).fromPosition(ctx, position, max(maxBytes, 0))
	if err == nil && maxBytes > 0 && x.ledger.Evicted() {
		s.prefetchAfter(x, position)
	}
	if err != nil && position < s.LatestStart() {
		return nil, ErrOutOfRange // Trimmed since the snapshot was taken.
	}
	return found, err
}

// SeekTime returns a position such that no entry between from and it has a
// timestamp at or after t. That is the position of the first entry with such a
// timestamp, unless its ledger has another before from, and End if there is none.
func (s *Snapshot) SeekTime(ctx context.Context, t, from int64) (int64, error) {
	for i := range s.record.Ledgers {
		if x := s.extent(i); x.MaxTime >= t && x.End > max(x.First, from) {
			position, err := s.reader(x).seekTime(ctx, t)
			return max(position, from), err
		}
	}
	return s.end, nil
}
