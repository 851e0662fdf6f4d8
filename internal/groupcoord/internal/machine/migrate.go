package machine

import (
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
)

// upgraded returns what a classic group would be under the consumer protocol. It changes nothing.
func (s *step) upgraded(g *group) (*consumer, error) {
	old := &g.classic
	refuse := func(why string) (*consumer, error) {
		return nil, fmt.Errorf("%w, and cannot be upgraded: %s", ErrOtherProtocol, why)
	}
	switch {
	case old.empty():
		return newConsumer(consumerHeader{groupEpoch: firstEpoch, assignmentEpoch: firstEpoch}), nil
	case !s.Settings.ConsumerUpgrade:
		return refuse("group.consumer.migration.policy forbids it")
	case old.protocolType != consumerProtocolType:
		return refuse("its members are not consumers")
	case len(old.members) > s.Settings.ConsumerGroupMaxSize:
		return refuse("it has more members than group.consumer.max.size")
	}

	epoch := max(old.generation, firstEpoch)
	c := newConsumer(consumerHeader{groupEpoch: epoch, assignmentEpoch: epoch})
	var assigned, owned [][]namedPartition
	for _, m := range old.members {
		metadata := m.metadata(old.protocol)
		if metadata == nil { // it has joined a rebalance that will pick another protocol
			metadata = m.protocols[0].Metadata
		}
		subscription, ok := readSubscription(metadata)
		assignment, readable := readAssignment(m.assignment)
		switch {
		case !ok || !readable && len(m.assignment) > 0:
			return refuse("a member's subscription or assignment cannot be read")
		case assignment.hasUserData:
			return refuse("its assignor passes data of its own, which would be lost")
		}
		p := classicProfile(subscription, m.client, m.protocols, m.sessionTimeout, m.rebalanceTimeout)
		p.instanceID = m.InstanceID
		c.add(&consumerMember{id: m.MemberID, profile: p, progress: progress{epoch: old.generation, previousEpoch: old.generation}})
		assigned, owned = append(assigned, assignment.partitions), append(owned, subscription.owned)
	}
	// A cooperative member goes on consuming through a rebalance, when it has no
	// assignment, and for a moment after it. What it last said that it owns is its too.
	for _, claims := range [][][]namedPartition{assigned, owned} {
		for i, m := range old.members {
			c.inherit(c.members[m.MemberID], s.partitionsNamed(g, claims[i]))
		}
	}
	s.vouchForTargets(g, c)
	return c, nil
}

// inherit makes a member the holder of those partitions that have none.
func (c *consumer) inherit(m *consumerMember, partitions []Partition) {
	next := m.progress
	next.held = slices.Clone(m.held)
	for _, p := range partitions {
		if c.holders[p] == nil {
			next.held = append(next.held, grant{Partition: p, since: m.epoch})
		}
	}
	slices.SortFunc(next.held, compareGrants)
	next.held = slices.Compact(next.held)
	c.setProgress(m, next)
	c.setTarget(m, next.assigned())
}

// vouchForTargets lets an inherited assignment stand if it is whole. Otherwise
// the hash stays unset, and the next review calls for a new one.
func (s *step) vouchForTargets(g *group, c *consumer) {
	c.interest.resolve(&s.Env, g.id.Namespace)
	for _, topic := range c.interest.topics {
		for index := range topic.Partitions {
			holder := c.holders[Partition{Topic: topic.ID(), Index: index}]
			if holder == nil || !c.interest.subscribes(&holder.profile, topic.Name) {
				return
			}
		}
	}
	c.topicsHash = c.interest.hash
}

// upgrade puts what upgraded returned in the classic group's place.
func (s *step) upgrade(g *group, c *consumer) {
	old := &g.classic
	for _, m := range old.members {
		s.answerJoin(g, m, Joined{}, ErrRebalancing)
		s.answerSync(g, m, ErrRebalancing)
	}
	for _, inv := range old.invited {
		s.withdraw(inv)
	}
	c.edit.replaced = new(*old)
	g.consumer, g.classic = c, classic{}
	for _, m := range c.members {
		s.renewConsumer(g, m)
	}
	if !c.empty() {
		s.note(g, "group upgraded", "a member joined with the consumer protocol")
	}
}

// downgrade is the decision that a consumer group becomes classic.
type downgrade struct {
	rebalance bool // unless every member has its whole target
	reason    string
}

func (s *step) mayDowngrade(c *consumer) bool {
	return c.classics > 0 && c.classics == len(c.members) && c.classics <= s.Settings.GroupMaxSize && s.Settings.ConsumerDowngrade
}

// classicRoster returns the members, which must all be classic, without their assignments.
func (c *consumer) classicRoster() *roster {
	var r roster
	for _, m := range c.sortedMembers() {
		converted := &member{
			Identity: Identity{MemberID: m.id, InstanceID: m.instanceID},
			client:   m.client, sessionTimeout: m.sessionTimeout, rebalanceTimeout: m.rebalanceTimeout,
		}
		r.add(converted)
		r.setProtocols(converted, m.protocols)
	}
	return &r
}

// downgrade makes the group classic, and returns the record that says so.
func (s *step) downgrade(g *group, d *downgrade) *grouppb.Record {
	old, c := g.consumer, &g.classic
	g.consumer = nil
	*c = classic{roster: *old.classicRoster(), state: Stable, generation: old.groupEpoch, protocolType: consumerProtocolType}
	c.protocol, c.leader = c.vote(), c.members[0]
	for _, m := range c.members {
		m.assignment = writeAssignment(m.metadata(c.protocol), old.members[m.MemberID].assigned(), s.Topics, g.id.Namespace)
		s.renew(g, m)
	}
	record := c.record()
	record.RebalanceDue = d.rebalance
	s.note(g, "group downgraded", "only classic members remain")
	if d.rebalance {
		s.rebalance(g, d.reason)
	}
	return classicGeneration(record)
}
