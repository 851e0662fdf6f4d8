package ledger

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestWritesSurviveRolloversAndTakeoversUnderAnyQuorums(t *testing.T) {
	for _, q := range [][3]int{{1, 1, 1}, {3, 3, 2}, {3, 2, 2}, {4, 3, 3}} {
		t.Run(fmt.Sprint(q), func(t *testing.T) {
			c := newCluster(t, q[0])
			policy := Policy{EnsembleSize: q[0], WriteQuorum: q[1], MinAcks: q[2], RollBytes: 300}
			for round := range int64(3) {
				k := c.takeOver(policy)
				k.write(100)
				k.expect(0, 100*(round+1))
			}
			ledgers := c.ledgers()
			if len(ledgers) != 12 {
				t.Fatalf("three owners that each wrote 1,000 bytes made %d ledgers of 300", len(ledgers))
			}
			if l := ledgers[0]; len(l.Fragments[0].Ensemble) != q[0] || int(l.WriteQuorum) != q[1] || int(l.AckQuorum) != q[2] {
				t.Fatalf("got %v", l)
			}
		})
	}
}

func TestNoLedgerIsCreatedBeforeTheFirstWrite(t *testing.T) {
	c := newCluster(t, 1)
	c.takeOver(Policy{}).expect(0, 0)
	if len(c.ledgers()) != 0 {
		t.Fatalf("got %v", c.ledgers())
	}
}

func TestAnOldLedgerRollsOver(t *testing.T) {
	c := newCluster(t, 1)
	c.takeOver(Policy{RollAfter: time.Nanosecond}).write(3)
	if n := len(c.ledgers()); n != 3 {
		t.Fatalf("got %d ledgers", n)
	}
}

func TestATakeoverFencesTheOldOwnerAndKeepsWhatItStored(t *testing.T) {
	c := newCluster(t, 1)
	old := c.takeOver(Policy{})
	old.write(5)
	var unanswered <-chan error
	deliver := c.member(0).holdReplies(t, 1, func() { unanswered = old.submit(0) })

	k := c.takeOver(Policy{})
	k.expect(0, 6)
	expectError(t, <-old.submit(0), ErrOutcomeUnknown)
	deliver(nil)
	expectError(t, <-unanswered, ErrOutcomeUnknown)
	expectError(t, <-old.submit(0), ErrNotOwner)
	k.write(1)
	k.expect(0, 7)
}

func TestAFailedAddMakesTheOwnerReload(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(1)

	var stored <-chan error
	c.member(0).holdReplies(t, 1, func() { stored = k.submit(0) })(entry.ErrUnavailable)
	expectError(t, <-stored, ErrOutcomeUnknown)
	k.expect(0, 2)

	c.member(0).refuseIf(func(h entry.Header) bool { return h.Kind == entry.Data })
	err := <-k.submit(0)
	expectError(t, err, ErrOutcomeUnknown)
	if errors.Is(err, ErrUnavailable) {
		t.Fatalf("%v also claims that nothing was written", err)
	}
	k.expect(0, 2)
}

func TestReadersStopAtTheLastConfirmedEntry(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(2)
	deliver := c.member(0).holdReplies(t, 1, func() { k.submit(0) })
	s, err := k.Snapshot(t.Context())
	must(t, err)
	entries, err := s.Read(t.Context(), 0, 1<<20, true)
	must(t, err)
	if s.End() != 2 || len(entries) != 2 {
		t.Fatalf("read %d entries up to %d", len(entries), s.End())
	}
	deliver(nil)
	k.expect(0, 3)
}

