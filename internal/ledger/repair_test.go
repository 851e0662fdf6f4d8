package ledger

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

func TestAWipedBookieIsRefilledWithoutGraceEvenFromAnIdleOpenLedger(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 100})
	k.write(25)
	c.wipe(c.member(0))
	c.awaitWhole(3)
	k.write(1)
	k.expect(0, 26)
}

func TestADownNodeIsReplacedOnlyAfterItsGrace(t *testing.T) {
	c := newRepairedCluster(t, 4)
	k := c.takeOver(Policy{})
	k.write(10)
	away, spare := c.member(0), c.outsider()
	k.awaitAnswers()
	k.closeLedger()
	c.takeDown(away, time.Minute)
	if k.settle(); spare.copied.Load() != 0 || c.ledgers()[0].Names(spare.id) {
		t.Fatalf("copying began within the grace period: %v", c.ledgers())
	}
	c.bringBack(away)
	c.takeDown(away, 2*time.Hour)
	c.awaitWhole(3)
}

func TestCopiesLeaveABookieThatIsDecommissioningOrWhoseDiskHasFailed(t *testing.T) {
	for name, leave := range map[string]func(*cluster, *faultyBookie, *counter){
		"decommissioning": func(c *cluster, b *faultyBookie, _ *counter) {
			c.setState(b, &metapb.SetNodeState{Decommissioning: new(true)})
		},
		"failed": func(c *cluster, b *faultyBookie, _ *counter) {
			b.disk.FailNextSync(".log")
			if _, err := b.Fence(c.t.Context(), entry.Target{Cluster: c.meta.View().ClusterID(), Bookie: b.id}, 1<<40); err == nil {
				c.t.Fatal("the disk did not fail")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRepairedCluster(t, 2)
			k := c.takeOver(Policy{})
			k.write(10)
			leaving := c.member(0) // It has the only copy.
			leave(c, leaving, k)
			eventually(t, "the ledger has moved", func() bool { return !c.ledgers()[0].Names(leaving.id) })
			c.awaitWhole(1)
			k.write(1)
			k.expect(0, 11)
		})
	}
}

func TestATargetIsRecordedBeforeCopyingAndOutlivesItsOwner(t *testing.T) {
	c := newRepairedCluster(t, 4)
	k := c.takeOver(Policy{})
	k.write(20)
	lost, target := c.member(0), c.outsider()
	var stalled atomic.Bool
	halfway := func(add entry.Add) error {
		view := c.meta.View()
		if l := view.Ledger(add.Entry.Ledger); l.State != metapb.Ledger_CLOSED || view.Released(l.Id, target.id) || add.Reserved {
			t.Errorf("%+v was copied to a bookie that may drop it, from an open ledger or into the reserve: %v", add, l)
		}
		if add.Entry.ID < 10 {
			return nil
		}
		stalled.Store(true)
		return entry.ErrUnavailable
	}
	target.onCopy.Store(&halfway)
	c.takeDown(lost, 2*time.Hour)
	eventually(t, "the copy has stalled", func() bool { return stalled.Load() && c.readsWell(target, c.ledgers()[0], 9) })
	k.client.Close()
	if l := c.ledgers()[0]; !l.Names(lost.id) || len(l.Targets) != 1 {
		t.Fatalf("half a copy was swapped in, or cleaned up: %v", l)
	}

	target.onCopy.Store(nil)
	other := c.startBookie(200, "")
	k = c.takeOver(Policy{})
	c.awaitWhole(3)
	if target.copied.Load() != 21 || other.copied.Load() != 0 {
		t.Fatalf("%d and %d adds copied 21 entries", target.copied.Load(), other.copied.Load())
	}
	k.expect(0, 20)
}

// The view of the close does not name the target, which may have no newer one.
func TestACopyCarriesTheIndexThatRecordedItsTarget(t *testing.T) {
	c := newRepairedCluster(t, 4)
	k := c.takeOver(Policy{})
	k.write(5)
	k.awaitAnswers()
	k.closeLedger()
	target, closedAt := c.outsider(), c.ledgers()[0].ChangedAt
	target.onCopy.Store(new(func(add entry.Add) error {
		if add.AuthorizedAt <= closedAt {
			t.Errorf("entry %d is authorised at index %d, and the view at %d may drop it", add.Entry.ID, add.AuthorizedAt, closedAt)
		}
		return nil
	}))
	c.takeDown(c.member(0), 2*time.Hour)
	c.awaitWhole(3)
}

func TestAMemberThatStaysAwayCausesNoChurnAndCatchesUpOnItsReturn(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 100})
	k.write(1)
	away := c.member(0)
	c.takeDown(away, 2*time.Hour)
	k.write(14)
	k.WithState(func() { k.open.openedAt = k.open.openedAt.Add(-time.Minute) })
	k.settle()
	index, surveys := c.meta.View().Index(), c.member(1).surveys.Load()+c.member(2).surveys.Load()
	k.write(1)
	k.settle()
	ledgers := c.ledgers()
	if len(ledgers) != 2 || !ledgers[0].Short || ledgers[1].State != metapb.Ledger_OPEN || c.meta.View().Index() != index ||
		c.member(1).surveys.Load()+c.member(2).surveys.Load() != surveys {
		t.Fatalf("repair is busy although it can do nothing: %v", ledgers)
	}
	c.bringBack(away)
	c.awaitWhole(3)
}

