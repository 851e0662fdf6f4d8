package raftmeta

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

func TestRollClosesAndCreatesAtOnceAndStartsAtTheStoredEnd(t *testing.T) {
	f := newFixture(t)
	old, next := f.roll(nil), f.roll(endAt(40))
	equal(t, "old state", f.Ledger(old.Id).State, metapb.Ledger_CLOSED)
	equal(t, "closed end", f.Chain(first).ClosedEnd, 40)
	equal(t, "next position", next.FirstPosition(), 40)
	equal(t, "changed at", next.ChangedAt, f.index-1)

	// A good close does not get through beside a bad creation.
	f.unchanged(ErrInvalid, &metapb.RollLedger{Claim: f.claim(), LastLedger: next.Id, Close: endAt(50), Create: &metapb.NewLedger{Token: 1}})
}

func TestChainHasOneWriterAndALedgerNeverReopens(t *testing.T) {
	f := newFixture(t)
	ledger := f.roll(nil)
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), Create: newLedger(1)})
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Create: newLedger(1)})

	closed := f.must(&metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Close: endAt(5)})
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Close: endAt(6)})
	f.unchanged(ErrConflict, &metapb.AddFragment{Claim: f.claim(), Ledger: ledger.Id, ChangedAt: closed.ChangedAt, Fragment: fragment(10, 5, 13)})
	equal(t, "after BeginRecovery", f.unchanged(nil, &metapb.BeginRecovery{Claim: f.claim(), Ledger: ledger.Id}), closed)

	later := endAt(5)
	later.ClosedAtMs = 77
	f.unchanged(nil, &metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Close: later})
}

func TestLedgerClosedWithoutACheckpointIsRemovedAndItsIDNotReused(t *testing.T) {
	f := newFixture(t)
	create := &metapb.RollLedger{Claim: f.claim(), Create: newLedger(1)}
	empty := f.must(create)
	f.unchanged(ErrInvalid, &metapb.RollLedger{Claim: f.claim(), LastLedger: empty.Id, Close: emptyEnd(3)})
	equal(t, "closed ledger", f.must(&metapb.RollLedger{Claim: f.claim(), LastLedger: empty.Id, Close: emptyEnd(0)}), nil)
	equal(t, "released", f.Released(empty.Id, 11), true)
	equal(t, "late retry of the creation", f.unchanged(nil, create), nil)
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), LastLedger: empty.Id, Close: endAt(5)})

	equal(t, "next id", f.roll(nil).Id, empty.Id+1)
	equal(t, "id after close and create", f.roll(emptyEnd(0)).Id, empty.Id+2)
	equal(t, "chain", fmt.Sprint(f.Chain(first).Ledgers), fmt.Sprint([]uint64{empty.Id + 2}))
}

func TestLateRetryOfARollFindsItsLedger(t *testing.T) {
	f := newFixture(t)
	create := &metapb.RollLedger{Claim: f.claim(), Create: newLedger(1)}
	ledger := f.must(create)
	f.roll(endAt(5))
	equal(t, "ledger", f.unchanged(nil, create).GetId(), ledger.Id)
}

func TestDeposedOwnerChangesNothingAndIsNotToldToGoOn(t *testing.T) {
	f := newFixture(t)
	old := f.claim()
	create := &metapb.RollLedger{Claim: old, Create: newLedger(1)}
	ledger := f.must(create)
	f.restartOwner()
	for _, command := range []proto.Message{
		create,
		&metapb.RollLedger{Claim: old, LastLedger: ledger.Id, Close: endAt(5)},
		&metapb.AddFragment{Claim: old, Ledger: ledger.Id, ChangedAt: ledger.ChangedAt, Fragment: fragment(1, 1, 13)},
		&metapb.BeginRecovery{Claim: old, Ledger: ledger.Id},
		&metapb.FinishRecovery{Claim: old, Ledger: ledger.Id, End: endAt(5)},
		&metapb.TrimChain{Claim: old, Start: 1, KeepLedger: ledger.Id},
	} {
		f.unchanged(ErrStaleEpoch, command)
	}
}