func TestReadersStopAtAClosedLedgersStoredEnd(t *testing.T) {
	c := newCluster(t, 3)
	old := c.takeOver(Policy{})
	old.write(3)
	l, keeper, others := c.ledgers()[0], c.member(0), []*faultyBookie{c.member(1), c.member(2)}
	for _, b := range others {
		b.refuseIf(func(h entry.Header) bool { return h.Ledger == l.Id })
	}
	expectError(t, <-old.submit(0), ErrOutcomeUnknown)
	eventually(t, "one member has the entry", func() bool { return c.readsWell(keeper, l, 4) })

	// The takeover misses that entry, and gives its position to another record.
	keeper.down.Store(true)
	k := c.takeOver(Policy{})
	must(t, k.Load(t.Context()))
	keeper.down.Store(false)
	k.write(1)
	k.awaitAnswers()
	for _, b := range others {
		b.down.Store(true)
	}
	s, err := k.Snapshot(t.Context())
	must(t, err)
	for position := int64(0); position < 4; {
		entries, err := s.Read(t.Context(), position, 1<<20, true)
		must(t, err)
		for _, e := range entries {
			if position = e.End; e.Ledger == l.Id && e.First >= 3 {
				t.Errorf("read entry %d, which was never confirmed", e.ID)
			}
		}
		entry.Release(entries)
	}
}

func TestARolloverWaitsForPendingWrites(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{RollBytes: 20})
	k.write(1)
	var pending, next <-chan error
	deliver := c.member(0).holdReplies(t, 1, func() { pending, next = k.submit(0), k.submit(0) })
	k.WithState(func() {
		if k.count != 2 {
			t.Errorf("%d positions were given out before the close", k.count)
		}
	})
	deliver(nil)
	must(t, errors.Join(<-pending, <-next))
	k.expect(0, 3)
}

func TestCloseLeavesNothingToRecover(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(3)
	must(t, k.Close(t.Context()))
	if l := c.ledgers()[0]; l.State != metapb.Ledger_CLOSED || l.End.Position != 3 {
		t.Fatalf("got %v", l)
	}
	expectError(t, <-k.submit(0), ErrNotOwner)
}

func TestAFailedBookieIsReplacedByASpare(t *testing.T) {
	c := newCluster(t, 3)
	policy := Policy{WriteQuorum: 2}
	k := c.takeOver(policy)
	k.write(10)
	failed := c.member(0)
	failed.refuseIf(func(entry.Header) bool { return true })
	k.write(10)
	if ledgers := c.ledgers(); len(ledgers) != 1 || len(ledgers[0].Fragments) != 2 || c.member(0) == failed {
		t.Fatalf("got %v", ledgers)
	}
	c.member(1).down.Store(true)
	k.expect(0, 20)
}

func TestThreeBookiesGoOnWithOneDown(t *testing.T) {
	c := newCluster(t, 3)
	policy := Policy{RollBytes: 50}
	c.takeOver(policy).write(7)
	c.member(0).down.Store(true)
	k := c.takeOver(policy)
	k.write(13)
	k.expect(0, 20)
}

func TestRecoveryWaitsForEnoughBookies(t *testing.T) {
	c := newCluster(t, 3)
	c.takeOver(Policy{}).write(3)
	c.member(0).down.Store(true)
	c.member(1).down.Store(true)
	k := c.takeOver(Policy{})
	expectError(t, k.Load(t.Context()), ErrUnavailable)
	if state := c.ledgers()[0].State; state != metapb.Ledger_IN_RECOVERY {
		t.Fatalf("the ledger is %v", state)
	}
	c.member(1).down.Store(false)
	eventually(t, "the chain loads", func() bool { return k.Load(t.Context()) == nil })
	k.expect(0, 3)
}

// Unfenced, it could store an entry that it has denied, and so complete the old owner's quorum.
func TestAMemberWhoseDenialEndsALedgerIsFencedByThatRead(t *testing.T) {
	c := newCluster(t, 3)
	c.takeOver(Policy{}).write(3)
	l, denier := c.ledgers()[0], c.member(0)
	denier.losesFences.Store(true)
	c.member(1).losesReads.Store(true)
	must(t, c.takeOver(Policy{}).Load(t.Context()))
	target := entry.Target{Cluster: c.meta.View().ClusterID(), Bookie: denier.id}
	expectError(t, denier.CheckUnfenced(t.Context(), target, l.Id), entry.ErrFenced)
}

