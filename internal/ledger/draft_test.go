package ledger

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// fillingCounter is a counter whose readers are told of gaps.
type fillingCounter struct{ *counter }

func (fillingCounter) FillGap(end int64) []byte { return padded(-end, 0) }

// threeLedgers returns an owner whose ledgers hold records 0 to 9 and 10 to 19, and an open one 20.
func (c *cluster) threeLedgers(policy Policy) *counter {
	policy.RollBytes = 100
	k := c.takeOver(policy)
	k.state = fillingCounter{k}
	_, err := k.Inspect(c.t.Context(), true, func(int64) {}) // The cache has them all.
	must(c.t, err)
	k.write(21)
	return k
}

func (k *counter) snapshot() *Snapshot {
	s, err := k.Snapshot(k.t.Context())
	must(k.t, err)
	return &s
}

// draftOf starts a replacement for originals that keeps the given records, each with its number as its time.
func (k *counter) draftOf(originals []Extent, kept ...int64) *Draft {
	k.t.Helper()
	d, err := k.NewDraft(k.t.Context(), originals[0])
	must(k.t, err)
	for _, n := range kept {
		must(k.t, d.Append(k.t.Context(), padded(n, 10), n+1, n))
	}
	return d
}

func (k *counter) keepOnly(originals []Extent, kept ...int64) {
	k.t.Helper()
	must(k.t, k.draftOf(originals, kept...).Swap(k.t.Context(), originals))
}

// wantRead makes one read. A gap's filler shows as the negative of its end.
func wantRead(t *testing.T, s Snapshot, position int64, maxBytes int, want ...int64) {
	t.Helper()
	entries, err := s.Read(t.Context(), position, maxBytes, true)
	must(t, err)
	defer entry.Release(entries)
	var got []int64
	for _, e := range entries {
		got = append(got, unpadded(e.Payload))
	}
	if !slices.Equal(got, want) {
		t.Errorf("a read from %d to %d gave %v, want %v", position, s.End(), got, want)
	}
}

func TestReadsPassCompactedGapsAndAlwaysReachTheEnd(t *testing.T) {
	c := newCluster(t, 1)
	k := c.threeLedgers(Policy{})
	originals := k.snapshot().Replaceable()
	k.keepOnly(originals[:1], 3, 6)
	k.keepOnly(originals[1:])

	for _, k := range []*counter{k, nil} {
		if k == nil {
			k = c.takeOver(Policy{})
			k.state = fillingCounter{k}
		}
		s := k.snapshot()
		wantRead(t, *s, 0, 1000, 3, 6, 20)
		wantRead(t, *s, 4, 0, 6)
		wantRead(t, *s, 7, 0, 20)
		wantRead(t, s.Before(20), 0, 1000, 3, 6, -20)
		wantRead(t, s.Before(20), 7, 0, -20)
		if position, err := s.SeekTime(t.Context(), 4, 0); position != 4 || err != nil {
			t.Errorf("time 4 is at %d (%v), want the entry of record 6, from 4 on", position, err)
		}
		if x := s.Extents()[1]; !x.Compacted || x.Bytes != 0 || !x.WrittenAt.Equal(originals[1].WrittenAt) {
			t.Errorf("%+v has replaced %+v", x, originals[1])
		}
	}
}