func TestAMemberThatWasSkippedGetsNewEntriesAgainAndThenTheOldOnes(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(1)
	slow := c.member(0)
	slow.refuseIf(func(h entry.Header) bool { return h.ID >= 3 && h.ID < 6 })
	k.WithState(func() { k.open.openedAt = time.Now().Add(time.Minute) })
	k.write(9)
	if k.awaitAnswers(); !c.readsWell(slow, c.ledgers()[0], 10) {
		t.Fatal("sending did not resume")
	}
	if troubles := k.client.Troubles(); len(troubles) != 1 || troubles[0].Offline {
		t.Fatalf("got %+v", troubles)
	}
	k.WithState(func() { k.open.openedAt = time.Now().Add(-time.Minute) })
	k.settle()
	c.awaitWhole(3)
	if n := slow.copied.Load(); n != 3 || len(k.client.Troubles()) != 0 {
		t.Fatalf("%d entries were copied for a hole of 3; troubles: %+v", n, k.client.Troubles())
	}
}

func TestAnAddThatFailsAfterItsLedgerClosedLeavesItShort(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 20})
	k.write(1)
	k.awaitAnswers()
	late := c.member(0)
	deliver := late.holdReplies(t, 1, func() { k.write(1) })
	k.write(1)
	late.down.Store(true)
	deliver(entry.ErrUnavailable)
	eventually(t, "the ledger is short", func() bool { return c.ledgers()[0].Short })
	late.down.Store(false)
	eventually(t, "its copies are counted", func() bool { return !c.ledgers()[0].Short })
}

func TestHolesInARecoveredLedgerAreFilled(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(1)
	k.client.Close()
	c.member(0).refuseIf(func(h entry.Header) bool { return h.ID < 5 })
	for range 9 {
		k.write(1)
	}
	must(t, c.takeOver(Policy{}).Load(t.Context()))
	c.awaitWhole(3)
}

func TestABadCopyIsPassedOverAndMended(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(30)
	k.awaitAnswers()
	k.closeLedger()
	first := c.bookies[k.client.newReader(c.ledgers()[0], 0).membersOf(0, entry.None)[0]]
	c.rotRecord(first, 17)
	k.expect(0, 30)
	eventually(t, "the entry is copied", func() bool { return first.copied.Load() == 1 })
	c.awaitWhole(3)
}

func TestTheAuditMendsDamageThatNoReaderMeets(t *testing.T) {
	c := newRepairedCluster(t, 3)
	c.config.AuditInterval, c.config.RepairGrace = 10*time.Millisecond, 0
	k := c.takeOver(Policy{RollBytes: 200})
	k.write(30)
	k.awaitAnswers()
	b, ledgers := c.member(0), c.ledgers()
	c.rotRecord(b, 17)
	c.rotRecord(b, 27)
	if c.readsWell(b, ledgers[0], 18) || c.readsWell(b, ledgers[1], 8) {
		t.Fatal("the entries did not rot")
	}
	c.awaitWhole(3)
}

func TestWorkThatFindsItsLedgerBusyIsLookedForAgain(t *testing.T) {
	r := newRepairer(nil, Config{})
	r.cases[1] = repairCase{busy: true}
	if r.attend(t.Context(), 1, true); !r.poked.Load() {
		t.Error("the close is dropped, and no scan will follow")
	}
}

func TestLedgersFollowTheirTopicsWriteQuorum(t *testing.T) {
	for _, ensemble := range []int{0, 4} {
		t.Run(fmt.Sprint("ensemble of ", ensemble), func(t *testing.T) {
			c := newRepairedCluster(t, 5)
			c.setWriteQuorum(2)
			k := c.takeOver(Policy{EnsembleSize: ensemble, RollBytes: 100})
			for i, quorum := range []int32{3, 1, 5, 2} {
				k.write(13)
				c.setWriteQuorum(quorum)
				c.awaitWhole(quorum)
				k.expect(0, int64(13*(i+1)))
			}
		})
	}
}

func TestTheNextWriteHasTheNewQuorum(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(1)
	c.startBookie(101, "")
	c.startBookie(102, "")
	k.write(1)
	if ledgers := c.ledgers(); len(ledgers) != 2 || ledgers[1].WriteQuorum != 3 {
		t.Fatalf("got %v", ledgers)
	}
}

func TestAShardOfALoneNodeGetsThreeCopiesAsTheClusterGrows(t *testing.T) {
	c := newRepairedCluster(t, 1)
	m := c.openTally()
	must(t, <-m.add("a 1"))
	first := c.member(0)
	c.startBookie(101, "")
	c.startBookie(102, "")
	c.awaitWhole(3)
	first.down.Store(true)
	must(t, <-m.add("a 1"))
	c.openTally().expect(t, map[string]int{"a": 2})
}

