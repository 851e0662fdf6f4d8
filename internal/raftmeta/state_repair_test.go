package raftmeta

import (
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

func layoutOf(writeQuorum int32, ensemble ...uint64) *metapb.Layout {
	return &metapb.Layout{WriteQuorum: writeQuorum, Fragments: []*metapb.Fragment{{Ensemble: ensemble}}}
}

func (f *fixture) repairOf(id uint64, layout *metapb.Layout, targets ...uint64) *metapb.RepairLedger {
	return &metapb.RepairLedger{Claim: f.claim(), Ledger: id, ChangedAt: f.Ledger(id).ChangedAt, Targets: targets, Layout: layout}
}

func TestRepairSwapsInOnlyTargetsOfAClosedLedger(t *testing.T) {
	f := newFixture(t)
	id := f.roll(nil).Id
	f.unchanged(ErrConflict, f.repairOf(id, nil, 13))
	f.roll(endAt(10))
	f.unchanged(ErrInvalid, f.repairOf(id, layoutOf(2, 11, 13)))
	equal(t, "released before it is a target", f.Released(id, 13), true)

	begin := f.repairOf(id, nil, 13)
	f.must(begin)
	equal(t, "released as a target", f.Released(id, 13), false)
	for _, bad := range []*metapb.Layout{layoutOf(0, 11), layoutOf(3, 11, 13), layoutOf(2, 13, 13), {WriteQuorum: 1}} {
		f.unchanged(ErrInvalid, f.repairOf(id, bad))
	}
	swapped := f.must(f.repairOf(id, layoutOf(1, 13)))
	equal(t, "ack quorum", swapped.AckQuorum, 1)
	equal(t, "the new member is released", f.Released(id, 13), false)
	equal(t, "the old member is released", f.Released(id, 11), true)
	f.unchanged(ErrConflict, begin)

	deposed := f.repairOf(id, nil, 14)
	f.restartOwner()
	f.unchanged(ErrStaleEpoch, deposed)
}

func TestAnAcceptedLossClosesTheLedgerAndIsNeverTakenBack(t *testing.T) {
	f := newFixture(t)
	id := f.roll(nil).Id
	accept := func(end int64, gaps ...*metapb.Gap) *metapb.AcceptLoss {
		return &metapb.AcceptLoss{Claim: f.claim(), Ledger: id, ChangedAt: f.Ledger(id).ChangedAt, Lost: gaps, End: endAt(end)}
	}
	head, tail := &metapb.Gap{LastEntry: 1, EndPosition: 5}, &metapb.Gap{FirstEntry: 8, LastEntry: 9, FirstPosition: 20, EndPosition: 1000}
	f.unchanged(ErrConflict, accept(1000, tail))
	f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: id})
	f.unchanged(ErrInvalid, accept(999, tail))
	f.unchanged(ErrInvalid, accept(1000, tail, head))
	equal(t, "state", f.must(accept(1000, tail)).State, metapb.Ledger_CLOSED)

	f.unchanged(ErrInvalid, accept(1000, head))
	f.unchanged(ErrConflict, accept(2000, head, tail))
	f.must(accept(1000, head, tail))
	equal(t, "the next ledger's start", f.roll(nil).FirstPosition(), 1000)
}

func TestMissingCopiesCountsTheWeakestWriteSet(t *testing.T) {
	f := newFixture(t)
	missing := func(what string, want int) {
		t.Helper()
		equal(t, what, f.MissingCopies(f.Chain(first)), want)
	}
	missing("no ledger", 0)
	f.must(&metapb.AlterTopic{TopicId: orders[:], WriteQuorum: new(int32(2))})
	id := f.roll(nil).Id
	missing("all up", 0)
	f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: id})
	f.must(&metapb.FinishRecovery{Claim: f.claim(), Ledger: id, End: endAt(10)})
	missing("recovered", 1)

	f.must(f.repairOf(id, nil, 13, 14))
	f.must(f.repairOf(id, layoutOf(2, 11, 13, 12, 14)))
	missing("every other stripe gone", 1)
	f.must(&metapb.SetNodeState{Id: 2, Session: 200, Down: new(true)})
	missing("and one down", 2)
	f.must(&metapb.RegisterNode{Node: broker(3, 300)})
	f.must(&metapb.AlterTopic{TopicId: orders[:], WriteQuorum: new(int32(3))})
	missing("and a higher quorum", 3)
}
