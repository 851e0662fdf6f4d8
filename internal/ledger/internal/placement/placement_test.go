package placement

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/entry"
)

func fixedChance() Chance { return rand.New(rand.NewPCG(1, 2)).Float64 }

func TestChanceFollowsFreeSpaceAndFavoursABookieNotYetHeardFrom(t *testing.T) {
	c, chance := Cluster{{ID: 1, FreeBytes: 100}, {ID: 2, FreeBytes: 450}, {ID: 3}}, fixedChance()
	picks := map[entry.BookieID]int{}
	for range 10_000 {
		picks[c.Ensemble(1, 1, chance)[0]]++
	}
	for id, want := range map[entry.BookieID]int{1: 1000, 2: 4500, 3: 4500} {
		if picks[id] < want-200 || picks[id] > want+200 {
			t.Errorf("bookie %d was picked %d times, want about %d", id, picks[id], want)
		}
	}
}

func TestEveryWriteSetOfAStripedLedgerSpansRacks(t *testing.T) {
	c, chance := Cluster{{ID: 1, Rack: "a"}, {ID: 2, Rack: "a"}, {ID: 3, Rack: "b"}, {ID: 4, Rack: "b"}}, fixedChance()
	for range 100 {
		ensemble := c.Ensemble(4, 2, chance)
		for i, id := range ensemble {
			if c.Find(id).Rack == c.Find(ensemble[(i+1)%4]).Rack {
				t.Fatalf("%v has a write set in one rack", ensemble)
			}
		}
	}
}

func TestUnfitBookiesMakeUpAWriteQuorumButNoStripe(t *testing.T) {
	c := Cluster{{ID: 1, Fitness: Unwritable}, {ID: 2, Fitness: Full}, {ID: 3, Fitness: Shunned}, {ID: 4}}
	if got := c.Ensemble(4, 3, fixedChance()); !slices.Equal(got, []entry.BookieID{4, 3, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestASpareComesFromTheRackThatItsPeersLack(t *testing.T) {
	c, chance := Cluster{{ID: 1, Rack: "a"}, {ID: 2, Rack: "b"}, {ID: 3, Rack: "a", FreeBytes: 1 << 40}, {ID: 4, Rack: "b", FreeBytes: 1}}, fixedChance()
	if got, _ := c.Pick(Wanted{Peers: []entry.BookieID{1}, Exclude: []entry.BookieID{1, 2}}, chance); got != 4 {
		t.Errorf("got %d", got)
	}
	if got, ok := (Cluster{{ID: 1, Fitness: Shunned}}).Pick(Wanted{}, chance); ok {
		t.Errorf("got the shunned %d", got)
	}
}
