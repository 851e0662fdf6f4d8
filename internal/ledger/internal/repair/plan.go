package repair

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/metapb"
)

// Plan is one attempt at repairing a closed ledger. Its driver commits Begin,
// copies what Copies returns, surveys again, and commits Finish. It may stop
// anywhere: the next plan starts from the metadata and favours the same targets.
type Plan struct {
	ledger  *metapb.Ledger
	cluster placement.Cluster
	layout  *metapb.Layout
	targets []entry.BookieID
}

// Change is the part of a metapb.RepairLedger that a plan decides.
type Change struct {
	Targets []entry.BookieID
	Short   bool
	Layout  *metapb.Layout
}

// NewPlan decides where a closed ledger's copies belong.
func NewPlan(l *metapb.Ledger, writeQuorum int, c placement.Cluster, s Survey, chance placement.Chance) *Plan {
	size, quorum := shape(l, writeQuorum, c)
	p := &Plan{ledger: l, cluster: c, layout: &metapb.Layout{WriteQuorum: int32(quorum)}}
	// An earlier target may hold the only copy of something, so it stays until all is well.
	p.targets = slices.DeleteFunc(slices.Clone(l.Targets), func(id entry.BookieID) bool {
		_, answered := s[id]
		gone := c.Count(func(b placement.Bookie) bool { return b.ID == id }) == 0
		return !answered && (gone || c.Find(id).Leaving && len(s.Unreadable(l, l.End.LastEntry)) == 0)
	})
	for i, f := range l.Fragments {
		var lacking []entry.BookieID
		for place, id := range f.Ensemble {
			if !s.holdsShare(l, LayoutOf(l), i, place) {
				lacking = append(lacking, id)
			}
		}
		ensemble := p.resize(f.Ensemble, size, lacking)
		p.fill(ensemble, lacking, chance)
		p.layout.Fragments = append(p.layout.Fragments,
			&metapb.Fragment{FirstEntry: f.FirstEntry, FirstPosition: f.FirstPosition, Ensemble: ensemble})
	}
	return p
}