func TestASpareThatTakesARecoveredEntryIsNamedInTheClose(t *testing.T) {
	c := newCluster(t, 3)
	old := c.takeOver(Policy{WriteQuorum: 2})
	old.write(1)
	old.write(1)
	spare := c.outsider()
	c.member(0).down.Store(true)
	c.takeOver(Policy{WriteQuorum: 2}).expect(0, 2)
	if l := c.ledgers()[0]; c.member(0) != spare || !c.readsWell(spare, l, l.End.LastEntry) {
		t.Fatalf("the last entry has one copy where two were counted: %v", l)
	}
}

func TestHolesDoNotPassForGaps(t *testing.T) {
	c := newCluster(t, 3)
	k := c.takeOver(Policy{})
	must(t, <-k.submit(0))
	for i := range 3 {
		c.member(i).refuseIf(func(h entry.Header) bool { return h.ID%3 == int64(i) })
	}
	for n := range int64(30) {
		must(t, <-k.submit(10*(n+1)))
	}
	k.expect(0, 31)
	s, err := k.Snapshot(t.Context())
	must(t, err)
	for want := range int64(32) {
		if got, err := s.SeekTime(t.Context(), max(0, 10*want-5), s.Start()); got != want || err != nil {
			t.Fatalf("found position %d (%v), want %d", got, err, want)
		}
	}
}

func TestAnAnswerCountsOnlyUpToItsFirstHole(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(5)
	c.member(0).skips.Store(true)
	k.expect(0, 5)
}

func TestATakeoverReplaysABoundedAmount(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.recordBytes = 100 << 10
	k.write(95)
	next := c.takeOver(Policy{})
	must(t, next.Load(t.Context()))
	if next.count != 95 || next.replayed*k.recordBytes > minReplayCost+k.recordBytes {
		t.Fatalf("counted %d records by replaying %d", next.count, next.replayed)
	}
}

func TestACheckpointCutShortIsIgnored(t *testing.T) {
	c := newCluster(t, 1)
	open := func() *counter {
		k := c.takeOver(Policy{})
		k.checkpointBytes = 2*checkpointPartBytes + 1
		return k
	}
	cutShort := func(h entry.Header) bool { return h.Kind == entry.CheckpointEnd }
	k := open()
	k.write(2)

	c.member(0).refuseIf(cutShort)
	k.WithState(func() { k.open.untilCheckpoint = 0 })
	expectError(t, <-k.submit(0), ErrOutcomeUnknown)
	k = open()
	k.expect(0, 2)

	expectError(t, <-k.submit(0), ErrOutcomeUnknown) // this time at the head of a ledger
	open().expect(0, 2)
	if n := len(c.ledgers()); n != 1 {
		t.Fatalf("the ledger without a checkpoint was kept: there are %d", n)
	}
}

func TestAFullDiskRefusesWritesAndCanStillBeEmptied(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{RollBytes: 50})
	k.write(12)
	c.member(0).full.Store(true)
	index := c.meta.View().Index()
	expectError(t, <-k.submit(0), ErrNoSpace)
	if c.meta.View().Index() != index {
		t.Fatal("a refused write changed the metadata")
	}
	k.expect(0, 12)

	must(t, k.Trim(t.Context(), 7))
	if k.expect(7, 12); len(c.ledgers()) != 2 {
		t.Fatalf("got %v", c.ledgers())
	}
	must(t, k.Trim(t.Context(), 12))
	if ledgers := c.ledgers(); len(ledgers) != 1 || ledgers[0].FirstPosition() != 12 {
		t.Fatalf("got %v", ledgers)
	}

	k = c.takeOver(Policy{})
	k.expect(12, 12) // The state and the end outlive the data.
	c.member(0).full.Store(false)
	k.write(1)
	k.expect(12, 13)
}

func TestADeposedOwnerCannotConfirm(t *testing.T) {
	for _, writes := range []int{0, 1} {
		c := newCluster(t, 3)
		old := c.takeOver(Policy{})
		old.write(writes)
		must(t, old.CheckOwnership(t.Context()))
		c.takeOver(Policy{}).write(1)
		if old.CheckOwnership(t.Context()) == nil {
			t.Fatalf("an owner that had written %d records was confirmed after a takeover", writes)
		}
	}
}