func TestAHoleInACompactedLedgerIsNoGapAndIsRepaired(t *testing.T) {
	c := newCluster(t, 3)
	k := c.threeLedgers(Policy{WriteQuorum: 3})
	// Every member lacks one of the entries, the empty last one included.
	for i := range int64(3) {
		c.member(int(i)).refuseIf(func(h entry.Header) bool { return h.ID%3 == i })
	}
	k.keepOnly(k.snapshot().Replaceable(), 2, 5, 11, 12, 17)
	wantRead(t, *k.snapshot(), 0, 1000, 2, 5, 11, 12, 17, 20)
	if !c.ledgers()[0].Short {
		t.Fatal("the replacement is not marked short")
	}

	for i := range 3 {
		c.member(i).refuse.Store(nil)
	}
	m := &mending{Client: k.client, claim: c.id.Claim(k.epoch), ledger: c.ledgers()[0]}
	must(t, m.run(t.Context(), 3, false))
	if c.ledgers()[0].Short {
		t.Fatal("the replacement is still short")
	}
	c.member(0).down.Store(true)
	c.member(1).down.Store(true)
	wantRead(t, k.snapshot().Before(20), 0, 1000, 2, 5, 11, 12, 17, -20)
}

func TestAReaderOfReplacedLedgersIsToldToStartAgain(t *testing.T) {
	c := newCluster(t, 1)
	c.threeLedgers(Policy{})
	k := c.takeOver(Policy{})
	old := k.snapshot()
	k.keepOnly(old.Replaceable(), 19)
	var err error
	eventually(t, "the bookie has dropped the originals", func() bool {
		var entries []entry.Entry
		entries, err = old.Read(t.Context(), 0, 0, true)
		if err == nil && unpadded(entries[0].Payload) != 0 {
			t.Fatalf("the old snapshot starts at record %d", unpadded(entries[0].Payload))
		}
		entry.Release(entries)
		return err != nil
	})
	if !errors.Is(err, ErrUnavailable) || !old.Superseded() || k.snapshot().Superseded() {
		t.Errorf("the read failed with %v, and the snapshot is superseded: %t", err, old.Superseded())
	}
}

func TestADraftThatFailsLeavesTheChainAsItWas(t *testing.T) {
	for i, fault := range []struct {
		strike func(*cluster, *counter)
		want   error
	}{
		{func(c *cluster, _ *counter) { c.member(0).full.Store(true); c.member(1).full.Store(true) }, ErrNoSpace},
		{func(c *cluster, _ *counter) { c.member(0).down.Store(true); c.member(1).down.Store(true) }, ErrUnavailable},
		{func(c *cluster, k *counter) { must(c.t, k.DropDraft(c.t.Context())) }, ErrUnavailable},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			c := newCluster(t, 3)
			k := c.threeLedgers(Policy{WriteQuorum: 3})
			originals := k.snapshot().Replaceable()
			d := k.draftOf(originals, 1)
			fault.strike(c, k)
			if err := d.Swap(t.Context(), originals); !errors.Is(err, fault.want) {
				t.Errorf("got %v, want %v", err, fault.want)
			}
			must(t, k.DropDraft(t.Context()))
			if c.meta.View().Ledger(d.record.Id) != nil {
				t.Error("the draft is left")
			}
			k.expect(0, 21)
		})
	}
}

func TestADeposedOwnerSwapsNothingIn(t *testing.T) {
	c := newCluster(t, 1)
	deposed := c.threeLedgers(Policy{})
	originals := deposed.snapshot().Replaceable()
	d := deposed.draftOf(originals, 1)
	k := c.takeOver(Policy{})
	if err := d.Swap(t.Context(), originals); err == nil || !c.meta.View().Released(d.record.Id, c.member(0).id) {
		t.Errorf("the swap ended with %v, or its draft is left", err)
	}
	k.expect(0, 21)
}

func TestRepairOfTheOriginalsDoesNotCostTheDraft(t *testing.T) {
	c := newCluster(t, 2)
	k := c.threeLedgers(Policy{WriteQuorum: 1})
	originals := k.snapshot().Replaceable()
	d := k.draftOf(originals, 1)
	m := &mending{Client: k.client, claim: c.id.Claim(k.epoch), ledger: c.ledgers()[0]}
	if must(t, m.run(t.Context(), 2, false)); c.ledgers()[0].WriteQuorum != 2 {
		t.Fatal("the repair changed nothing")
	}
	must(t, d.Swap(t.Context(), originals))
	wantRead(t, *k.snapshot(), 0, 1000, 1, 20)
}

