package machine

import (
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/assignor"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

// updateProfile gives a member its new profile, and has the group follow.
func (s *step) updateProfile(g *group, m *consumerMember, p profile) (resubscribed bool) {
	c := g.consumer
	resubscribed = !p.sameSubscription(&m.profile)
	before := s.assignorOf(c)
	c.setProfile(m, p)
	reason := ""
	switch {
	case resubscribed && m.epoch == JoinEpoch:
		reason = "member " + m.id + " joined"
	case resubscribed:
		reason = "member " + m.id + " changed its subscription"
	case s.assignorOf(c) != before:
		reason = "most members now ask for the assignor " + s.assignorOf(c)
	}
	s.review(g, reason)
	return resubscribed
}

// review raises the group's epoch if there is a reason, or if its topics have changed.
func (s *step) review(g *group, reason string) {
	c := g.consumer
	c.interest.resolve(&s.Env, g.id.Namespace)
	if reason == "" {
		if c.interest.hash == c.topicsHash {
			return
		}
		reason = "its topics or their partitions changed"
	}
	c.topicsHash = c.interest.hash
	s.raiseEpoch(g, reason)
}

func (s *step) raiseEpoch(g *group, reason string) {
	g.consumer.groupEpoch++
	s.note(g, "group rebalancing", reason)
}

// assignorOf names the assignor that most members ask for. The order of
// group.consumer.assignors breaks ties.
func (s *step) assignorOf(c *consumer) string { return c.preferred(s.Settings.ConsumerAssignors) }

func (c *consumer) preferred(assignors []string) string {
	return slices.MaxFunc(assignors, func(a, b string) int { return c.votes[a] - c.votes[b] })
}

// assignIfDue computes the targets of the group's epoch, which must have been
// reviewed in this step. The interval lets members that start together share one.
func (s *step) assignIfDue(g *group) {
	c := g.consumer
	if c.assignmentEpoch == c.groupEpoch {
		return
	}
	name, interval := s.assignorOf(c), s.GroupSettings(g.id).ConsumerAssignmentInterval
	assign := assignor.Named(name)
	if c.share {
		name, interval, assign = settings.ShareAssignor, s.GroupSettings(g.id).ShareAssignmentInterval, assignor.Shared
	}
	if s.Now.Before(c.assignedAt.Add(interval)) {
		return
	}
	c.assign(assign)
	c.assignmentEpoch, c.assignedAt = c.groupEpoch, s.Now
	s.note(g, "group assigned", fmt.Sprintf("%d assigned by assignor %s", len(c.members), name))
}

func (c *consumer) assign(assign assignor.Func) {
	topics := c.interest.topics
	sizes := make([]int32, len(topics))
	byName, byID := make(map[string]int32, len(topics)), make(map[metapb.TopicID]int32, len(topics))
	for i, topic := range topics {
		sizes[i], byName[topic.Name], byID[topic.ID()] = topic.Partitions, int32(i), int32(i)
	}

	members := c.sortedMembers()
	given := make([]assignor.Member, len(members))
	for i, m := range members {
		if i > 0 && m.sameSubscription(&members[i-1].profile) {
			given[i].Topics = given[i-1].Topics
		} else {
			given[i].Topics = c.interest.places(&m.profile, byName)
		}
		for _, p := range m.target {
			if place, ok := byID[p.Topic]; ok {
				given[i].Previous = append(given[i].Previous, assignor.Partition{Topic: place, Index: p.Index})
			}
		}
	}
	for i, partitions := range assign(sizes, given) {
		target := make([]Partition, len(partitions))
		for j, p := range partitions {
			target[j] = Partition{Topic: topics[p.Topic].ID(), Index: p.Index}
		}
		c.setTarget(members[i], target)
	}
}

// places returns where the topics of a member's subscription are in topics, ascending.
func (in *interest) places(p *profile, byName map[string]int32) []int32 {
	var places []int32
	for _, name := range p.topics {
		if place, ok := byName[name]; ok {
			places = append(places, place)
		}
	}
	if pattern := in.patterns[p.pattern]; pattern != nil {
		hidden := pattern.audiences[p.subscriber].hidden
		for i, topic := range pattern.topics {
			if hidden == nil || !hidden[i] {
				places = append(places, byName[topic.Name])
			}
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}