func TestReadObeysItsLimit(t *testing.T) {
	k := newCluster(t, 1).takeOver(Policy{RollBytes: 20})
	k.write(6)
	s, err := k.Snapshot(t.Context())
	must(t, err)
	for _, tc := range []struct {
		maxBytes   int
		atLeastOne bool
		want       int
	}{{0, true, 1}, {0, false, 0}, {9, false, 0}, {9, true, 1}, {39, true, 3}, {999, false, 5}} {
		if entries, err := s.Read(t.Context(), 1, tc.maxBytes, tc.atLeastOne); err != nil || len(entries) != tc.want {
			t.Errorf("%+v: got %d entries, %v", tc, len(entries), err)
		}
	}
	_, err = s.Read(t.Context(), 7, 100, true)
	expectError(t, err, ErrOutOfRange)
}

func TestATailReaderIsWokenAndServedFromTheCache(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	s, err := k.Inspect(t.Context(), true, func(int64) {})
	must(t, err)
	k.write(1) // between the snapshot and the watch
	w := NewWatcher(30)
	defer w.Stop()
	w.Watch(&s)
	if k.write(1); len(w.Ready()) != 0 {
		t.Fatal("woken by 20 of 30 bytes")
	}
	if k.write(1); len(w.Ready()) != 1 {
		t.Fatal("not woken by 30 bytes")
	}
	if k.expect(0, 3); c.member(0).reads.Load() != 0 {
		t.Fatal("the tail was read from a bookie")
	}
}

func TestAChainIsStillReadWhileItsRolloverCannotBeCommitted(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(3)
	must(t, c.meta.Close())
	k.WithState(func() { expectError(t, k.rollLocked(t.Context(), nil), errRollUnanswered) })
	k.expect(0, 3)

	// This one would fit, but the ledger's close may yet be committed.
	expectError(t, <-k.submit(0), ErrUnavailable)
	k.expect(0, 3)
}

func TestWritingResumesWhateverBecameOfAnUnansweredRollover(t *testing.T) {
	for _, committed := range []bool{false, true} {
		c := newCluster(t, 1)
		k := c.takeOver(Policy{})
		k.write(3)
		next, err := k.client.place(k.policy, false)
		must(t, err)
		roll := &metapb.RollLedger{Claim: c.id.Claim(k.epoch), Create: next}
		expired, cancel := context.WithCancel(t.Context())
		cancel()
		k.WithState(func() {
			roll.LastLedger, roll.Close = k.lastLedger, replication.EndAt(k.open.writer.LastConfirmed(), 0)
			expectError(t, k.rollLocked(expired, next), errRollUnanswered)
		})
		if committed {
			_, err = c.meta.Propose(t.Context(), &metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: roll}})
			must(t, err)
			expectError(t, <-k.submit(0), ErrUnavailable)
		}
		k.expect(0, 3)
		k.write(2)
		k.expect(0, 5)
		c.takeOver(Policy{}).expect(0, 5)
	}
}

// oversized is a write that no bookie would store.
type oversized struct{ countWrite }

func (oversized) Size() int { return entry.MaxPayloadBytes + 1 }

func TestAWriteLargerThanAnEntryIsRefusedBeforeItIsStaged(t *testing.T) {
	k := newCluster(t, 1).takeOver(Policy{})
	w := oversized{countWrite{counter: k, done: make(chan error, 1)}}
	k.Submit(w)
	expectError(t, <-w.done, ErrTooLarge)
	k.expect(0, 0)
}

func TestAChainWatchedTwiceCountsOnce(t *testing.T) {
	k := newCluster(t, 1).takeOver(Policy{})
	s, err := k.Snapshot(t.Context())
	must(t, err)
	w := NewWatcher(20)
	defer w.Stop()
	w.Watch(&s)
	w.Watch(&s)
	if k.write(1); len(w.Ready()) != 0 {
		t.Fatal("woken by 10 of 20 bytes")
	}
}