func TestAStripedReplacementIsReadFromEveryPosition(t *testing.T) {
	c := newCluster(t, 3)
	k := c.threeLedgers(Policy{WriteQuorum: 1, EnsembleSize: 3})
	kept := []int64{2, 5, 11, 12, 17, 20}
	k.keepOnly(k.snapshot().Replaceable(), kept[:5]...)
	for position := range int64(21) {
		next, _ := slices.BinarySearch(kept, position)
		wantRead(t, *k.snapshot(), position, 1000, kept[next:]...)
	}
}

func TestALossInACompactedLedgerCanBeAcceptedAndCompactedAway(t *testing.T) {
	c := newCluster(t, 1)
	k := c.threeLedgers(Policy{})
	originals := k.snapshot().Replaceable()
	d := k.draftOf(originals, 2)
	must(t, d.Append(t.Context(), padded(777, 10), 8, 7)) // No original has these bytes.
	must(t, d.Append(t.Context(), padded(11, 10), 12, 11))
	must(t, d.Swap(t.Context(), originals))
	c.rotRecord(c.member(0), 777)
	_, err := k.snapshot().Read(t.Context(), 3, 1000, true)
	expectError(t, err, ErrUnavailable)

	c.accept(k.client, Loss{Ledgers: 1, Ranges: []Range{{3, 8}}})
	wantRead(t, *k.snapshot(), 0, 1000, 2, 11, 20)
	k.keepOnly(k.snapshot().Replaceable(), 11)
	wantRead(t, *k.snapshot(), 0, 1000, 11, 20)
}

func TestADraftOnABookieThatStartsToLeaveIsMovedOnceItIsSwappedIn(t *testing.T) {
	c := newRepairedCluster(t, 2)
	k := c.threeLedgers(Policy{})
	originals := k.snapshot().Replaceable()
	d := k.draftOf(originals, 1)
	leaving := c.bookies[d.record.LastFragment().Ensemble[0]] // It has the only copy.
	c.setState(leaving, &metapb.SetNodeState{Decommissioning: new(true)})
	drained := func() bool {
		return !slices.ContainsFunc(c.ledgers(), func(l *metapb.Ledger) bool { return l.Names(leaving.id) })
	}
	eventually(t, "the chain has left the bookie", drained)
	if c.meta.View().Released(d.record.Id, leaving.id) {
		t.Fatal("the bookie may drop the draft")
	}

	must(t, d.Append(t.Context(), padded(12, 10), 13, 12))
	eventually(t, "repair is done with the originals", func() bool {
		return !slices.ContainsFunc(c.ledgers(), func(l *metapb.Ledger) bool { return len(l.Targets) > 0 })
	})
	must(t, d.Swap(t.Context(), originals))
	eventually(t, "the replacement has left the bookie", drained)
	leaving.down.Store(true)
	wantRead(t, k.snapshot().Before(20), 0, 1000, 1, 12, -20)
}

func TestASwapWhoseAnswerWasLostSurvivesARetryAndTheCleanUp(t *testing.T) {
	c := newCluster(t, 1)
	k := c.threeLedgers(Policy{})
	originals := k.snapshot().Replaceable()
	d := k.draftOf(originals, 1)
	must(t, d.Swap(t.Context(), originals))
	must(t, d.Swap(t.Context(), originals))
	// This is what an owner sends whose view has yet to show the swap.
	c.propose(&metapb.Command{Kind: &metapb.Command_DropDraft{DropDraft: &metapb.DropDraft{Claim: c.id.Claim(k.epoch), Draft: d.record.Id}}})
	if c.meta.View().Released(d.record.Id, c.member(0).id) {
		t.Error("the bookie may drop the replacement")
	}
	wantRead(t, *k.snapshot(), 0, 1000, 1, 20)
}
