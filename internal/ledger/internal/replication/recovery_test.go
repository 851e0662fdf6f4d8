package replication

import (
	"errors"
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

func stored(ids ...int64) (entries []entry.Entry) {
	for _, id := range ids {
		entries = append(entries, entry.Entry{Header: entry.Header{ID: id, First: 100 + id, End: 101 + id}})
	}
	return entries
}

// fenced returns a recovery that is reading the entry after lac.
func fenced(t *testing.T, l *metapb.Ledger, lac int64) (*Recovery, *script) {
	s := &script{t: t}
	r := StartRecovery(l, s)
	s.skip()
	for _, member := range l.LastFragment().Ensemble {
		r.Fenced(member, lac, nil)
	}
	return r, s
}

func expectEnd(t *testing.T, r *Recovery, last int64) Outcome {
	t.Helper()
	outcome, err := r.Result()
	if !r.Ended() || err != nil || outcome.Last.ID != last {
		t.Fatalf("ended: %v, at entry %d, with %v; want entry %d", r.Ended(), outcome.Last.ID, err, last)
	}
	return outcome
}

func expectUndecided(t *testing.T, r *Recovery) {
	t.Helper()
	if _, err := r.Result(); !r.Ended() || !errors.Is(err, ErrUndecided) {
		t.Fatalf("ended: %v, with %v", r.Ended(), err)
	}
}

func TestFencesMustCoverEveryWriteSet(t *testing.T) {
	s := &script{t: t}
	r := StartRecovery(newLedger(2, 2, a, b, c, d), s)
	s.expect("fence a, fence b, fence c, fence d")
	r.Fenced(a, 3, nil)
	r.Fenced(b, 1, nil)
	r.Fenced(d, entry.None, errTimeout)
	s.expect("") // The writer can still confirm entries on c and d.
	r.Fenced(c, 2, nil)
	s.expect("read 4 from a, read 4 from b")
}

func TestTooFewFencesLeaveTheLedgerUndecided(t *testing.T) {
	r := StartRecovery(newLedger(3, 2, a, b, c), &script{t: t})
	r.Fenced(a, 0, nil)
	r.Fenced(b, entry.None, errTimeout)
	r.Fenced(c, entry.None, entry.ErrDamaged)
	expectUndecided(t, r)
}

func TestRecoveryNeverEndsBeforeTheLastFragment(t *testing.T) {
	l := newLedger(2, 2, a, b)
	l.Fragments = append(l.Fragments, &metapb.Fragment{FirstEntry: 5, FirstPosition: 105, Ensemble: []entry.BookieID{c, d}})
	r, s := fenced(t, l, entry.None)
	s.expect("read 5 from c, read 5 from d")
	r.ReadDone(c, 5, nil, entry.ErrNoSuchEntry)
	s.expect("read 4 from a, read 4 from b")
	r.ReadDone(a, 4, nil, entry.ErrNoSuchEntry)
	r.ReadDone(b, 4, stored(4), nil)
	expectEnd(t, r, 4)
}

func TestOnlyAnExplicitDenialCountsAsAbsent(t *testing.T) {
	for _, unknown := range []error{errTimeout, entry.ErrDamaged, entry.ErrWrongBookie} {
		r, _ := fenced(t, newLedger(3, 2, a, b, c), entry.None)
		r.ReadDone(a, 0, nil, entry.ErrNoSuchEntry)
		r.ReadDone(a, 0, nil, entry.ErrNoSuchEntry)
		r.ReadDone(b, 0, nil, unknown)
		r.ReadDone(c, 0, stored(1), nil)
		expectUndecided(t, r)
	}
}

func TestAnEmptyLedgerEndsWhereItStarts(t *testing.T) {
	r, _ := fenced(t, newLedger(1, 1, a), entry.None)
	r.ReadDone(a, 0, nil, entry.ErrNoSuchEntry)
	if last := expectEnd(t, r, entry.None).Last; last.End != 100 || last.Checkpoint != entry.None {
		t.Fatalf("got %+v", last)
	}
}

func TestOneCopyMakesAnEntryPresentAndItIsWrittenBackToAMajority(t *testing.T) {
	r, s := fenced(t, newLedger(3, 2, a, b, c), entry.None)
	r.ReadDone(a, 0, nil, entry.ErrNoSuchEntry)
	s.skip()
	r.ReadDone(b, 0, stored(0, 2), nil)
	s.expect("read 1 from a, read 1 from b, read 1 from c")
	r.ReadDone(c, 0, nil, entry.ErrNoSuchEntry) // late, and about another entry
	r.ReadDone(a, 1, nil, entry.ErrNoSuchEntry)
	s.expect("")
	r.ReadDone(b, 1, nil, entry.ErrNoSuchEntry)
	s.expect("add 0 to a, add 0 to b, add 0 to c")
	if r.Added(b, 0, nil); r.Ended() {
		t.Fatal("ended with one copy")
	}
	r.Added(a, 0, errTimeout)
	r.Added(c, 0, nil)
	if expectEnd(t, r, 0).Replacement != nil {
		t.Fatal("replaced a member although a majority answered")
	}
}

func TestAReplacementIsCommittedOnlyWithTheClose(t *testing.T) {
	for _, spares := range [][]entry.BookieID{nil, {e}} {
		r, s := fenced(t, newLedger(2, 2, a, b), 1)
		s.spares = spares
		r.ReadDone(b, 2, stored(2, 3), nil)
		r.ReadDone(b, 4, nil, entry.ErrNoSuchEntry)
		r.Added(a, 2, nil)
		r.Added(b, 2, nil)
		r.Added(b, 3, nil)
		s.skip()
		r.Added(a, 3, errTimeout)
		if spares == nil {
			expectUndecided(t, r)
			continue
		}
		s.expect("add 2 to e, add 3 to e")
		if r.Added(e, 3, nil); r.Ended() {
			t.Fatal("counted the ack of a replaced member")
		}
		r.Added(e, 2, nil)
		f := expectEnd(t, r, 3).Replacement
		if f.FirstEntry != 2 || f.FirstPosition != 102 || !slices.Equal(f.Ensemble, []entry.BookieID{e, b}) {
			t.Fatalf("got %v", f)
		}
	}
}
