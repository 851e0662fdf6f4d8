package raftmeta

import (
	"bytes"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	testStore = 77
	// placeBytes is what every ledger takes of an object.
	placeBytes = 100
)

// newTieredFixture returns three closed ledgers and an open one.
func newTieredFixture(tb testing.TB) (*fixture, []uint64) {
	f := newFixture(tb)
	f.must(&metapb.BindStore{Store: testStore})
	return f, f.threeClosed()
}

func (f *fixture) beginUpload() uint64 {
	f.tb.Helper()
	f.tokens++
	f.must(&metapb.BeginObject{Store: testStore, Writer: 100, Token: f.tokens})
	return f.NextLedgerID() - 1
}

// commitOf moves ledgers from where the view has them.
func commitOf(v *View, object uint64, ledgers ...uint64) *metapb.CommitObject {
	commit := &metapb.CommitObject{Object: object, Bytes: int64(1 + placeBytes*len(ledgers))}
	for i, id := range ledgers {
		commit.Placements = append(commit.Placements, &metapb.CommitObject_Placement{
			Ledger: id, Replaces: v.Ledger(id).GetOffload().GetObject(),
			Offload: &metapb.Offload{Object: object, Offset: int64(placeBytes * i), BlockBytes: placeBytes - 10, IndexBytes: 10},
		})
	}
	return commit
}

func (f *fixture) upload(ledgers ...uint64) uint64 {
	f.tb.Helper()
	object := f.beginUpload()
	f.must(commitOf(&f.View, object, ledgers...))
	return object
}

func (f *fixture) expectObject(id uint64, state metapb.Object_State, ledgers int64) {
	f.tb.Helper()
	equal(f.tb, "state", f.Object(id).GetState(), state)
	equal(f.tb, "live bytes", f.Object(id).GetLiveBytes(), ledgers*placeBytes)
	equal(f.tb, "released", f.ObjectReleased(id), state == metapb.Object_DEAD)
	check(f.tb, checkObjects(&f.View))
}

func TestTheStoreChangesOnlyWhileThereIsNoObject(t *testing.T) {
	f := newFixture(t)
	f.unchanged(ErrInvalid, &metapb.BindStore{})
	f.unchanged(ErrConflict, &metapb.BeginObject{Writer: 100, Token: 1})
	f.must(&metapb.BindStore{Store: 5})
	f.unchanged(ErrConflict, &metapb.BindStore{Store: testStore})
	f.must(&metapb.BindStore{Previous: 5, Store: testStore})
	f.unchanged(ErrConflict, &metapb.BeginObject{Store: 5, Writer: 100, Token: 1})
	f.unchanged(ErrInvalid, &metapb.BeginObject{Store: testStore, Writer: 100})
	f.unchanged(ErrInvalid, &metapb.BeginObject{Store: testStore, Token: 1})

	object, change := f.beginUpload(), &metapb.BindStore{Previous: testStore, Store: 6}
	f.unchanged(ErrConflict, change)
	f.must(&metapb.DropObjects{Abandoned: []uint64{object}})
	f.unchanged(ErrConflict, change)
	f.must(&metapb.DropObjects{Deleted: []uint64{object}})
	f.must(change)
}

func TestOfACommitAndAnAbandonmentTheFirstWins(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	committed := f.upload(ledgers[0])
	f.unchanged(nil, &metapb.DropObjects{Abandoned: []uint64{committed}, Deleted: []uint64{committed}})
	f.expectObject(committed, metapb.Object_STORED, 1)

	abandoned := f.beginUpload()
	late := commitOf(&f.View, abandoned, ledgers[1])
	f.unchanged(nil, &metapb.DropObjects{Deleted: []uint64{abandoned}})
	f.expectObject(abandoned, metapb.Object_UPLOADING, 0)
	f.must(&metapb.DropObjects{Abandoned: []uint64{abandoned}})
	f.unchanged(ErrConflict, late)
	f.expectObject(abandoned, metapb.Object_DEAD, 0)
	f.must(&metapb.DropObjects{Deleted: []uint64{abandoned}})
	f.unchanged(ErrConflict, late)
	equal(t, "objects", f.ObjectCount(), 1)
}

func TestACommitIsRefusedWholeIfAPlaceLiesOutsideItsObject(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	object := f.beginUpload()
	f.unchanged(ErrInvalid, &metapb.CommitObject{Object: object})
	for _, place := range []*metapb.Offload{
		nil,
		{Object: object + 1, IndexBytes: 1},
		{Object: object},
		{Object: object, IndexBytes: 1, Offset: -1},
		{Object: object, IndexBytes: 2, BlockBytes: -1},
		{Object: object, IndexBytes: 2, Offset: 2 * placeBytes},
	} {
		commit := commitOf(&f.View, object, ledgers[:2]...)
		commit.Placements[1].Offload = place
		f.unchanged(ErrInvalid, commit)
	}
}

