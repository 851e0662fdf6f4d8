package machine

import (
	"slices"
	"time"
)

// renewConsumer starts the member's session afresh.
func (s *step) renewConsumer(g *group, m *consumerMember) {
	timeout := m.sessionTimeout
	if g.isShare() {
		timeout = s.GroupSettings(g.id).ShareSessionTimeout
	} else if !m.classic() {
		timeout = s.GroupSettings(g.id).ConsumerSessionTimeout
	}
	m.sessionEnd = s.Now.Add(timeout)
	s.wakeBy(g, m.sessionEnd)
}

// demand gives the member its rebalance timeout in which to act, unless that is running.
func (s *step) demand(g *group, m *consumerMember) {
	if m.deadline.IsZero() {
		m.deadline = s.Now.Add(m.rebalanceTimeout)
		s.wakeBy(g, m.deadline)
	}
}

// dismiss removes members, which frees their partitions. The caller must save the group.
func (s *step) dismiss(g *group, members []*consumerMember, reason string) {
	c := g.consumer
	for _, m := range members {
		c.remove(m)
	}
	if s.mayDowngrade(c) {
		c.edit.downgrade = &downgrade{rebalance: true, reason: reason}
		return
	}
	if c.interest.awaitsMatches() {
		s.raiseEpoch(g, reason) // The heartbeat that brings them reviews the topics.
	} else {
		s.review(g, reason)
	}
	if c.empty() {
		c.assignmentEpoch, c.assignedAt = c.groupEpoch, time.Time{}
		s.note(g, "group empty", "its last member is gone")
	}
}

func (c *consumer) tick(s *step, g *group) {
	var overdue []*consumerMember
	var silent, slow []string
	for _, m := range c.members {
		switch {
		case s.passed(m.sessionEnd):
			overdue, silent = append(overdue, m), append(silent, m.id)
		case s.passed(m.deadline):
			overdue, slow = append(overdue, m), append(slow, m.id)
		default:
			s.wakeBy(g, m.sessionEnd)
			s.wakeBy(g, m.deadline)
		}
	}
	if len(overdue) == 0 {
		return
	}
	slices.Sort(silent)
	slices.Sort(slow)
	reason := "the session of " + listed(silent) + " timed out"
	if len(silent) == 0 {
		reason = listed(slow) + " did not revoke or rejoin within the rebalance timeout"
	}
	s.dismiss(g, overdue, reason)
	s.saveConsumer(g, Reply{})
}

// admitCommit lets a member commit with an older epoch for the partitions that it
// has held ever since (KIP-1251). A commit that races a heartbeat then succeeds.
func (c *consumer) admitCommit(_ *step, _ *group, in *Commit, transactional bool) error {
	// Producers from before KIP-447 do not say for which member they commit.
	if in.Generation < 0 && c.empty() || transactional && in.Generation == -1 && in.Member == (Identity{}) {
		return nil
	}
	m := c.members[in.Member.MemberID]
	switch {
	case m == nil:
		return ErrUnknownMember
	case in.ClassicOnly && !transactional && !m.classic():
		return ErrClassicOnly
	case in.Generation == m.epoch:
		return nil
	case in.Generation > m.epoch:
		return m.staleError()
	}
	for _, cursor := range in.Cursors {
		if held, ok := m.grantOf(cursor.Partition); !ok || in.Generation < held.since {
			return m.staleError()
		}
	}
	return nil
}

func (m *consumerMember) staleError() error {
	if m.classic() {
		return ErrStaleGeneration
	}
	return ErrStaleEpoch
}

// CheckReader refuses a read of cursors by one who claims to be a member of a
// consumer group, at an epoch, and is not. Other groups let anyone read.
func (m *Machine) CheckReader(id GroupID, memberID string, epoch int32) error {
	g := m.groups[id]
	if g == nil || g.consumer == nil || g.isShare() {
		return nil
	}
	switch member := g.consumer.members[memberID]; {
	case member == nil:
		return ErrUnknownMember
	case member.epoch != epoch:
		return member.staleError()
	}
	return nil
}

// usage counts a cursor's retention from its commit alone, as Kafka does.
func (c *consumer) usage() (inUse func(topic string) bool, idleSinceMs int64) {
	return c.interest.includes, 0
}

func (c *consumer) subscribed() (func(topic string) bool, error) { return c.interest.includes, nil }