func TestClaimCoversOnlyItsOwnChainsLedgers(t *testing.T) {
	f := newFixture(t)
	ledger := f.roll(nil)
	f.unchanged(ErrNotFound, &metapb.BeginRecovery{Claim: second.Claim(0), Ledger: ledger.Id})
	f.unchanged(ErrNotFound, &metapb.BeginRecovery{Claim: f.claim(), Ledger: ledger.Id + 1})
	f.unchanged(ErrConflict, &metapb.TrimChain{Claim: second.Claim(0), KeepLedger: ledger.Id})
}

func TestBadLedgersAndEndsAreRefused(t *testing.T) {
	f := newFixture(t)
	f.unchanged(ErrInvalid, &metapb.RollLedger{Claim: f.claim()})
	f.unchanged(ErrInvalid, &metapb.RollLedger{Create: newLedger(1)})
	for _, spec := range []*metapb.NewLedger{
		{WriteQuorum: 1, AckQuorum: 1, Ensemble: []uint64{1}},
		{Token: 1, WriteQuorum: 1, Ensemble: []uint64{1}},
		{Token: 1, WriteQuorum: 1, AckQuorum: 2, Ensemble: []uint64{1, 2}},
		{Token: 1, WriteQuorum: 2, AckQuorum: 1, Ensemble: []uint64{1}},
		{Token: 1, WriteQuorum: 2, AckQuorum: 1, Ensemble: []uint64{1, 1}},
		{Token: 1, WriteQuorum: 1, AckQuorum: 1, Ensemble: []uint64{0}},
	} {
		f.unchanged(ErrInvalid, &metapb.RollLedger{Claim: f.claim(), Create: spec})
	}

	ledger := f.roll(nil)
	f.must(&metapb.AddFragment{Claim: f.claim(), Ledger: ledger.Id, ChangedAt: ledger.ChangedAt, Fragment: fragment(5, 20, 13)})
	for _, end := range []*metapb.LedgerEnd{
		{LastEntry: 3, Position: 20},
		{LastEntry: 4, Position: 19},
		{LastEntry: 4, Position: 20, Checkpoint: 5},
		{LastEntry: 4, Position: 20, Checkpoint: -2},
		{LastEntry: 4, Position: 20, Bytes: -1},
	} {
		f.unchanged(ErrInvalid, &metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Close: end})
	}
}

func fragment(entry, position int64, spare uint64) *metapb.Fragment {
	return &metapb.Fragment{FirstEntry: entry, FirstPosition: position, Ensemble: []uint64{11, spare}}
}

func TestLateFragmentUndoesNoLaterOne(t *testing.T) {
	f := newFixture(t)
	ledger := f.roll(nil)
	change := func(to *metapb.Fragment) *metapb.AddFragment {
		return &metapb.AddFragment{Claim: f.claim(), Ledger: ledger.Id, ChangedAt: ledger.ChangedAt, Fragment: to}
	}
	earlier := change(fragment(5, 20, 13))
	ledger = f.must(earlier)
	ledger = f.must(change(fragment(5, 20, 14)))
	equal(t, "fragments", len(ledger.Fragments), 2)
	f.unchanged(ErrConflict, earlier)
	for _, bad := range []*metapb.Fragment{
		nil, fragment(4, 20, 15), fragment(5, 21, 15), fragment(6, 19, 15), fragment(6, 20, 11),
		{FirstEntry: 6, FirstPosition: 20, Ensemble: []uint64{11}},
	} {
		f.unchanged(ErrInvalid, change(bad))
	}
}

func TestRecoveryIsCommittedFirstAndFreezesTheFragments(t *testing.T) {
	f := newFixture(t)
	ledger := f.roll(nil)
	f.unchanged(ErrConflict, &metapb.FinishRecovery{Claim: f.claim(), Ledger: ledger.Id, End: endAt(30)})
	f.must(&metapb.AddFragment{Claim: f.claim(), Ledger: ledger.Id, ChangedAt: ledger.ChangedAt, Fragment: fragment(5, 20, 13)})

	ledger = f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: ledger.Id})
	equal(t, "state", ledger.State, metapb.Ledger_IN_RECOVERY)
	equal(t, "last fragment", ledger.LastFragment().FirstEntry, 5)
	f.unchanged(ErrConflict, &metapb.AddFragment{Claim: f.claim(), Ledger: ledger.Id, ChangedAt: ledger.ChangedAt, Fragment: fragment(7, 25, 14)})
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Close: endAt(30)})
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), LastLedger: ledger.Id, Create: newLedger(1)})
	f.unchanged(ErrInvalid, &metapb.FinishRecovery{Claim: f.claim(), Ledger: ledger.Id, End: endAt(30), Replacement: fragment(11, 30, 14)})

	ledger = f.must(&metapb.FinishRecovery{Claim: f.claim(), Ledger: ledger.Id, End: endAt(30), Replacement: fragment(7, 25, 14)})
	equal(t, "fragments with the replacement", len(ledger.Fragments), 3)
	equal(t, "closed end", f.Chain(first).ClosedEnd, 30)
}

