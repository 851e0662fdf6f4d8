package repair

import (
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/metapb"
)

// Open is what the owner knows of an open ledger.
type Open struct {
	Ledger *metapb.Ledger
	// Outdated says that a ledger with the topic's present quorums could take its place.
	Outdated bool
	// Missed are the members that are known to lack entries.
	Missed []entry.BookieID
}

// ShouldClose reports whether closing the ledger would let repair do some good.
// While a member is away and there is no spare, the next would be no better.
func (o Open) ShouldClose(c placement.Cluster) bool {
	if o.Outdated {
		return true
	}
	// A striped ledger needs no spare: it can be spread over fewer bookies.
	size, _ := shape(o.Ledger, int(o.Ledger.WriteQuorum), c)
	for _, f := range o.Ledger.Fragments {
		for _, id := range f.Ensemble {
			b, missed := c.Find(id), slices.Contains(o.Missed, id)
			if mustMove(b, missed) && c.HasSpare(f.Ensemble) || missed && takesCopies(b) || b.Leaving && size < len(f.Ensemble) {
				return true
			}
		}
	}
	return false
}

// mustMove reports whether a member's share belongs elsewhere.
func mustMove(b placement.Bookie, lacksEntries bool) bool {
	return b.Leaving || lacksEntries && b.Fitness == placement.Full
}

func takesCopies(b placement.Bookie) bool { return b.Fitness <= placement.Shunned }

// Due reports, from metadata alone, whether a closed ledger is worth a survey.
func Due(l *metapb.Ledger, writeQuorum int, c placement.Cluster) bool {
	if l.Short || len(l.Targets) > 0 {
		return true
	}
	if size, quorum := shape(l, writeQuorum, c); quorum != int(l.WriteQuorum) || size != len(l.Fragments[0].Ensemble) {
		return true
	}
	return Open{Ledger: l}.ShouldClose(c)
}

// Safety ranks closed ledgers for repair, lowest first: it is about the fewest copies that any entry has.
func Safety(l *metapb.Ledger, c placement.Cluster) int {
	away := 0
	for _, f := range l.Fragments {
		n := 0
		for _, id := range f.Ensemble {
			if c.Find(id).Fitness == placement.Unwritable {
				n++
			}
		}
		away = max(away, n)
	}
	return int(l.WriteQuorum) - away
}

// shape returns the ensemble size and write quorum that a closed ledger should have.
func shape(l *metapb.Ledger, writeQuorum int, c placement.Cluster) (size, quorum int) {
	size, quorum = len(l.Fragments[0].Ensemble), int(l.WriteQuorum)
	striped := size > quorum
	staying := c.Count(func(b placement.Bookie) bool { return !b.Leaving })
	quorum = min(writeQuorum, max(quorum, staying))
	if !striped {
		return quorum, quorum
	}
	if staying >= quorum {
		// Rather fewer stripes than fewer copies.
		size = min(size, staying)
	}
	return max(size, quorum), quorum
}