func TestACommitPassesOverLedgersThatAreGoneTakenOrLast(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	slow := f.beginUpload()
	commit := commitOf(&f.View, slow, ledgers...)
	f.must(&metapb.TrimChain{Claim: f.claim(), Start: 10, KeepLedger: ledgers[3]})
	quick := f.upload(ledgers[1])
	f.must(&metapb.RollLedger{Claim: f.claim(), LastLedger: ledgers[3], Close: endAt(40)})
	f.must(commit)
	f.expectObject(slow, metapb.Object_STORED, 1)
	equal(t, "the object of the one that was taken", f.Ledger(ledgers[1]).Offload.Object, quick)
	equal(t, "the object of the one that was left", f.Ledger(ledgers[2]).Offload.Object, slow)
	f.expectObject(f.upload(ledgers[0], ledgers[3]), metapb.Object_DEAD, 0)
}

func TestAnObjectDiesWithItsLastLedger(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	shared := f.upload(ledgers[:3]...)
	f.expectObject(shared, metapb.Object_STORED, 3)
	f.must(&metapb.TrimChain{Claim: f.claim(), Start: 10, KeepLedger: ledgers[3]})
	f.expectObject(shared, metapb.Object_STORED, 2)
	f.must(swapOf(&f.View, f.draftAt(ledgers[1]), 20, ledgers[1]))
	f.expectObject(shared, metapb.Object_STORED, 1)
	repacked := f.upload(ledgers[2])
	f.expectObject(shared, metapb.Object_DEAD, 0)
	f.expectObject(repacked, metapb.Object_STORED, 1)
	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	f.expectObject(repacked, metapb.Object_DEAD, 0)
}

func TestBookiesAreReleasedOnlyFromLedgersInTheObjectThatWasChecked(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	id := ledgers[0]
	f.unchanged(nil, &metapb.EvictLedgers{Ledgers: ledgers})
	f.unchanged(nil, &metapb.EvictLedgers{Object: f.beginUpload(), Ledgers: ledgers})
	replaced, object := f.upload(id), f.upload(id)
	f.unchanged(nil, &metapb.EvictLedgers{Object: replaced, Ledgers: ledgers})
	equal(t, "released by an upload", f.Released(id, 11), false)

	f.must(f.repairOf(id, nil, 13))
	swap := f.repairOf(id, layoutOf(2, 11, 13))
	f.must(&metapb.EvictLedgers{Object: object, Ledgers: ledgers})
	equal(t, "a member and a target are released", f.Released(id, 11) && f.Released(id, 13), true)
	equal(t, "another ledger is released", f.Released(ledgers[1], 11), false)

	f.unchanged(ErrConflict, swap)
	f.unchanged(ErrConflict, f.repairOf(id, nil, 14))
	f.unchanged(ErrConflict, &metapb.AcceptLoss{
		Claim: f.claim(), Ledger: id, ChangedAt: f.Ledger(id).ChangedAt, End: endAt(10), Lost: []*metapb.Gap{{LastEntry: 1, EndPosition: 5}},
	})
	f.must(&metapb.AlterTopic{TopicId: orders[:], WriteQuorum: new(int32(2))})
	equal(t, "missing copies", f.MissingCopies(f.Chain(first)), 0)
}

// A view that lags, or is back at a snapshot, must not release what a later one needs.
func TestNoEarlierViewReleasesAnObjectThatIsNeeded(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	views := []*View{f.freeze()}
	object := f.beginUpload()
	views = append(views, f.freeze())
	f.must(commitOf(&f.View, object, ledgers[0]))
	for _, view := range append(views, f.freeze()) {
		restored, err := readSnapshot(bytes.NewReader(contents(t, view)))
		check(t, err)
		equal(t, "released", view.ObjectReleased(object) || restored.ObjectReleased(object), false)
	}

	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	f.must(&metapb.DropObjects{Deleted: []uint64{object}})
	equal(t, "released once it is forgotten", f.ObjectReleased(object), true)
	equal(t, "the id 0 is released", f.ObjectReleased(0), false)
	f.beginGeneration(&metapb.Restore{Origin: 1 << generationShift})
	equal(t, "released by a later generation", f.ObjectReleased(object), false)
}

func TestAForcedOffloadCoversOnlyExistingLedgersAndNeverShrinks(t *testing.T) {
	f, ledgers := newTieredFixture(t)
	f.unchanged(ErrNotFound, &metapb.OffloadTopic{TopicId: new(metapb.TopicID{9})[:], Before: 1})
	f.unchanged(ErrInvalid, &metapb.OffloadTopic{TopicId: orders[:], Before: f.NextLedgerID() + 1})
	f.must(&metapb.OffloadTopic{TopicId: orders[:], Before: ledgers[1], Evict: true})
	f.must(&metapb.OffloadTopic{TopicId: orders[:], Before: f.NextLedgerID()})
	f.unchanged(nil, &metapb.OffloadTopic{TopicId: orders[:], Before: ledgers[0], Evict: true})
	equal(t, "uploads end at", f.Topic(orders).OffloadBefore, f.NextLedgerID())
	equal(t, "evictions end at", f.Topic(orders).EvictBefore, ledgers[1])
}
