package machine

import (
	"slices"
	"time"

	"github.com/quiremq/quire/internal/settings"
)

// A classic member of a consumer group is led through its own protocol, alone.
// Its generation is its member epoch. A heartbeat tells it to join when it has
// something to give up or to get; its join says what it owns, and so stands for
// a ConsumerHeartbeat; its sync fetches the outcome. It is never the leader.

// consumerWithMembers returns the group if classic requests are for the consumer protocol to answer.
func (s *step) consumerWithMembers(id GroupID) *group {
	if g := s.groups[id]; g != nil && g.consumer != nil && !g.isShare() && !g.consumer.empty() {
		return g
	}
	return nil
}

func (s *step) joinAsClassic(g *group, in *Join) {
	c, who := g.consumer, in.Member
	if who.MemberID == "" {
		who.MemberID = s.newMemberID(in.Client.ID)
	}
	subscription, err := s.checkClassicJoin(c, in)
	if err != nil {
		s.answer(err)
		return
	}
	if in.Member.MemberID == "" && who.InstanceID == nil && in.TwoStep {
		// Any id will do here, so this one need not be remembered.
		s.reply(Reply{Ticket: s.ticket, Err: ErrMemberIDRequired, Joined: Joined{MemberID: who.MemberID}})
		return
	}
	old := c.instance(who.InstanceID)
	replacesConsumer := old != nil && !old.classic()
	m := old
	if in.Member.MemberID == "" || who.InstanceID == nil {
		m = c.enter(who)
	}

	p := classicProfile(subscription, in.Client, in.Protocols, in.SessionTimeout, in.RebalanceTimeout)
	p.instanceID, p.assignor = m.instanceID, m.assignor
	if who.InstanceID != nil {
		p.instanceID = who.InstanceID
	}
	resubscribed := s.updateProfile(g, m, p)
	s.assignIfDue(g)
	s.reconcile(g, m, s.partitionsNamed(g, subscription.owned), resubscribed)
	s.renewConsumer(g, m)
	m.deadline = time.Time{}
	s.demand(g, m)

	joined := Joined{MemberID: m.id, Generation: m.epoch, ProtocolType: consumerProtocolType, Protocol: m.protocols[0].Name}
	if replacesConsumer && s.mayDowngrade(c) {
		c.edit.downgrade = &downgrade{rebalance: c.state() != Stable, reason: "instance " + *who.InstanceID + " returned"}
		joined.Protocol = c.classicRoster().vote()
	}
	s.saveConsumer(g, Reply{Ticket: s.ticket, Joined: joined})
}

func (s *step) checkClassicJoin(c *consumer, in *Join) (consumerSubscription, error) {
	common := func(p Protocol) bool { return c.support[p.Name] == c.classics }
	size := 0
	for _, p := range in.Protocols {
		size += len(p.Name) + len(p.Metadata)
	}
	switch {
	case !s.Settings.ConsumerUpgrade && !s.Settings.ConsumerDowngrade:
		return consumerSubscription{}, ErrInconsistentProtocol
	case !c.hasRoom(in.Member, s.Settings.ConsumerGroupMaxSize), s.GroupSettings(in.Group).Type == settings.Exclusive && !c.hasRoom(in.Member, 1):
		return consumerSubscription{}, ErrGroupFull
	case in.ProtocolType != consumerProtocolType || !slices.ContainsFunc(in.Protocols, common):
		return consumerSubscription{}, ErrInconsistentProtocol
	case len(in.Member.MemberID) > maxNameBytes || size > maxProfileBytes:
		return consumerSubscription{}, ErrNameTooLong
	case in.Member.MemberID != "" && in.Member.InstanceID != nil:
		if _, err := c.find(in.Member); err != nil {
			return consumerSubscription{}, err
		}
	}
	subscription, ok := readSubscription(in.Protocols[0].Metadata)
	if !ok {
		return subscription, ErrInconsistentProtocol
	}
	return subscription, nil
}

func classicProfile(sub consumerSubscription, client Client, protocols []Protocol, session, rebalance time.Duration) profile {
	return profile{
		rack: sub.rack, client: client, topics: distinct(sub.topics),
		protocols: protocols, sessionTimeout: session, rebalanceTimeout: rebalance,
	}
}

// partitionsNamed returns those that exist, and never nil.
func (s *step) partitionsNamed(g *group, named []namedPartition) []Partition {
	partitions := make([]Partition, 0, len(named))
	for _, n := range named {
		if p, ok := n.in(s.Topics.TopicByName(g.id.Namespace, n.topic)); ok {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

func (c *consumer) currentClassic(who Identity, generation int32) (*consumerMember, error) {
	m, err := c.find(who)
	switch {
	case err != nil:
		return nil, err
	case !m.classic():
		return nil, ErrUnknownMember
	case m.epoch != generation:
		return nil, ErrStaleGeneration
	}
	return m, nil
}

func (s *step) syncAsClassic(g *group, in *Sync) {
	c := g.consumer
	m, err := c.currentClassic(in.Member, in.Generation)
	switch {
	case err != nil:
		s.answer(err)
	case in.ProtocolType != nil && *in.ProtocolType != consumerProtocolType, in.Protocol != nil && *in.Protocol != m.protocols[0].Name:
		s.answer(ErrInconsistentProtocol)
	case m.epoch < c.assignmentEpoch && !m.revoking():
		s.demand(g, m)
		s.answer(ErrRebalancing)
	default:
		m.deadline = time.Time{}
		s.renewConsumer(g, m)
		protocol := m.protocols[0]
		assignment := writeAssignment(protocol.Metadata, m.assigned(), s.Topics, g.id.Namespace)
		s.saveConsumer(g, Reply{Ticket: s.ticket, Synced: Synced{ProtocolType: consumerProtocolType, Protocol: protocol.Name, Assignment: assignment}})
	}
}

func (s *step) heartbeatAsClassic(g *group, in *Heartbeat) {
	c := g.consumer
	m, err := c.currentClassic(in.Member, in.Generation)
	if err != nil {
		s.answer(err)
		return
	}
	s.renewConsumer(g, m)
	if c.classics == len(c.members) {
		// No ConsumerHeartbeat will come to move the group on.
		s.review(g, "")
		s.assignIfDue(g)
		s.saveConsumer(g, Reply{})
	}
	if m.epoch < c.assignmentEpoch || m.revoking() || m.waiting && !c.blocked(m) {
		s.demand(g, m)
		err = ErrRebalancing
	}
	s.answer(err)
}

// leaveAsClassic removes members of either protocol, which is how an operator removes a static one.
func (s *step) leaveAsClassic(g *group, in *Leave) {
	c := g.consumer
	reply := Reply{Ticket: s.ticket, Each: make([]error, len(in.Members))}
	var leavers []*consumerMember
	var ids []string
	seen, reason := make(map[*consumerMember]bool), ""
	for i, who := range in.Members {
		if m := c.instance(who.InstanceID); m != nil && who.MemberID == "" {
			who.MemberID = m.id
		}
		m, err := c.find(who.Identity)
		if reply.Each[i] = err; err == nil && !seen[m] {
			seen[m], leavers, ids, reason = true, append(leavers, m), append(ids, m.id), who.Reason
		}
	}
	if len(leavers) > 0 {
		s.dismiss(g, leavers, withReason(listed(ids)+" left", reason))
	}
	s.saveConsumer(g, reply)
}
