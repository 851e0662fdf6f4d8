package raftmeta

import (
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

// threeClosed gives the first chain ledgers that end at 10, 20 and 30, and an open one.
func (f *fixture) threeClosed() []uint64 {
	f.roll(nil)
	for _, end := range []int64{10, 20, 30} {
		f.roll(endAt(end))
	}
	return f.Chain(first).Ledgers
}

func (f *fixture) draftAt(ledger uint64) uint64 {
	f.tokens++
	return f.must(&metapb.CreateDraft{Claim: f.claim(), FirstLedger: ledger, Create: newLedger(f.tokens)}).Id
}

func swapOf(v *View, draft uint64, end int64, originals ...uint64) *metapb.SwapDraft {
	swap := &metapb.SwapDraft{
		Claim: first.Claim(v.Chain(first).Epoch), Draft: draft, End: &metapb.LedgerEnd{Position: end, Checkpoint: none},
	}
	for _, id := range originals {
		swap.Originals = append(swap.Originals, &metapb.SwapDraft_Original{Ledger: id, ChangedAt: v.Ledger(id).GetChangedAt()})
	}
	return swap
}

func TestADraftReplacesExactlyThePositionsThatItCovers(t *testing.T) {
	f := newFixture(t)
	old := f.threeClosed()
	f.unchanged(ErrConflict, &metapb.CreateDraft{Claim: f.claim(), FirstLedger: old[3], Create: newLedger(1)})
	draft := f.draftAt(old[1])
	equal(t, "the draft is released", f.Released(draft, 11), false)
	f.unchanged(ErrConflict, &metapb.CreateDraft{Claim: f.claim(), FirstLedger: old[0], Create: newLedger(1)})

	f.unchanged(ErrInvalid, swapOf(&f.View, draft, 29, old[1], old[2]))
	f.unchanged(ErrInvalid, swapOf(&f.View, draft, 20, old[0], old[1]))
	f.unchanged(ErrConflict, swapOf(&f.View, draft, 30, old[0], old[2]))
	f.unchanged(ErrConflict, swapOf(&f.View, draft, 30, old[1:]...))
	f.unchanged(ErrConflict, swapOf(&f.View, old[0], 30, old[1], old[2]))

	swap := swapOf(&f.View, draft, 30, old[1], old[2])
	swap.Short = true
	swapped := f.must(swap)
	equal(t, "closed, compacted and short", swapped.State == metapb.Ledger_CLOSED && swapped.Compacted && swapped.Short, true)
	equal(t, "ledgers", slices.Equal(f.Chain(first).Ledgers, []uint64{old[0], draft, old[3]}), true)
	equal(t, "compacted end", f.Chain(first).CompactedEnd, 30)
	equal(t, "an original is released", f.Released(old[1], 11), true)

	f.unchanged(nil, &metapb.DropDraft{Claim: f.claim(), Draft: draft})
	f.roll(endAt(40))
	f.unchanged(nil, swap)
}

func TestADraftIsOutOfReachOfRecoveryAndRepair(t *testing.T) {
	f := newFixture(t)
	draft := f.draftAt(f.threeClosed()[0])
	f.unchanged(ErrNotFound, &metapb.BeginRecovery{Claim: f.claim(), Ledger: draft})
	f.unchanged(ErrNotFound, f.repairOf(draft, nil, 13))
	f.unchanged(ErrConflict, &metapb.RollLedger{Claim: f.claim(), LastLedger: draft, Close: endAt(10)})
}

func TestASwapLosesEveryRace(t *testing.T) {
	for name, c := range map[string]struct {
		race    func(f *fixture, old []uint64)
		refusal error
		dropped bool
	}{
		"restart": {func(f *fixture, _ []uint64) { f.restartOwner() }, ErrStaleEpoch, true},
		"move": {func(f *fixture, _ []uint64) {
			f.must(&metapb.MoveChains{Moves: []*metapb.MoveChains_Move{{Claim: f.claim(), To: 2}}})
		}, ErrStaleEpoch, true},
		"deletion": {func(f *fixture, _ []uint64) { f.must(&metapb.DeleteTopic{TopicId: orders[:]}) }, ErrNotFound, true},
		"drop": {func(f *fixture, _ []uint64) {
			f.must(&metapb.DropDraft{Claim: f.claim(), Draft: f.Chain(first).Draft})
		}, ErrConflict, true},
		"trim": {func(f *fixture, old []uint64) {
			f.must(&metapb.TrimChain{Claim: f.claim(), Start: 10, KeepLedger: old[2]})
		}, ErrConflict, false},
		"accepted loss": {func(f *fixture, old []uint64) {
			f.must(&metapb.AcceptLoss{
				Claim: f.claim(), Ledger: old[0], ChangedAt: f.Ledger(old[0]).ChangedAt, Lost: []*metapb.Gap{{EndPosition: 1}}, End: endAt(10),
			})
		}, ErrConflict, false},
		"wiped member": {func(f *fixture, _ []uint64) {
			f.must(&metapb.RegisterNode{Node: &metapb.Node{Id: 2, Session: 201, Bookie: 99}, PreviousSession: 200})
		}, ErrConflict, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			old := f.threeClosed()
			draft := f.draftAt(old[0])
			swap := swapOf(&f.View, draft, 20, old[0], old[1])
			c.race(f, old)
			f.unchanged(c.refusal, swap)
			equal(t, "the draft is released", f.Released(draft, 11), c.dropped)
		})
	}
}

func TestTheCleanPositionNeverFallsAndOutlivesItsOwner(t *testing.T) {
	f := newFixture(t)
	f.threeClosed()
	f.unchanged(ErrInvalid, &metapb.MarkClean{Claim: f.claim(), Clean: 31})
	f.must(&metapb.MarkClean{Claim: f.claim(), Clean: 25, RevisitAtMs: 7})
	f.unchanged(nil, &metapb.MarkClean{Claim: f.claim(), Clean: 20})
	f.restartOwner()
	equal(t, "clean", f.Chain(first).Clean, 25)
	equal(t, "revisit", f.Chain(first).RevisitAtMs, 7)
}
