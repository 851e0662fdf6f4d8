package ledger

import (
	"testing"

	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/metapb"
)

func TestOnlyABookieThatIsKnownToLackRoomHasLedgersEvictedEarly(t *testing.T) {
	uploaded := &metapb.Ledger{End: &metapb.LedgerEnd{Bytes: 100}, Fragments: []*metapb.Fragment{{Ensemble: []uint64{1}}}}
	for name, c := range map[string]struct {
		bookie    placement.Bookie
		evictions int
	}{
		"not heard yet": {placement.Bookie{ID: 1}, 0},
		"roomy":         {placement.Bookie{ID: 1, FreeBytes: 1000}, 0},
		"short":         {placement.Bookie{ID: 1, FreeBytes: 10}, 1},
		"full":          {placement.Bookie{ID: 1, Fitness: placement.Full}, 1},
	} {
		p := offloadPlan{spare: []*metapb.Ledger{uploaded}, tieredBytes: 100}
		if p.makeRoom(placement.Cluster{c.bookie}); len(p.evictions) != c.evictions {
			t.Errorf("%s: %d evictions, want %d", name, len(p.evictions), c.evictions)
		}
	}
}