// resize drops the least useful members, or adds empty places.
func (p *Plan) resize(ensemble []entry.BookieID, size int, lacking []entry.BookieID) []entry.BookieID {
	ensemble = slices.Clone(ensemble)
	for len(ensemble) > size {
		flaws := func(id entry.BookieID) []int {
			b := p.cluster.Find(id)
			return []int{flag(b.Leaving), flag(slices.Contains(lacking, id)), int(b.Fitness), p.cluster.InRack(b.Rack, ensemble)}
		}
		worst := slices.MaxFunc(ensemble, func(a, b entry.BookieID) int {
			return cmp.Or(slices.Compare(flaws(a), flaws(b)), cmp.Compare(slices.Index(ensemble, a), slices.Index(ensemble, b)))
		})
		ensemble = slices.DeleteFunc(ensemble, func(id entry.BookieID) bool { return id == worst })
	}
	return append(ensemble, make([]entry.BookieID, size-len(ensemble))...)
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// fill finds bookies for the empty places, and then for the members that must move.
func (p *Plan) fill(ensemble, lacking []entry.BookieID, chance placement.Chance) {
	exclude := slices.Clone(ensemble)
	for _, b := range p.cluster {
		if b.Leaving {
			exclude = append(exclude, b.ID)
		}
	}
	moves := func(id entry.BookieID) bool { return mustMove(p.cluster.Find(id), slices.Contains(lacking, id)) }
	for place, id := range slices.Backward(ensemble) {
		if id != 0 && !moves(id) {
			continue
		}
		wanted := placement.Wanted{
			Peers:   slices.DeleteFunc(placement.Peers(ensemble, place, int(p.layout.WriteQuorum)), moves),
			Exclude: exclude, Favoured: p.targets,
		}
		if id == 0 {
			wanted.Worst = placement.Unwritable
		}
		if picked, ok := p.cluster.Pick(wanted, chance); ok {
			ensemble[place], exclude = picked, append(exclude, picked)
			if !slices.Contains(p.targets, picked) {
				p.targets = append(p.targets, picked)
			}
		}
	}
}

// Begin returns what must be committed before anything is copied, if anything.
// A member that does not answer is evidence of a hole only if some member has missed an add.
func (p *Plan) Begin(s Survey, missed bool) (Change, bool) {
	layout := LayoutOf(p.ledger)
	short := p.ledger.Short || missed && !p.whole(layout, s) || len(s.Lacking(p.ledger, layout, p.ledger.End.LastEntry)) > 0
	return p.changeIfAny(Change{Targets: p.targets, Short: short}, p.ledger)
}

// Copies returns the entries to send to each bookie.
func (p *Plan) Copies(s Survey) map[entry.BookieID]Spans {
	last := p.ledger.End.LastEntry
	copies, unreadable := s.Lacking(p.ledger, p.layout, last), s.Unreadable(p.ledger, last)
	for id, spans := range copies {
		if copies[id] = spans.Without(unreadable); len(copies[id]) == 0 || !takesCopies(p.cluster.Find(id)) {
			delete(copies, id)
		}
	}
	return copies
}

// ToVerify returns the copies to read before the survey that Copies is given.
// When good copies are about to go, those that stay must not have rotted unseen.
func (p *Plan) ToVerify(s Survey) map[entry.BookieID]Spans {
	if p.layout.WriteQuorum >= p.ledger.WriteQuorum {
		return nil
	}
	kept := map[entry.BookieID]Spans{}
	for i, f := range p.layout.Fragments {
		for place, id := range f.Ensemble {
			due := share(p.ledger, p.layout, i, place, p.ledger.End.LastEntry)
			kept[id] = append(kept[id], due.Without(due.Without(s[id]))...)
		}
	}
	return kept
}

// Finish returns what to commit, if anything, given the ledger as Begin left it
// and a survey that was made after that.
func (p *Plan) Finish(begun *metapb.Ledger, s Survey) (Change, bool) {
	change, layout := Change{Targets: p.targets}, LayoutOf(begun)
	if !proto.Equal(layout, p.layout) {
		if !p.maySwap(s) {
			change.Short = begun.Short && !p.whole(layout, s)
			return p.changeIfAny(change, begun)
		}
		change.Layout, layout = p.layout, p.layout
	}
	change.Short = (begun.Short || change.Layout != nil) && !p.whole(layout, s) || len(s.Lacking(begun, layout, begun.End.LastEntry)) > 0
	change.Targets = p.stillOfUse(layout, s)
	return p.changeIfAny(change, begun)
}

// stillOfUse returns the targets that keep their copies beside a layout's members.
// While a member is leaving or lacks entries, they are copies that count, and one
// that is full would only get room by dropping them, to be filled again.
func (p *Plan) stillOfUse(layout *metapb.Layout, s Survey) []entry.BookieID {
	if !p.covered(layout, s) {
		return p.targets
	}
	members := Named(&metapb.Ledger{Fragments: layout.Fragments})
	leaving := func(id entry.BookieID) bool { return p.cluster.Find(id).Leaving }
	if p.whole(layout, s) && !slices.ContainsFunc(members, leaving) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.targets), func(id entry.BookieID) bool { return leaving(id) || slices.Contains(members, id) })
}

func (p *Plan) changeIfAny(c Change, l *metapb.Ledger) (Change, bool) {
	return c, c.Layout != nil || c.Short != l.Short || !slices.Equal(c.Targets, l.Targets)
}

// maySwap reports whether every bookie that takes over another's share holds it.
// Places that are only added take nothing away, and may be filled later.
func (p *Plan) maySwap(s Survey) bool {
	for i, f := range p.layout.Fragments {
		old := p.ledger.Fragments[i].Ensemble
		recut := len(f.Ensemble) < len(old) || p.layout.WriteQuorum < p.ledger.WriteQuorum
		for place, id := range f.Ensemble {
			if (recut || place < len(old) && old[place] != id) && !s.holdsShare(p.ledger, p.layout, i, place) {
				return false
			}
		}
	}
	return true
}

func (p *Plan) whole(layout *metapb.Layout, s Survey) bool {
	for i, f := range layout.Fragments {
		for place := range f.Ensemble {
			if !s.holdsShare(p.ledger, layout, i, place) {
				return false
			}
		}
	}
	return true
}

// covered reports whether the members alone hold a copy of every entry.
func (p *Plan) covered(layout *metapb.Layout, s Survey) bool {
	members := Survey{}
	for _, f := range layout.Fragments {
		for _, id := range f.Ensemble {
			members[id] = s[id]
		}
	}
	return len(members.Unreadable(p.ledger, p.ledger.End.LastEntry)) == 0
}
