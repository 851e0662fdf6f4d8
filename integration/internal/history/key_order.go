package history

import (
	"slices"
	"time"
)

// heldUntil is the earliest time at which a hold can have ended. Its lock began no sooner than
// its fetch was sent, and only its member's word ends it early, whatever the reply to that was.
func (h *Hold) heldUntil(lock time.Duration) time.Duration {
	if h.Verdict == Silence {
		return h.Fetch.Start + lock
	}
	return min(h.Fetch.Start+lock, h.Answer.Start)
}

// checkFlights demands that a key's holds can have followed one another, in the order of their offsets.
// Replies may be slow, so the order in which they came says nothing.
func (c *shareChecker) checkFlights(lock time.Duration) {
	canPrecede := func(first, second *Hold) bool { return first.heldUntil(lock) <= second.Fetch.End }
	// longest has, of each key's holds at lower offsets, the one that ended last.
	longest := map[string]*Hold{}
	for _, offset := range c.offsets {
		holds := c.byOffset[offset]
		for i, h := range holds {
			if older := longest[h.Job.Key]; older != nil && !canPrecede(older, h) {
				kind := TwoInFlight
				if canPrecede(h, older) {
					kind = Overtaken
				}
				c.report(kind, "key %s had %v before the end of %v", h.Job.Key, h, older)
			}
			for _, twin := range holds[:i] {
				if !canPrecede(twin, h) && !canPrecede(h, twin) {
					c.report(TwoInFlight, "key %s had both %v and %v", h.Job.Key, twin, h)
				}
			}
		}
		for _, h := range holds {
			if older := longest[h.Job.Key]; older == nil || h.heldUntil(lock) > older.heldUntil(lock) {
				longest[h.Job.Key] = h
			}
		}
	}
}

// checkKeyOrder demands that a record goes out only once its key's previous one may have been accepted.
func (c *shareChecker) checkKeyOrder() {
	last := map[string]int64{}
	for offset, job := range c.jobs {
		previous, follows := last[job.Key]
		if last[job.Key] = int64(offset); !follows {
			continue
		}
		before := c.byOffset[previous]
		for _, h := range c.byOffset[int64(offset)] {
			if !slices.ContainsFunc(before, func(b *Hold) bool { return b.maySettle() && b.Answer.Start <= h.Fetch.End }) {
				c.report(Overtaken, "key %s had %v before anybody accepted offset %d; its deliveries: %v", job.Key, h, previous, before)
			}
		}
	}
}
