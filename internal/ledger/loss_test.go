package ledger

import (
	"reflect"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
)

// pastAnyEnd is how far beyond its start a ledger is closed whose end is unknown.
const pastAnyEnd = 2 * repair.MaxLedgerPositions

// accept checks that a preview changes nothing, and that it and the acceptance agree with want.
func (c *cluster) accept(client *Client, want Loss) {
	c.t.Helper()
	for range 2 {
		if loss, err := client.PreviewLoss(c.t.Context(), c.id); err != nil || !reflect.DeepEqual(loss, want) {
			c.t.Fatalf("previewed %+v, %v; want %+v", loss, err, want)
		}
	}
	if loss, err := client.AcceptLoss(c.t.Context(), c.id); err != nil || !reflect.DeepEqual(loss, want) {
		c.t.Fatalf("accepted %+v, %v; want %+v", loss, err, want)
	}
	if loss, err := client.AcceptLoss(c.t.Context(), c.id); err != nil || loss.Ledgers != 0 {
		c.t.Fatalf("then accepted %+v, %v", loss, err)
	}
}

func (c *cluster) takeOverGaps(policy Policy) *counter {
	k := c.takeOver(policy)
	k.skipsGaps = true
	return k
}

// expectRanges reads the whole chain, which must hold exactly these positions.
func (k *counter) expectRanges(want ...Range) {
	k.t.Helper()
	s, err := k.Snapshot(k.t.Context())
	must(k.t, err)
	entries, err := s.Read(k.t.Context(), s.Start(), 1<<20, true)
	must(k.t, err)
	var got []Range
	for _, e := range entries {
		if unpadded(e.Payload) != e.First {
			k.t.Fatalf("read record %d at %d", unpadded(e.Payload), e.First)
		}
		if n := len(got); n > 0 && got[n-1].End == e.First {
			got[n-1].End = e.End
		} else {
			got = append(got, Range{e.First, e.End})
		}
	}
	if entry.Release(entries); !reflect.DeepEqual(got, want) {
		k.t.Fatalf("read %v, want %v", got, want)
	}
}

func awaitTrouble(t *testing.T, client *Client, offline bool, phrase string) {
	t.Helper()
	eventually(t, "the trouble is reported: "+phrase, func() bool {
		troubles := client.Troubles()
		return len(troubles) == 1 && troubles[0].Offline == offline && strings.Contains(troubles[0].Reason, phrase)
	})
}

func TestDamageToTheOnlyCopyIsUnreadableUntilItsLossIsAccepted(t *testing.T) {
	for name, rollBytes := range map[string]int64{"closed": 400, "open": 0} {
		t.Run(name, func(t *testing.T) {
			c := newRepairedCluster(t, 1)
			k := c.takeOverGaps(Policy{RollBytes: rollBytes})
			for n := range int64(50) {
				must(t, <-k.submit(10*n))
			}
			for _, n := range []int64{17, 18, 33} {
				c.rotRecord(c.member(0), n)
			}
			s, err := k.Snapshot(t.Context())
			must(t, err)
			_, err = s.Read(t.Context(), 17, 100, true)
			expectError(t, err, ErrUnavailable)
			if rollBytes > 0 {
				awaitTrouble(t, k.client, false, "no good copy")
			}

			c.accept(k.client, Loss{Ledgers: 1, Ranges: []Range{{17, 19}, {33, 34}}, StateLost: rollBytes == 0})
			k.write(1)
			k.expectRanges(Range{0, 17}, Range{19, 33}, Range{34, 51})
			s, err = k.Snapshot(t.Context())
			must(t, err)
			for at, want := range map[int64]int64{160: 16, 165: 19, 330: 34, 391: 40} {
				if got, err := s.SeekTime(t.Context(), at, s.Start()); got != want || err != nil {
					t.Errorf("time %d is at %d (%v), want %d", at, got, err, want)
				}
			}
			eventually(t, "all is well", func() bool { return len(k.client.Troubles()) == 0 && !c.ledgers()[0].Short })
		})
	}
}

func TestAnOpenLedgerThatLostItsQuorumStaysOfflineAndThenSkipsAllItMayHaveHeld(t *testing.T) {
	c := newRepairedCluster(t, 3)
	old := c.takeOver(Policy{})
	old.write(5)
	old.client.Close()
	c.member(0).refuseIf(func(entry.Header) bool { return true })
	old.write(5)
	old.awaitAnswers()
	c.member(0).refuse.Store(nil)
	c.wipe(c.member(1))
	c.wipe(c.member(2))

	k := c.takeOverGaps(Policy{})
	expectError(t, <-k.submit(0), ErrUnavailable)
	awaitTrouble(t, k.client, true, "wiped")
	if k.settle(); c.ledgers()[0].State != metapb.Ledger_IN_RECOVERY {
		t.Fatalf("got %v", c.ledgers())
	}
	c.accept(k.client, Loss{Ledgers: 1, Ranges: []Range{{5, pastAnyEnd}}, EndUnknown: true, StateLost: true})
	c.awaitWhole(3)
	k.write(2)
	k.expectRanges(Range{0, 5}, Range{pastAnyEnd, pastAnyEnd + 2})
	if troubles := k.client.Troubles(); len(troubles) != 0 {
		t.Fatalf("got %+v", troubles)
	}
}

