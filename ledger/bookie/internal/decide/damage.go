package decide

import (
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/entry"
)

// maxSpans bounds a ledger's damage. Past it, spans merge and so cover good entries too.
const maxSpans = 64

// Span is the entry ids from First to Last, both included.
type Span struct{ First, Last int64 }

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
				lost = Span{min(s.First, lost.First), max(s.Last, lost.Last)}
			} else {
				next.Spans = append(next.Spans, s)
			}
		}
	}
	next.Spans = append(next.Spans, lost)
	slices.SortFunc(next.Spans, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	if n := len(next.Spans); n > maxSpans {
		next.Spans = append(next.Spans[:maxSpans-1], Span{next.Spans[maxSpans-1].First, next.Spans[n-1].Last})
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
			left = append(left, Span{s.First, min(s.Last, good.First-1)})
		}
		if s.Last > good.Last {
			left = append(left, Span{max(s.First, good.Last+1), s.Last})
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
		return found == nil && read.Key <= read.Last && d.Touches(Span{read.Key, read.Key})
	case found == nil:
		return d.Touches(Span{0, read.Last})
	case read.Seek == entry.ByPosition && found.First <= read.Key:
		return false
	}
	return d.Touches(Span{found.ID - 1, found.ID - 1})
}