func TestRecovererThatLosesTheRaceGetsTheStoredEnd(t *testing.T) {
	f := newFixture(t)
	finish := func(ledger uint64, end *metapb.LedgerEnd) *metapb.FinishRecovery {
		return &metapb.FinishRecovery{Claim: f.claim(), Ledger: ledger, End: end}
	}
	id := f.roll(nil).Id
	f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: id})
	f.must(finish(id, endAt(30)))
	equal(t, "end", f.unchanged(nil, finish(id, endAt(31))).End.Position, 30)

	id = f.roll(nil).Id
	f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: id})
	f.must(finish(id, emptyEnd(30)))
	equal(t, "removed ledger", f.unchanged(nil, finish(id, endAt(31))), nil)
}

func TestLedgerIsReleasedOnlyOnACommittedFact(t *testing.T) {
	f := newFixture(t)
	const member, replaced, stranger = 11, 12, 99
	before := f.freeze()
	ledger := f.roll(nil)
	equal(t, "in a view from before its creation", before.Released(ledger.Id, member), false)
	equal(t, "in a view with no cluster", newState().Released(ledger.Id, member), false)
	equal(t, "open, by a bookie about to join", f.Released(ledger.Id, stranger), false)
	f.must(&metapb.AddFragment{Claim: f.claim(), Ledger: ledger.Id, ChangedAt: ledger.ChangedAt, Fragment: fragment(5, 20, 13)})
	f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: ledger.Id})
	equal(t, "in recovery, by a bookie about to join", f.Released(ledger.Id, stranger), false)
	f.must(&metapb.FinishRecovery{Claim: f.claim(), Ledger: ledger.Id, End: endAt(30)})
	equal(t, "closed, by a member of an earlier fragment", f.Released(ledger.Id, replaced), false)
	equal(t, "closed, by a stranger", f.Released(ledger.Id, stranger), true)
}

func TestTrimKeepsTheCheckpointAndTheOffsets(t *testing.T) {
	f := newFixture(t)
	a, b, c := f.roll(nil).Id, f.roll(endAt(10)).Id, f.roll(endAt(20)).Id
	f.must(&metapb.RollLedger{Claim: f.claim(), LastLedger: c, Close: endAt(30)})
	trim := func(start int64, keep uint64) *metapb.TrimChain {
		return &metapb.TrimChain{Claim: f.claim(), Start: start, KeepLedger: keep}
	}
	f.unchanged(ErrInvalid, trim(31, c))
	f.must(trim(19, b))
	equal(t, "ledgers", fmt.Sprint(f.Chain(first).Ledgers), fmt.Sprint([]uint64{b, c}))
	f.unchanged(nil, trim(5, c))
	f.must(trim(30, c))
	f.unchanged(nil, trim(19, b))
	equal(t, "released", fmt.Sprint(f.Released(a, 11), f.Released(b, 11), f.Released(c, 11)), "true true false")
	equal(t, "start", f.Chain(first).Start, 30)
	equal(t, "next position", f.roll(nil).FirstPosition(), 30)
}

func TestEpochsRecordWhereEachOwnerBegan(t *testing.T) {
	f := newFixture(t)
	epochs := func() (list string) {
		for _, e := range f.Chain(first).Epochs {
			list += fmt.Sprintf("%d@%d ", e.Epoch, e.Position)
		}
		return list
	}
	f.roll(nil)
	f.roll(endAt(10))
	f.restartOwner()
	f.roll(endAt(20))
	f.restartOwner()
	last := f.roll(emptyEnd(20))
	equal(t, "epochs", epochs(), "0@0 2@20 ")
	f.must(&metapb.TrimChain{Claim: f.claim(), Start: 20, KeepLedger: last.Id})
	equal(t, "epochs after a trim", epochs(), "2@20 ")
}
