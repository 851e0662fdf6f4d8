package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Shares is the history of a topic that share groups consume. No record in it may reach the delivery limit.
type Shares struct {
	// Jobs has what the producer was told, by partition and offset.
	Jobs     [][]Job
	Groups   []*ShareGroup
	Healings []Healing
}

// Job is a record with a key.
type Job struct {
	Key   string
	Stamp Stamp
}

// ShareGroup is what the members of one group were told.
type ShareGroup struct {
	Name  string
	Keyed bool
	// Lock is the least time for which a member may keep a record, if the group is Keyed.
	Lock time.Duration
	// Partitions are by number.
	Partitions []SharePartition
}

// SharePartition is what happened to one group in one partition.
type SharePartition struct {
	Holds []*Hold
	// Cursor is the group's start offset in the end.
	Cursor int64
}

// Hold is one delivery of a record, and what its member said of it.
type Hold struct {
	Member string
	Offset int64
	Job    Job
	// The record was acquired at some time within Fetch.
	Fetch Span

	Verdict Verdict
	// Answer is the request that carried the verdict.
	Answer Span
	Fate   Fate
}

// Verdict is how a member ended a hold.
type Verdict string

// The verdicts. A member hands back what it still holds when it closes its session.
const (
	Silence    Verdict = "left unanswered"
	Accepted   Verdict = "accepted"
	Released   Verdict = "released"
	HandedBack Verdict = "handed back"
)

// Fate is what became of a verdict.
type Fate int8

// An Unconfirmed verdict may take effect at any time after it was sent, or never.
const (
	Unconfirmed Fate = iota
	Confirmed
	Refused
)

func (h *Hold) String() string {
	s := fmt.Sprintf("offset %d (fetched by %s from %v to %v, %s", h.Offset, h.Member, h.Fetch.Start, h.Fetch.End, h.Verdict)
	if h.Verdict != Silence {
		s += fmt.Sprint(" at ", h.Answer.Start)
	}
	return s + ")"
}

// Settles reports whether the member was told that its record is done with.
func (h *Hold) Settles() bool { return h.Verdict == Accepted && h.Fate == Confirmed }

func (h *Hold) maySettle() bool { return h.Verdict == Accepted && h.Fate != Refused }

// followsAnswer reports whether h was surely acquired after another hold's verdict was dealt with.
// A member sends one request at a time, and a fetch's acknowledgements come before its records.
func (h *Hold) followsAnswer(other *Hold) bool {
	return other.Answer.before(h.Fetch) || h.Member == other.Member && h.Fetch.Start >= other.Answer.Start
}

// Check returns the anomalies of a history whose producer has finished, and whose groups have had time to.
func (s *Shares) Check() []Anomaly {
	return append(s.check((*shareChecker).checkComplete), s.Gaps()...)
}

// CheckUnfinished returns the anomalies that show while records are still on their way.
func (s *Shares) CheckUnfinished() []Anomaly { return s.check(func(*shareChecker) {}) }

// Gaps returns what a run must still do to be a test of each group.
func (s *Shares) Gaps() (found []Anomaly) {
	for _, g := range s.Groups {
		f, seen := findings{place: "share group " + g.Name}, map[Verdict]bool{}
		for _, p := range g.Partitions {
			for _, h := range p.Holds {
				seen[h.Verdict] = seen[h.Verdict] || h.Verdict == Silence || h.Fate == Confirmed
			}
		}
		for _, verdict := range []Verdict{Accepted, Released, HandedBack, Silence} {
			if !seen[verdict] {
				f.report(Untested, "no record was %s", verdict)
			}
		}
		found = append(found, f.found...)
	}
	return found
}

// shareChecker finds the anomalies of one group in one partition.
type shareChecker struct {
	SharePartition
	findings
	jobs     []Job
	byOffset map[int64][]*Hold
	// offsets are those of byOffset, in order.
	offsets []int64
}

func (s *Shares) check(more func(*shareChecker)) (found []Anomaly) {
	for _, g := range s.Groups {
		for number, p := range g.Partitions {
			c := &shareChecker{SharePartition: p, jobs: s.Jobs[number], byOffset: map[int64][]*Hold{}}
			c.place = fmt.Sprintf("partition %d of share group %s", number, g.Name)
			for _, h := range p.Holds {
				c.byOffset[h.Offset] = append(c.byOffset[h.Offset], h)
			}
			c.offsets = slices.Sorted(maps.Keys(c.byOffset))
			more(c)
			c.checkReturns()
			c.checkProgress(s.Healings)
			if g.Keyed {
				c.checkFlights(g.Lock)
				c.checkKeyOrder()
			}
			found = append(found, c.found...)
		}
	}
	return found
}

func (c *shareChecker) checkComplete() {
	end := int64(len(c.jobs))
	for _, h := range c.Holds {
		if h.Offset >= end {
			c.report(Invented, "%v is beyond the end, %d", h, end)
		} else if want := c.jobs[h.Offset]; h.Job != want {
			c.report(TwoValues, "%v is %v, and %v was acknowledged", h, h.Job, want)
		}
	}
	for offset := range min(c.Cursor, end) {
		if holds := c.byOffset[offset]; !slices.ContainsFunc(holds, (*Hold).maySettle) {
			c.report(Lost, "the cursor has passed offset %d, which nobody accepted; its deliveries: %v", offset, holds)
		}
	}
	switch {
	case c.Cursor < end:
		c.report(NoProgress, "the cursor stays at %d of %d; the deliveries there: %v", c.Cursor, end, c.byOffset[c.Cursor])
	case c.Cursor > end:
		c.report(CommitUnknown, "the cursor is at %d, beyond the end, %d", c.Cursor, end)
	}
}

// checkReturns holds for a member whose lock had ended too: it is confirmed only if the record is done with.
func (c *shareChecker) checkReturns() {
	for _, h := range c.Holds {
		for _, earlier := range c.byOffset[h.Offset] {
			if earlier.Settles() && h.followsAnswer(earlier) {
				c.report(Returned, "%v came after %v was confirmed at %v", h, earlier, earlier.Answer.End)
				break
			}
		}
	}
}

func (c *shareChecker) checkProgress(healings []Healing) {
	for _, healing := range healings {
		if !slices.ContainsFunc(c.Holds, func(h *Hold) bool { return h.Settles() && healing.covers(Span{h.Fetch.Start, h.Answer.End}) }) {
			c.report(NoProgress, "no record was fetched and accepted within %v of %s", healing.End-healing.Start, healing.Fault)
		}
	}
}
