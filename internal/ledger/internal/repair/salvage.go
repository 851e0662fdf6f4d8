package repair

import (
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// MaxLedgerPositions is the span at which a ledger takes no more records, and
	// the most that one record covers. So a ledger ends within twice that of its start.
	MaxLedgerPositions = 1 << 32
	// maxGaps keeps a ledger's record small. The last gap swallows what follows it.
	maxGaps = 4096
	// maxDoubts is how many entries in a row are asked for although no bookie
	// lists them. A bookie with much damage lists less than it can read.
	maxDoubts = 1024
)

// Salvage walks a ledger to find what no bookie can give. Its driver asks every
// bookie that can answer for the entry that Next returns, and reports the outcome.
type Salvage struct {
	ledger *metapb.Ledger
	// listed is the entries that some bookie says it holds.
	listed Spans
	// last is a closed ledger's last entry, or else the last that is known of.
	last int64

	next int64
	// good is the last entry that was read.
	good   entry.Header
	doubts int
	gaps   []*metapb.Gap
	// proven says that no entry from next on was ever confirmed.
	proven bool
}

// NewSalvage starts on a ledger that is closed, or is in recovery and fenced on the bookies surveyed.
func NewSalvage(l *metapb.Ledger, s Survey) *Salvage {
	w := &Salvage{ledger: l, good: replication.BeforeFirst(l), last: l.LastFragment().FirstEntry - 1}
	for _, held := range s {
		w.listed = w.listed.With(held)
	}
	if l.End != nil {
		w.last = l.End.LastEntry
	} else if n := len(w.listed); n > 0 {
		w.last = max(w.last, w.listed[n-1].Last)
	}
	return w
}

// Next returns the entries to ask for, or false when the walk is over.
func (w *Salvage) Next() (entry.Span, bool) {
	last := w.last
	if w.ledger.End == nil {
		last++ // Its absence may be provable.
	}
	if w.proven {
		return entry.Span{}, false
	}
	wanted, ok := live(w.ledger, w.next, last).From(w.next)
	if ok {
		w.next = wanted.First
	}
	return wanted, ok
}

// Found feeds in consecutive entries, from the first that was asked for.
func (w *Salvage) Found(entries []entry.Entry) {
	first := &entries[0].Header
	if first.ID > w.good.ID+1 {
		w.gaps = withGap(w.gaps, w.gapUpTo(first.ID-1, first.First))
	}
	w.good, w.doubts = entries[len(entries)-1].Header, 0
	w.next, w.last = w.good.ID+1, max(w.last, w.good.ID)
}

// Missing feeds in that no bookie gave the entry: which proved that they never
// had it, and whether any spoke of damage.
func (w *Salvage) Missing(denied []entry.BookieID, damaged bool) {
	if w.ledger.End == nil && replication.ProvesAbsent(w.ledger, w.next, denied) {
		w.proven = true
		return
	}
	if w.doubts++; damaged && w.doubts < maxDoubts || w.next >= w.last {
		w.next++
	} else if held, ok := w.listed.From(w.next + 1); ok {
		w.next = held.First
	} else {
		w.next = w.last + 1
	}
}

// Result returns all of the ledger's gaps, and its end.
func (w *Salvage) Result(nowMs int64) ([]*metapb.Gap, *metapb.LedgerEnd) {
	end := w.ledger.End
	if end == nil {
		end = replication.EndAt(w.good, nowMs)
		if !w.proven || w.next > w.good.ID+1 {
			// Nothing says how far the writer got, so skip all that it could have given out.
			end.LastEntry, end.Position = max(w.next-1, w.good.ID+1), w.ledger.FirstPosition()+2*MaxLedgerPositions
			end.Checkpoint = max(end.Checkpoint, 0)
		}
	}
	if end.LastEntry > w.good.ID {
		return withGap(slices.Clone(w.gaps), w.gapUpTo(end.LastEntry, end.Position)), end
	}
	return w.gaps, end
}

func (w *Salvage) gapUpTo(lastEntry, endPosition int64) *metapb.Gap {
	return &metapb.Gap{FirstEntry: w.good.ID + 1, LastEntry: lastEntry, FirstPosition: w.good.End, EndPosition: endPosition}
}

func withGap(gaps []*metapb.Gap, gap *metapb.Gap) []*metapb.Gap {
	if n := len(gaps); n == maxGaps {
		gap.FirstEntry, gap.FirstPosition, gaps = gaps[n-1].FirstEntry, gaps[n-1].FirstPosition, gaps[:n-1]
	}
	return append(gaps, gap)
}
