package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
)

const (
	// cheapEntryBytes is the size up to which an entry is worth reading just to see whether it fits.
	cheapEntryBytes = 4 << 10
	// gatherTime is how long Read goes on adding to what it has. A striped ledger of
	// small entries takes thousands of reads to fill a reply, which its client would not wait for.
	gatherTime = 250 * time.Millisecond
)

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

// Hurry has the snapshot's reads wait for the object store only until a time. What they have asked for still arrives.
func (s *Snapshot) Hurry(until time.Time) { s.hurriedTo = until }

func (s *Snapshot) reader(x Extent) reader {
	r := s.chain.client.newReader(x.ledger, x.lastEntry)
	r.hurriedTo = s.hurriedTo
	return r
}
