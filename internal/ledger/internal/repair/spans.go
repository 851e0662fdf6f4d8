package repair

import (
	"cmp"
	"slices"
	"sort"

	"github.com/quiremq/quire/internal/entry"
)

// Spans is a set of entry ids, as ordered spans that do not overlap.
type Spans []entry.Span

// From returns the first id in the set that is id or more, with the rest of its span.
func (s Spans) From(id int64) (entry.Span, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].Last >= id })
	if i == len(s) {
		return entry.Span{}, false
	}
	return entry.Span{First: max(s[i].First, id), Last: s[i].Last}, true
}

// Has reports whether id is in the set.
func (s Spans) Has(id int64) bool {
	next, ok := s.From(id)
	return ok && next.First == id
}

// Without returns the ids that are not in other.
func (s Spans) Without(other Spans) (rest Spans) {
	for _, span := range s {
		for span.First <= span.Last {
			taken, ok := other.From(span.First)
			if !ok || taken.First > span.Last {
				rest = append(rest, span)
				break
			}
			if taken.First > span.First {
				rest = append(rest, entry.Span{First: span.First, Last: taken.First - 1})
			}
			span.First = taken.Last + 1
		}
	}
	return rest
}

// With returns the ids that are in either set.
func (s Spans) With(other Spans) (both Spans) {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b entry.Span) int { return cmp.Compare(a.First, b.First) })
	for _, span := range all {
		if n := len(both); n > 0 && both[n-1].Last+1 >= span.First {
			both[n-1].Last = max(both[n-1].Last, span.Last)
		} else {
			both = append(both, span)
		}
	}
	return both
}

// stripe returns the ids of the set whose write set includes a place in an ensemble.
func (s Spans) stripe(place, ensemble, writeQuorum int) (share Spans) {
	if ensemble == writeQuorum {
		return s
	}
	size, run := int64(ensemble), int64(writeQuorum)
	for _, span := range s {
		// Each run of the place's entries ends at an id that is congruent to it.
		for last := span.First + (int64(place)-span.First%size+size)%size; last-run < span.Last; last += size {
			share = append(share, entry.Span{First: max(last-run+1, span.First), Last: min(last, span.Last)})
		}
	}
	return share
}
