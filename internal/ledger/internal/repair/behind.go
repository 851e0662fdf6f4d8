package repair

import (
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/metapb"
)

// Behind reports whether a closed ledger may lack copies that are a returning bookie's concern: its own, those
// of a wiped disk, which may have been its last, and those of a write quorum that its coming has raised. Moves
// away from other nodes are not. With missed, some member has failed an add that the metadata does not show.
func Behind(l *metapb.Ledger, bookie entry.BookieID, missed bool, writeQuorum int, c placement.Cluster) bool {
	if (l.Short || missed) && l.Names(bookie) {
		return true
	}
	wiped := func(id entry.BookieID) bool {
		return !slices.ContainsFunc(c, func(b placement.Bookie) bool { return b.ID == id })
	}
	return Due(l, writeQuorum, c) && (int(l.WriteQuorum) < writeQuorum || slices.ContainsFunc(Named(l), wiped))
}

// Takers returns the bookies that repair can copy to.
func Takers(c placement.Cluster) (takers []entry.BookieID) {
	for _, b := range c {
		if takesCopies(b) {
			takers = append(takers, b.ID)
		}
	}
	return takers
}

// Served returns the bookies that the plan has reckoned with, and that by the survey it has nothing more to copy to.
func (p *Plan) Served(s Survey) []entry.BookieID {
	copies, named := p.Copies(s), append(Named(p.ledger), p.targets...)
	return slices.DeleteFunc(Takers(p.cluster), func(id entry.BookieID) bool {
		_, answered := s[id]
		return len(copies[id]) > 0 || !answered && slices.Contains(named, id)
	})
}

// AllServed reports whether an attempt that served these bookies has left no other that could give or take a copy.
func AllServed(served []entry.BookieID, c placement.Cluster) bool {
	return !slices.ContainsFunc(c, func(b placement.Bookie) bool { return takesCopies(b) && !slices.Contains(served, b.ID) })
}