func TestLoweringTheQuorumKeepsNoCopyThatHasRottedUnseen(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(30)
	k.awaitAnswers()
	for i := range 3 {
		c.rotRecord(c.member(i), int64(20+i))
	}
	c.setWriteQuorum(1)
	c.awaitWhole(1)
	k.expect(0, 30)
}

func TestWritesAndMissingCopiesMoveOffAFullDisk(t *testing.T) {
	c := newRepairedCluster(t, 4)
	c.config.RepairGrace = 0
	k := c.takeOver(Policy{})
	k.write(5)
	full := c.member(0)
	full.full.Store(true)
	for range 20 {
		k.write(1)
	}
	c.awaitWhole(3)
	if k.expect(0, 25); full.copied.Load() != 0 {
		t.Fatal("repair wrote to a full disk")
	}
}

func TestRepairKeepsToItsRate(t *testing.T) {
	c := newRepairedCluster(t, 3)
	c.config.RepairBytesPerSecond = func() int64 { return 1 << 20 }
	k := c.takeOver(Policy{})
	k.recordBytes = 64 << 10
	k.write(16)
	began := time.Now()
	fresh := c.wipe(c.member(0))
	eventually(t, "the copy is swapped in", func() bool { l := c.ledgers()[0]; return l.Names(fresh.id) && len(l.Targets) == 0 })
	if took := time.Since(began); took < time.Second {
		t.Fatalf("1 MiB was copied in %v", took)
	}
}

func TestRepairAsksNoBookieAndScansOnlyAfterAChangeWhenAllIsWell(t *testing.T) {
	c := newCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 20})
	k.write(10)
	policies := 0
	k.client.repairs.policy = func(*metapb.Topic) Policy { policies++; return Policy{} }
	s := scanner{repairer: k.client.repairs}
	if !s.tick(c.meta.View(), time.Now()) || s.tick(c.meta.View(), time.Now()) {
		t.Fatal("it must scan once, and then wait for a change")
	}
	_, err := c.meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "idle", Partitions: 1000})
	must(t, err)
	if !s.tick(c.meta.View(), time.Now()) || policies != 1 || len(s.cases)+s.mends.workers+s.closes.workers != 0 || c.member(0).surveys.Load() != 0 {
		t.Fatalf("%d policies were made, and there are the cases %v", policies, s.cases)
	}
	c.propose(&metapb.Command{Kind: &metapb.Command_SetBrokerSettings{
		SetBrokerSettings: &metapb.SetBrokerSettings{Values: map[string]string{"min.insync.replicas": "3"}},
	}})
	if !s.tick(c.meta.View(), time.Now()) || policies != 2 {
		t.Fatalf("%d policies were made, want another for the new defaults", policies)
	}
}

func TestAnAddThatFailsWhileItsLedgerIsClosingIsNotForgotten(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(1)
	k.awaitAnswers()
	id := c.ledgers()[0].Id
	c.member(0).down.Store(true)
	// This is what a failed add does once the close has been proposed, and Raft is slow.
	k.client.repairs.suspect(id, true)
	k.settle()
	k.closeLedger()
	eventually(t, "the ledger is short", func() bool { return c.ledgers()[0].Short })
}

func TestAnIdleLedgerStripedOverAllBookiesLeavesOneThatIsDecommissioning(t *testing.T) {
	c := newRepairedCluster(t, 4)
	k := c.takeOver(Policy{EnsembleSize: 4})
	k.write(20)
	k.awaitAnswers()
	leaving := c.member(0)
	c.setState(leaving, &metapb.SetNodeState{Decommissioning: new(true)})
	eventually(t, "the ledger has moved", func() bool { return !c.ledgers()[0].Names(leaving.id) })
	c.awaitWhole(3)
	k.write(1)
	k.expect(0, 21)
}

func TestARepairIsRetriedAfterAnOutageTooShortForTheScannerToSee(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(1)
	lagging, id := c.member(0), c.ledgers()[0].Id
	lagging.failsAtSurvey.Store(true)
	lagging.refuseIf(func(entry.Header) bool { return true })
	k.write(5)
	k.closeLedger()
	repairs := k.client.repairs
	eventually(t, "an attempt has met the outage", func() bool {
		repairs.mu.Lock()
		defer repairs.mu.Unlock()
		return lagging.down.Load() && repairs.cases[id].tried != circumstances{}
	})
	lagging.down.Store(false)
	c.awaitWhole(3)
}

func TestAMemberThatWasReplacedBeforeTheFirstEntryLacksNothing(t *testing.T) {
	c := newRepairedCluster(t, 4)
	var refuser atomic.Pointer[faultyBookie]
	for _, b := range c.bookies {
		b.refuseIf(func(entry.Header) bool { return refuser.CompareAndSwap(nil, b) || refuser.Load() == b })
	}
	k := c.takeOver(Policy{WriteQuorum: 3, MinAcks: 3})
	k.write(1)
	if l := c.ledgers()[0]; l.Names(refuser.Load().id) {
		t.Fatalf("the member is still in %v", l)
	}
	if troubles := k.client.Troubles(); len(troubles) > 0 {
		t.Errorf("got %v", troubles)
	}
}
