package decide

import (
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/entry"
)

// maxSpans bounds a ledger's damage. Past it, spans merge and so cover good entries too.
const maxSpans = 64

// Span is the entry ids from First to Last, both included.
type Span = entry.Span

// Damage is what a ledger is known to have lost here. It is immutable, and nil
// means nothing.
type Damage struct {
	// Spans are ordered and disjoint.
	Spans []Span
	// Files hold the damaged records. They are kept until the repair, being the
	// log's only evidence that the entries existed.
	Files []uint32
}

// With returns the damage with a span in the given file added.
func (d *Damage) With(lost Span, file uint32) *Damage {
	next := &Damage{}
	if d != nil {
		next.Files = slices.Clone(d.Files)
		for _, s := range d.Spans {
			if s.First-1 <= lost.Last && lost.First-1 <= s.Last {
				lost = Span{First: min(s.First, lost.First), Last: max(s.Last, lost.Last)}
			} else {
				next.Spans = append(next.Spans, s)
			}
		}
	}
	next.Spans = append(next.Spans, lost)
	slices.SortFunc(next.Spans, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	if n := len(next.Spans); n > maxSpans {
		next.Spans = append(next.Spans[:maxSpans-1], Span{First: next.Spans[maxSpans-1].First, Last: next.Spans[n-1].Last})
	}
	if !slices.Contains(next.Files, file) {
		next.Files = append(next.Files, file)
	}
	return next
}

// Without returns the damage that is left once a span has good copies.
func (d *Damage) Without(good Span) *Damage {
	if !d.Touches(good) {
		return d
	}
	var left []Span
	for _, s := range d.Spans {
		if s.First < good.First {
			left = append(left, Span{First: s.First, Last: min(s.Last, good.First-1)})
		}
		if s.Last > good.Last {
			left = append(left, Span{First: max(s.First, good.Last+1), Last: s.Last})
		}
	}
	if left == nil {
		return nil
	}
	return &Damage{Spans: left, Files: d.Files}
}

// Touches reports whether any entry of the span is damaged.
func (d *Damage) Touches(span Span) bool {
	return d != nil && slices.ContainsFunc(d.Spans, func(s Span) bool { return s.First <= span.Last && span.First <= s.Last })
}

// Hides reports whether a damaged entry may be the true answer to a read whose
// first good match is found, or nil if it has none.
func (d *Damage) Hides(read *entry.Read, found *entry.Header) bool {
	switch {
	case read.Seek == entry.ByID:
		return found == nil && read.Key <= read.Last && d.Touches(Span{First: read.Key, Last: read.Key})
	case found == nil:
		return d.Touches(Span{First: 0, Last: read.Last})
	case read.Seek == entry.ByPosition && found.First <= read.Key:
		return false
	}
	return d.Touches(Span{First: found.ID - 1, Last: found.ID - 1})
}

// AppendGood appends the undamaged parts of a span to ordered spans that lie
// before it, and joins those that touch.
func (d *Damage) AppendGood(good []Span, held Span) []Span {
	add := func(s Span) {
		if n := len(good); n > 0 && good[n-1].Last+1 == s.First {
			good[n-1].Last = s.Last
		} else {
			good = append(good, s)
		}
	}
	if d != nil {
		for _, lost := range d.Spans {
			if lost.Last < held.First || lost.First > held.Last {
				continue
			}
			if lost.First > held.First {
				add(Span{First: held.First, Last: lost.First - 1})
			}
			held.First = lost.Last + 1
		}
	}
	if held.First <= held.Last {
		add(held)
	}
	return good
}
