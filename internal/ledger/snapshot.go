package ledger

import (
	"context"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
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
// that has been deposed unawares returns too early an end: see CheckOwnership.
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

// Superseded reports whether some of the snapshot's ledgers have since been
// replaced or deleted. A read that has failed may then succeed on a new snapshot.
func (s *Snapshot) Superseded() bool {
	view := s.chain.client.meta.View()
	return slices.ContainsFunc(s.record.Ledgers, func(id uint64) bool { return view.Ledger(id) == nil })
}

// newestCheckpoint returns the last ledger that holds a confirmed checkpoint.
func (s *Snapshot) newestCheckpoint() (Extent, bool) {
	for i := range slices.Backward(s.record.Ledgers) {
		x := s.extent(i)
		if x.ledger.End != nil || (x.ledger.Id == s.open.Ledger && s.open.Checkpoint != entry.None) {
			return x, true
		}
	}
	return Extent{}, false
}

// BytesBetween estimates the payloads from one position up to another, without a
// read: each ledger's bytes are taken to be spread evenly over its positions.
func (s *Snapshot) BytesBetween(from, to int64) (bytes int64) {
	for x := range s.ExtentsFrom(from) {
		if x.First >= to {
			break
		}
		if x.End > x.First {
			bytes += int64(float64(x.Bytes) * float64(min(to, x.End)-max(from, x.First)) / float64(x.End-x.First))
		}
	}
	return bytes
}

// BytesOfLedgersFrom totals the payloads of the ledger that covers a position and of those after it.
func (s *Snapshot) BytesOfLedgersFrom(position int64) (bytes int64) {
	for x := range s.ExtentsFrom(position) {
		bytes += x.Bytes
	}
	return bytes
}

// Tiers returns the position after the last ledger that is only in the object
// store, and after the last that has a copy there. Each is 0 if there is none.
func (s *Snapshot) Tiers() (evictedEnd, uploadedEnd int64) {
	for i := len(s.record.Ledgers) - 1; i >= 0 && evictedEnd == 0; i-- {
		if l := s.view.Ledger(s.record.Ledgers[i]); l.Offload != nil {
			if uploadedEnd = max(uploadedEnd, l.End.Position); l.Evicted() {
				evictedEnd = l.End.Position
			}
		}
	}
	return evictedEnd, uploadedEnd
}
