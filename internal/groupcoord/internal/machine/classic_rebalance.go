package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// retryDelay spaces out the attempts at something that cannot be done yet.
const retryDelay = time.Second

// gathering is the initial delay of a group that was empty. It starts over
// while members keep arriving, so that those started together rebalance once.
type gathering struct {
	arrivals bool
	limit    time.Time
}

// rebalance starts collecting joins, or carries on with it, after a change of members.
func (s *step) rebalance(g *group, reason string) {
	c := &g.classic
	if c.state != PreparingRebalance {
		s.note(g, "group rebalancing", reason)
		wait := c.rebalanceTimeout()
		if delay := s.Settings.GroupInitialRebalanceDelay; c.state == Empty && delay > 0 {
			c.gathering = &gathering{limit: s.Now.Add(wait)}
			wait = delay
		}
		for _, m := range c.members {
			s.answerSync(g, m, ErrRebalancing)
			m.owesSync = false
			if c.state == CompletingRebalance {
				m.assignment = nil // of a generation that has ended
			}
		}
		wasEmpty := c.state == Empty
		c.state, c.assigning, c.unsaved = PreparingRebalance, false, false
		s.setDeadline(g, wait)
		if wasEmpty && c.gathering == nil {
			// No delay means none, even for ids that are given out.
			s.completeJoins(g)
			return
		}
	}
	s.completeJoinsIfAllIn(g)
}

func (s *step) completeJoinsIfAllIn(g *group) {
	c := &g.classic
	if c.state == PreparingRebalance && c.gathering == nil && c.joining == len(c.members) && len(c.invited) == 0 {
		s.completeJoins(g)
	}
}

// completeJoins starts the next generation with the members that have joined.
// Static members that have not keep their place until their sessions end.
func (s *step) completeJoins(g *group) {
	c := &g.classic
	c.gathering = nil
	if late := s.expelIf(g, func(m *member) bool { return m.join == 0 && m.InstanceID == nil }); len(late) > 0 {
		s.note(g, "members removed", listed(late)+" did not rejoin within the rebalance timeout")
	}
	if len(c.members) == 0 {
		s.becomeEmpty(g)
		return
	}
	if c.joining == 0 {
		// Only absent static members remain, and none of them can lead.
		s.setDeadline(g, max(c.rebalanceTimeout(), retryDelay))
		return
	}
	if c.leader == nil || c.leader.join == 0 {
		c.leader = c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.join != 0 })]
	}
	c.generation++
	c.state, c.protocol = CompletingRebalance, c.vote()
	c.generationReads, _ = c.subscribed() // Only groups of consumers have it.
	for _, m := range c.members {
		m.owesSync = true
		s.answerJoin(g, m, c.joined(m), nil)
	}
	s.setDeadline(g, c.rebalanceTimeout())
}

func (s *step) becomeEmpty(g *group) {
	c := &g.classic
	c.generation++
	c.state, c.protocol, c.roster, c.generationReads = Empty, "", roster{}, nil
	c.emptySinceMs = s.Now.UnixMilli()
	s.note(g, "group empty", "its last member is gone")
	s.storeEmpty(g)
}

// storeEmpty retries until the log takes the record. Without it a reload would
// bring back members that are gone.
func (s *step) storeEmpty(g *group) {
	c := &g.classic
	c.unsaved, c.deadline = false, time.Time{}
	s.write(g, classicGeneration(c.record()), func(s *step, refusal error) {
		if refusal != nil && c.state == Empty {
			c.unsaved = true
			s.setDeadline(g, retryDelay)
		}
	})
}

func (c *classic) tick(s *step, g *group) {
	for _, inv := range c.invited {
		if s.passed(inv.expires) {
			s.withdraw(inv)
		}
	}
	if silent := s.expelIf(g, func(m *member) bool { return !m.parked() && s.passed(m.sessionEnd) }); len(silent) > 0 {
		s.rebalance(g, "the session of "+listed(silent)+" timed out")
	}
	s.completeJoinsIfAllIn(g)
	if s.passed(c.deadline) {
		s.passDeadline(g)
	}

	s.wakeBy(g, c.deadline)
	for _, inv := range c.invited {
		s.wakeBy(g, inv.expires)
	}
	for _, m := range c.members {
		if !m.parked() {
			s.wakeBy(g, m.sessionEnd)
		}
	}
}

func (s *step) passDeadline(g *group) {
	c := &g.classic
	c.deadline = time.Time{}
	switch c.state {
	case Empty:
		if c.unsaved {
			s.storeEmpty(g)
		}
	case PreparingRebalance:
		if wait := c.gathering; wait != nil && wait.arrivals && wait.limit.After(s.Now) {
			wait.arrivals = false
			s.setDeadline(g, min(s.Settings.GroupInitialRebalanceDelay, wait.limit.Sub(s.Now)))
			return
		}
		s.completeJoins(g)
	case CompletingRebalance, Stable:
		if late := s.expelIf(g, func(m *member) bool { return m.owesSync && m.join == 0 }); len(late) > 0 {
			s.rebalance(g, listed(late)+" did not sync within the rebalance timeout")
		}
	}
}

// listed names the first few of some members.
func listed(ids []string) string {
	const shown = 3
	if len(ids) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown], ", "), len(ids)-shown)
	}
	return strings.Join(ids, ", ")
}
