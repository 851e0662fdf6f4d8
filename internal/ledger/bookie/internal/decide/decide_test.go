package decide

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/entry"
)

type view struct {
	index               uint64
	released, uncertain bool
}

func (v view) Index() uint64                        { return v.index }
func (view) ClusterID() string                      { return "c" }
func (v view) Uncertain(uint64) bool                { return v.uncertain }
func (v view) Released(uint64, entry.BookieID) bool { return v.released }

var target = entry.Target{Cluster: "c", Bookie: 1, AuthorizedAt: 1}

func newGate() *Gate {
	g := NewGate("c", 1, 0, 0)
	g.Space.Measure(Measurement{Total: 1 << 40, Free: 1 << 40})
	return g
}

func addTo(ledger uint64) *entry.Add {
	return &entry.Add{Target: target, Entry: entry.Entry{Header: entry.Header{Ledger: ledger}}}
}

func TestLedgerWithAWriteInFlightIsDroppedOnlyAfterIt(t *testing.T) {
	g, released := newGate(), view{index: 2, released: true}
	ticket, err := g.Admit(addTo(1), view{index: 1})
	if err != nil {
		t.Fatal(err)
	}
	if got := g.Condemn(released, g.Ledgers()); got != nil || !g.LookAgain() {
		t.Fatalf("condemned %v; look again: %v", got, g.LookAgain())
	}
	g.Settle(1, ticket, 0, true)
	if got := g.Condemn(released, g.Ledgers()); !slices.Equal(got, []uint64{1}) {
		t.Fatalf("condemned %v", got)
	}
	if _, err := g.Carry(1, 100); !errors.Is(err, ErrDropped) {
		t.Fatalf("a copy into a condemned ledger: %v", err)
	}
	g.Forget([]uint64{1})
	if _, err := g.Admit(addTo(1), view{index: 1}); !errors.Is(err, entry.ErrUnavailable) {
		t.Fatalf("an add on the word of the view before the drop: %v", err)
	}
}

func TestFenceThatFailedToSyncIsWrittenAgain(t *testing.T) {
	g := newGate()
	for _, synced := range []bool{false, true} {
		ticket, durable, err := g.Fence(target, 1)
		if durable || err != nil {
			t.Fatalf("durable %v, error %v", durable, err)
		}
		g.Settle(1, ticket, entry.None, synced)
	}
	if _, durable, _ := g.Fence(target, 1); !durable {
		t.Fatal("a synced fence is not durable")
	}
}

func TestFullQueueRefusesAddsButNotFences(t *testing.T) {
	g, add := newGate(), addTo(1)
	for i := range maxQueuedWrites + 1 {
		if _, err := g.Admit(add, view{}); errors.Is(err, entry.ErrUnavailable) != (i == maxQueuedWrites) {
			t.Fatalf("add %d: %v", i, err)
		}
	}
	if _, _, err := g.Fence(target, 1); err != nil {
		t.Fatal(err)
	}
}

func TestRoomReturnsLaterThanItGoes(t *testing.T) {
	var s Space
	measure := func(used int64) bool {
		s.Measure(Measurement{Cap: 64 * mib, Used: used, Total: 1 << 40, Free: 1 << 40})
		return s.HasRoom()
	}
	var used int64
	for measure(used) {
		used += 64 << 10
	}
	if s.Room(Ordinary) < 4*mib || measure(used-mib) || !measure(used-4*mib) {
		t.Fatalf("room ends at %d bytes; %+v", used, s)
	}
}

func TestDamageCoversExactlyWhatIsLostAndNotRepaired(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var damage *Damage
		var lost [40]bool
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			first := rapid.Int64Range(0, 39).Draw(t, "first")
			span, lose := Span{First: first, Last: rapid.Int64Range(first, 39).Draw(t, "last")}, rapid.Bool().Draw(t, "lose")
			if lose {
				damage = damage.With(span, 1)
			} else {
				damage = damage.Without(span)
			}
			for id := range int64(len(lost)) {
				if span.First <= id && id <= span.Last {
					lost[id] = lose
				}
				if damage.Touches(Span{First: id, Last: id}) != lost[id] || (damage != nil) != slices.Contains(lost[:], true) && id == 39 {
					t.Fatalf("entry %d: %+v against %v", id, damage, lost)
				}
			}
		}
	})
}

func TestBoundedDamageForgetsNothing(t *testing.T) {
	var damage *Damage
	for id := range int64(1000) {
		damage = damage.With(Span{First: 2 * id, Last: 2 * id}, 1)
	}
	for id := range int64(1000) {
		if len(damage.Spans) > maxSpans || !damage.Touches(Span{First: 2 * id, Last: 2 * id}) {
			t.Fatalf("entry %d: %+v", 2*id, damage)
		}
	}
}

func TestAfterARestoreOnlyABookieThatHasNeverDroppedALedgerDeniesAnUnknownOne(t *testing.T) {
	for floor, want := range map[uint64]error{0: entry.ErrNoSuchEntry, 3: entry.ErrDamaged} {
		if err := NewGate("c", 1, floor, 0).Absent(target, 7, view{index: 9, uncertain: true}); !errors.Is(err, want) {
			t.Errorf("with the floor %d: got %v, want %v", floor, err, want)
		}
	}
}