func TestDamageInTheTailOfAnOpenLedgerCostsOnlyThatEntry(t *testing.T) {
	c := newRepairedCluster(t, 1)
	old := c.takeOver(Policy{})
	old.write(20)
	// While replies are held back, the entries carry a LAC from before the damage.
	c.member(0).holdReplies(t, 5, func() {
		for range 5 {
			old.submit(0)
		}
	})(nil)
	c.rotRecord(c.member(0), 22)
	k := c.takeOverGaps(Policy{})
	expectError(t, k.Load(t.Context()), ErrUnavailable)
	awaitTrouble(t, k.client, true, "damaged")
	c.accept(k.client, Loss{Ledgers: 1, Ranges: []Range{{22, 23}}, StateLost: true})
	if must(t, k.Load(t.Context())); k.replayed != 2 {
		t.Fatalf("the state was built from %d records, and 2 follow the gap", k.replayed)
	}
	k.write(1)
	k.expectRanges(Range{0, 22}, Range{23, 26})
}

func TestAWipedLoneBookieLosesAllAndReusesNoPosition(t *testing.T) {
	c := newRepairedCluster(t, 1)
	old := c.takeOver(Policy{RollBytes: 100})
	old.write(15)
	old.client.Close()
	c.wipe(c.member(0))
	k := c.takeOverGaps(Policy{})
	c.accept(k.client, Loss{Ledgers: 2, Ranges: []Range{{0, 10 + pastAnyEnd}}, EndUnknown: true, StateLost: true})
	c.awaitWhole(1)
	k.write(1)
	k.expectRanges(Range{10 + pastAnyEnd, 11 + pastAnyEnd})
}

func TestALedgerRollsOverBeforeItSpansMoreThanALossWouldSkip(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	for range 3 {
		w := &singleWrite{record: Record{Payload: []byte("x"), Positions: repair.MaxLedgerPositions / 2}, done: make(chan error, 1)}
		k.Submit(w)
		must(t, <-w.done)
	}
	if ledgers := c.ledgers(); len(ledgers) != 2 {
		t.Fatalf("got %v", ledgers)
	}
}

func TestNothingIsGivenUpThatANodeWhichIsNotDownMayHave(t *testing.T) {
	c := newRepairedCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(5)
	k.closeLedger()
	c.member(0).down.Store(true)
	_, err := k.client.AcceptLoss(t.Context(), c.id)
	expectError(t, err, ErrUnavailable)

	c.takeDown(c.member(0), 0)
	loss, err := k.client.PreviewLoss(t.Context(), c.id)
	if want := (Loss{Ledgers: 1, Ranges: []Range{{0, 5}}, StateLost: true, Down: []int32{100}}); err != nil || !reflect.DeepEqual(loss, want) {
		t.Fatalf("got %+v, %v", loss, err)
	}
	c.bringBack(c.member(0))
	c.accept(k.client, Loss{})
	k.expect(0, 5)
}

func TestAShardFallsBackToWhatCanBeRead(t *testing.T) {
	for lost, want := range map[string]map[string]int{
		"second 1": {"first": 1, "third": 1},
		"first 1":  {"second": 1, "third": 1}, // This is the snapshot.
	} {
		t.Run(lost, func(t *testing.T) {
			c := newCluster(t, 1)
			must(t, <-c.openTally().add("first 1"))
			m := c.openTally()
			must(t, <-m.add("second 1"))
			eventually(t, "the first ledger is deleted", func() bool { return len(c.ledgers()) == 1 })
			must(t, <-m.add("third 1"))
			c.rot(c.member(0), []byte(lost))

			client := c.newOwner()
			_, err := client.OpenStateLog(t.Context(), c.id, &tally{counts: map[string]int{}})
			expectError(t, err, ErrUnavailable)
			awaitTrouble(t, client, true, "damaged")
			if loss, err := client.AcceptLoss(t.Context(), c.id); err != nil || !loss.StateLost {
				t.Fatalf("got %+v, %v", loss, err)
			}
			m = c.openTally()
			m.expect(t, want)
			must(t, <-m.add("third 0"))
			c.openTally().expect(t, want)
		})
	}
}

func TestAShardThatIsStillLoadedOutlivesTheLossOfItsLedger(t *testing.T) {
	c := newRepairedCluster(t, 1)
	must(t, <-c.openTally().add("a 1"))
	// The second ledger holds a snapshot and no record.
	for range 2 {
		lost := c.ledgers()[0].Id
		c.wipe(c.member(0))
		eventually(t, "a new snapshot has replaced it", func() bool { return c.meta.View().Ledger(lost) == nil })
	}
	c.openTally().expect(t, map[string]int{"a": 1})
}

func TestAChainThatIsOfflineComesBackWithItsBookieThoughNobodyAsks(t *testing.T) {
	c := newRepairedCluster(t, 1)
	old := c.takeOver(Policy{})
	old.write(5)
	must(t, old.Close(t.Context()))
	c.takeDown(c.member(0), 0)
	k := c.takeOver(Policy{})
	expectError(t, k.Load(t.Context()), ErrUnavailable)
	awaitTrouble(t, k.client, true, "node 100 is down")
	c.bringBack(c.member(0))
	eventually(t, "the chain is back", func() bool {
		k.client.held.reloadOffline()
		return len(k.client.Troubles()) == 0
	})
}
