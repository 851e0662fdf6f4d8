// Package replication is BookKeeper's replication protocol as step functions:
// a ledger's Writer, and the Recovery that takes a ledger from it.
//
// Neither has a goroutine, a clock or I/O. A driver feeds in replies one at a
// time and carries out the requests that result, so a seeded simulation runs
// the same logic as a broker. Every request must be answered in the end; a
// time-out is an error like any other.
//
// Invariants:
//   - A confirmed entry is synced on an ack quorum of its fragment's write set.
//   - Entries are confirmed in order.
//   - Recovery ends a ledger at or after every entry that its writer has
//     confirmed or could still confirm.
package replication

import (
	"iter"
	"math/bits"
	"slices"
	"sort"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// MaxEnsemble is the most bookies that a fragment can have.
const MaxEnsemble = 64

// Slots is a set of places in an ensemble.
type Slots uint64

// Slot returns the set that holds only place i.
func Slot(i int) Slots { return 1 << i }

func slotOf(ensemble []entry.BookieID, bookie entry.BookieID) Slots {
	if i := slices.Index(ensemble, bookie); i >= 0 {
		return Slot(i)
	}
	return 0
}

func (s Slots) count() int { return bits.OnesCount64(uint64(s)) }

func (s Slots) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(uint64(rest))) {
				return
			}
		}
	}
}

// Quorums are a ledger's E, Qw and Qa.
type Quorums struct{ Ensemble, Write, Ack int }

// QuorumsOf returns the quorums that a ledger was created with.
func QuorumsOf(l *metapb.Ledger) Quorums {
	return Quorums{Ensemble: len(l.Fragments[0].Ensemble), Write: int(l.WriteQuorum), Ack: int(l.AckQuorum)}
}

// Majority returns a majority of n.
func Majority(n int) int { return n/2 + 1 }

// writeSet returns the Qw consecutive places from id mod E.
func (q Quorums) writeSet(id int64) Slots {
	var set Slots
	for i := range int64(q.Write) {
		set |= Slot(int((id + i) % int64(q.Ensemble)))
	}
	return set
}

// veto is how many members of a write set leave too few others for an ack.
func (q Quorums) veto() int { return q.Write - q.Ack + 1 }

// coverage returns the fewest and the most members that any write set has in s.
func (q Quorums) coverage(s Slots) (fewest, most int) {
	fewest = q.Write
	for id := range int64(q.Ensemble) {
		n := (s & q.writeSet(id)).count()
		fewest, most = min(fewest, n), max(most, n)
	}
	return fewest, most
}

// CanWrite reports whether the members in up can confirm any entry.
func (q Quorums) CanWrite(up Slots) bool {
	fewest, _ := q.coverage(up)
	return fewest >= q.Ack
}

// RulesOutRecovery reports whether, with these members unfenced, no recovery
// can have got past its fences.
func (q Quorums) RulesOutRecovery(unfenced Slots) bool {
	_, most := q.coverage(unfenced)
	return most >= q.Ack
}

// FragmentOf returns the index of the fragment that holds an entry.
func FragmentOf(l *metapb.Ledger, id int64) int {
	return sort.Search(len(l.Fragments), func(i int) bool { return l.Fragments[i].FirstEntry > id }) - 1
}

// WriteSetOf returns the bookies that an entry belongs on. Those that also hold
// the most entries after it come first, unless all do; then the ledger's id picks.
func WriteSetOf(l *metapb.Ledger, id int64) []entry.BookieID {
	ensemble := l.Fragments[FragmentOf(l, id)].Ensemble
	size, set := uint64(len(ensemble)), make([]entry.BookieID, l.WriteQuorum)
	for i := range set {
		place := uint64(id) + uint64(len(set)-1-i)
		if len(set) == len(ensemble) {
			place = l.Id + uint64(i)
		}
		set[i] = ensemble[place%size]
	}
	return set
}

// ProvesAbsent reports whether the denials of these fenced bookies show that an entry was never confirmed.
func ProvesAbsent(l *metapb.Ledger, id int64, denied []entry.BookieID) bool {
	var slots Slots
	for _, bookie := range denied {
		slots |= slotOf(l.LastFragment().Ensemble, bookie)
	}
	q := QuorumsOf(l)
	return id >= l.LastFragment().FirstEntry && (slots&q.writeSet(id)).count() >= q.veto()
}

// BeforeFirst is the header that a ledger's first entry follows.
func BeforeFirst(l *metapb.Ledger) entry.Header {
	return entry.Header{
		Ledger: l.Id, ID: entry.None, LAC: entry.None,
		First: l.FirstPosition(), End: l.FirstPosition(),
		MaxTime: entry.NoTime, Checkpoint: entry.None,
	}
}

// EndAt returns the stored end of a ledger whose last entry has this header.
func EndAt(last entry.Header, nowMs int64) *metapb.LedgerEnd {
	return &metapb.LedgerEnd{
		LastEntry: last.ID, Position: last.End, Bytes: last.Bytes,
		MaxTime: last.MaxTime, Checkpoint: last.Checkpoint, ClosedAtMs: nowMs,
	}
}
