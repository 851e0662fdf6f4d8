package history

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// checkCommits treats each group's offset as a register. A group may commit a
// lower offset, so it is the order of the commits that counts, not their values.
func (c *checker) checkCommits() {
	lookups := map[string][]Lookup{}
	var groups []string
	for _, l := range c.Lookups {
		if lookups[l.Group] == nil {
			groups = append(groups, l.Group)
		}
		lookups[l.Group] = append(lookups[l.Group], l)
	}
	for _, group := range groups {
		c.checkRegister(group, lookups[group])
	}
}

// evidence says that from a time on, a commit that started no earlier than start had taken effect.
type evidence struct {
	from, start time.Duration
	offset      int64
}

// newest walks evidence in order of time, and keeps that of the latest commit.
type newest struct {
	pending []evidence
	evidence
}

func newNewest(all []evidence) *newest {
	slices.SortFunc(all, func(a, b evidence) int { return cmp.Compare(a.from, b.from) })
	return &newest{pending: all, evidence: evidence{start: math.MinInt64}}
}

func (n *newest) advance(to time.Duration) {
	for ; len(n.pending) > 0 && n.pending[0].from < to; n.pending = n.pending[1:] {
		if n.pending[0].start > n.start {
			n.evidence = n.pending[0]
		}
	}
}

func (c *checker) checkRegister(group string, lookups []Lookup) {
	// Having no offset is a commit from before all others.
	byOffset := map[int64][]Commit{NoOffset: {{Span: Span{-1, -1}, Acknowledged: true}}}
	var acks, sightings []evidence
	for _, m := range c.Commits {
		if m.Group == group {
			if byOffset[m.Offset] = append(byOffset[m.Offset], m); m.Acknowledged {
				acks = append(acks, evidence{m.End, m.Start, m.Offset})
			}
		}
	}
	for _, l := range lookups {
		if source, ok := sourceOf(l, byOffset[l.Offset]); ok {
			sightings = append(sightings, evidence{l.End, source.Start, l.Offset})
		}
	}

	acked, seen := newNewest(acks), newNewest(sightings)
	slices.SortStableFunc(lookups, func(a, b Lookup) int { return cmp.Compare(a.Start, b.Start) })
	for _, l := range lookups {
		acked.advance(l.Start)
		seen.advance(l.Start)
		switch source, ok := sourceOf(l, byOffset[l.Offset]); {
		case !ok:
			c.report(CommitUnknown, "%s has offset %d at %v, which it had not committed", group, l.Offset, l.End)
		case source.End < seen.start:
			c.report(CommitRewound, "%s is back at offset %d at %v, after %d was read", group, l.Offset, l.End, seen.offset)
		case source.End < acked.start:
			c.report(CommitLost, "%s has offset %d at %v, after %d was acknowledged", group, l.Offset, l.End, acked.offset)
		}
	}
}

// sourceOf returns the span in which any of the commits that a lookup may have seen took effect.
func sourceOf(l Lookup, commits []Commit) (source Span, ok bool) {
	source = Span{Start: math.MaxInt64, End: math.MinInt64}
	for _, m := range commits {
		if l.before(m.Span) {
			continue
		}
		if ok = true; !m.Acknowledged {
			m.End = math.MaxInt64
		}
		source = Span{min(source.Start, m.Start), max(source.End, m.End)}
	}
	return source, ok
}
