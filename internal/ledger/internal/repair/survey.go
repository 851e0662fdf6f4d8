// Package repair holds the decisions that restore a ledger's copies, as step
// functions with no goroutine, clock or I/O: when to close an open ledger, where
// a closed one's copies belong, what to copy, when to swap, and what is lost.
//
// Invariants:
//   - Only a closed ledger is copied.
//   - A bookie is a target in the metadata before anything is copied to it.
//   - No swap leaves an entry with fewer copies, short of the write quorum.
//   - A ledger stops being short only once every member was seen to hold its share.
package repair

import (
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// Survey is the good entries of one ledger on each bookie that answered.
type Survey map[entry.BookieID]Spans

// Holders returns the bookies that have an entry, in order of id.
func (s Survey) Holders(id int64) (holders []entry.BookieID) {
	for bookie, held := range s {
		if held.Has(id) {
			holders = append(holders, bookie)
		}
	}
	slices.Sort(holders)
	return holders
}

// Unreadable returns the entries up to last that no bookie has and that have not been given up.
func (s Survey) Unreadable(l *metapb.Ledger, last int64) Spans {
	missing := live(l, 0, last)
	for _, held := range s {
		missing = missing.Without(held)
	}
	return missing
}

// Lacking returns what each member that answered lacks of its share of the entries up to last.
func (s Survey) Lacking(l *metapb.Ledger, layout *metapb.Layout, last int64) map[entry.BookieID]Spans {
	lacking := map[entry.BookieID]Spans{}
	for i, f := range layout.Fragments {
		for place, bookie := range f.Ensemble {
			if held, answered := s[bookie]; answered {
				if holes := share(l, layout, i, place, last).Without(held); len(holes) > 0 {
					lacking[bookie] = append(lacking[bookie], holes...)
				}
			}
		}
	}
	return lacking
}

// holdsShare reports whether the bookie at a place of a closed ledger's layout is known to lack nothing there.
func (s Survey) holdsShare(l *metapb.Ledger, layout *metapb.Layout, fragment, place int) bool {
	held := s[layout.Fragments[fragment].Ensemble[place]]
	return len(share(l, layout, fragment, place, l.End.LastEntry).Without(held)) == 0
}

// LayoutOf returns the layout that a ledger has now.
func LayoutOf(l *metapb.Ledger) *metapb.Layout {
	return &metapb.Layout{WriteQuorum: l.WriteQuorum, Fragments: l.Fragments}
}

// Named returns a ledger's members and targets, each once.
func Named(l *metapb.Ledger) []entry.BookieID {
	named := slices.Clone(l.Targets)
	for _, f := range l.Fragments {
		named = append(named, f.Ensemble...)
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// share returns the entries up to last that belong at one place of one fragment.
func share(l *metapb.Ledger, layout *metapb.Layout, fragment, place int, last int64) Spans {
	if fragment+1 < len(layout.Fragments) {
		last = min(last, layout.Fragments[fragment+1].FirstEntry-1)
	}
	f := layout.Fragments[fragment]
	return live(l, f.FirstEntry, last).stripe(place, len(f.Ensemble), int(layout.WriteQuorum))
}

// live returns the entries from first to last that have not been given up.
func live(l *metapb.Ledger, first, last int64) Spans {
	lost := make(Spans, len(l.Lost))
	for i, gap := range l.Lost {
		lost[i] = entry.Span{First: gap.FirstEntry, Last: gap.LastEntry}
	}
	return Spans{{First: first, Last: last}}.Without(lost)
}
