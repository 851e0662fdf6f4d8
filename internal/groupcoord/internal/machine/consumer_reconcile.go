package machine

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// progress is how far a member has come towards its target.
type progress struct {
	// epoch is the assignment epoch for which it has given up all that it had to.
	epoch int32
	// previousEpoch is what it still says if it missed the last reply.
	previousEpoch int32
	held          []grant // ascending
	// waiting is set if others held some of its target when it last looked.
	waiting bool
}

// grant is a partition that one member holds, and no other can be given.
type grant struct {
	Partition
	// since is the member's epoch when it got the partition. Its commits from then on are good.
	since int32
	// revoking is set from when the member is told to give it up until it has.
	revoking bool
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

func contains(ascending []Partition, p Partition) bool {
	_, found := slices.BinarySearchFunc(ascending, p, comparePartitions)
	return found
}

func (p *progress) equal(other *progress) bool {
	return p.epoch == other.epoch && p.previousEpoch == other.previousEpoch && p.waiting == other.waiting && slices.Equal(p.held, other.held)
}

func (p *progress) grantOf(partition Partition) (grant, bool) {
	i, found := slices.BinarySearchFunc(p.held, partition, func(g grant, p Partition) int { return comparePartitions(g.Partition, p) })
	if !found {
		return grant{}, false
	}
	return p.held[i], true
}

func isRevoking(g grant) bool { return g.revoking }

func (p *progress) revoking() bool { return slices.ContainsFunc(p.held, isRevoking) }

// kept returns, in a new slice, what the member has not been told to give up.
func (p *progress) kept() []grant { return slices.DeleteFunc(slices.Clone(p.held), isRevoking) }

// assigned is what the member is told that it has.
func (p *progress) assigned() []Partition { return partitionsOf(p.kept()) }

func partitionsOf(grants []grant) []Partition {
	partitions := make([]Partition, len(grants))
	for i, g := range grants {
		partitions[i] = g.Partition
	}
	return partitions
}

func (p *progress) reconciledTo(epoch int32) bool {
	return p.epoch == epoch && !p.waiting && !p.revoking()
}

// stillRevoking reports whether a member that says that it owns these may still
// be consuming something that it must give up. With nil it has not said.
func (p *progress) stillRevoking(owned []Partition) bool {
	if owned == nil {
		return p.revoking()
	}
	return slices.ContainsFunc(owned, func(partition Partition) bool {
		g, _ := p.grantOf(partition)
		return g.revoking
	})
}

// revokeUnless marks the grants that are no longer wanted, in place.
func revokeUnless(held []grant, wanted func(Partition) bool) []grant {
	for i := range held {
		held[i].revoking = held[i].revoking || !wanted(held[i].Partition)
	}
	return held
}

// reconcile moves a member as far towards its target as is safe, given what it says that it owns.
func (s *step) reconcile(g *group, m *consumerMember, owned []Partition, resubscribed bool) {
	c := g.consumer
	switch {
	case !m.reconciledTo(c.assignmentEpoch) && !m.stillRevoking(owned):
		c.setProgress(m, c.advance(m, owned, s.subscribedBy(g, m)))
	case resubscribed:
		// The next target may be a while. What it no longer subscribes to need not wait for that.
		held := revokeUnless(slices.Clone(m.held), s.subscribedBy(g, m))
		if slices.Equal(held, m.held) {
			return
		}
		next := progress{epoch: m.epoch, previousEpoch: m.epoch, held: held}
		if !next.stillRevoking(owned) {
			next.held = next.kept()
		}
		c.setProgress(m, next)
	}
}

// advance returns the next progress of a member that has given up all that it
// was told to. It gets nothing, not even the epoch, while it has more to give up.
func (c *consumer) advance(m *consumerMember, owned []Partition, subscribed func(Partition) bool) progress {
	wanted := func(p Partition) bool { return contains(m.target, p) && subscribed(p) }
	shedding := progress{epoch: m.epoch, previousEpoch: m.epoch, held: revokeUnless(m.kept(), wanted)}
	if shedding.stillRevoking(owned) {
		return shedding
	}
	next := progress{epoch: c.assignmentEpoch, previousEpoch: m.epoch}
	for _, p := range m.target {
		switch had, ok := shedding.grantOf(p); {
		case !subscribed(p):
		case ok:
			next.held = append(next.held, had)
		case c.holders[p] == nil || c.holders[p] == m:
			next.held = append(next.held, grant{Partition: p, since: next.epoch})
		default:
			next.waiting = true
		}
	}
	return next
}

// subscribedBy tells whether a partition's topic exists and the member subscribes to it.
func (s *step) subscribedBy(g *group, m *consumerMember) func(Partition) bool {
	verdicts := make(map[metapb.TopicID]bool)
	return func(p Partition) bool {
		verdict, ok := verdicts[p.Topic]
		if !ok {
			topic := s.Topics.TopicIn(g.id.Namespace, p.Topic)
			verdict = topic != nil && g.consumer.interest.subscribes(&m.profile, topic.Name)
			verdicts[p.Topic] = verdict
		}
		return verdict
	}
}

// blocked reports whether another member holds some of m's target.
func (c *consumer) blocked(m *consumerMember) bool {
	return slices.ContainsFunc(m.target, func(p Partition) bool { return c.holders[p] != nil && c.holders[p] != m })
}
