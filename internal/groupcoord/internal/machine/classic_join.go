package machine

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// Join enters a member into the group's next generation. The reply waits until
// the joins are collected.
type Join struct {
	Group            GroupID
	Member           Identity
	Client           Client
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	ProtocolType     string
	Protocols        []Protocol // by preference
	// Reason is the client's own account of why it joins, for the log.
	Reason string
	// TwoStep is set if the client can take ErrMemberIDRequired. Then a join
	// that it abandons leaves no member behind.
	TwoStep bool
	// CanSkipAssignment is set if the client obeys Joined.SkipAssignment.
	CanSkipAssignment bool
}

// Joined answers a Join. With ErrMemberIDRequired only MemberID is set.
type Joined struct {
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	// Members is given to the leader alone.
	Members []JoinedMember
	// SkipAssignment tells a returning static leader that the assignment stands.
	SkipAssignment bool
}

// JoinedMember is what the leader learns of a member.
type JoinedMember struct {
	Identity
	Metadata []byte
}

func (in Join) run(s *step) {
	if err := in.check(s); err != nil {
		s.answer(err)
		return
	}
	if err := s.admitProtocol(in.Group, false); err != nil {
		s.answer(fmt.Errorf("%w: %w", ErrInconsistentProtocol, err))
		s.noteRefusal(in.Group, err) // A join's reply has no room for the reason.
		return
	}
	g := s.ensureGroup(in.Group)
	defer s.settle(g)
	in.Protocols = ownProtocols(in.Protocols)
	if s.consumerWithMembers(in.Group) != nil {
		s.joinAsClassic(g, &in)
		return
	}
	g.consumer = nil // An empty group takes the protocol of whoever joins it.
	c := &g.classic

	known := c.byID[in.Member.MemberID]
	if in.Member.MemberID == "" && in.Member.InstanceID != nil {
		known = c.byInstance[*in.Member.InstanceID]
	}
	switch {
	case !c.hasRoom(known, s.Settings.GroupMaxSize), s.exclusive(g) && known == nil && len(c.members) > 0:
		s.turnAway(g, known, in.Member.MemberID)
	case !c.accepts(in.ProtocolType, in.Protocols):
		s.answer(ErrInconsistentProtocol)
	case in.Member.MemberID != "":
		s.joinWithID(g, &in)
	case known != nil:
		s.replaceStatic(g, known, &in)
	case in.Member.InstanceID != nil:
		s.admit(g, s.newMemberID(*in.Member.InstanceID), &in)
	case in.TwoStep:
		s.invite(g, s.newMemberID(in.Client.ID), in.SessionTimeout)
	default:
		s.admit(g, s.newMemberID(in.Client.ID), &in)
	}
}

func (in *Join) check(s *step) error {
	longName := func(p Protocol) bool { return tooLong(p.Name) }
	switch {
	case in.Group.Name == "" || len(in.Group.Name) > maxNameBytes:
		return ErrInvalidGroupID
	case in.SessionTimeout < s.Settings.GroupMinSessionTimeout || in.SessionTimeout > s.Settings.GroupMaxSessionTimeout:
		return ErrInvalidSessionTimeout
	case len(in.ProtocolType) > maxNameBytes, slices.ContainsFunc(in.Protocols, longName),
		in.Member.InstanceID != nil && len(*in.Member.InstanceID) > maxNameBytes:
		return ErrNameTooLong
	case in.Member.MemberID != "" && s.groups[in.Group] == nil:
		return ErrUnknownMember
	}
	return nil
}

// ownProtocols copies a request's protocols, keeping the first of each name.
func ownProtocols(offered []Protocol) []Protocol {
	var protocols []Protocol
	seen := make(map[string]bool)
	for _, p := range offered {
		if !seen[p.Name] {
			seen[p.Name] = true
			protocols = append(protocols, Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return protocols
}

func (s *step) newMemberID(prefix string) string {
	return prefix[:min(len(prefix), maxIDPrefixBytes)] + "-" + s.nonce()
}

// hasRoom applies group.max.size to a join by m, which is nil for a newcomer.
// During a rebalance the first to come get the places, which is also how a
// group shrinks to a lowered limit.
func (c *classic) hasRoom(m *member, maxSize int) bool {
	if c.state == PreparingRebalance {
		return m != nil && m.join != 0 || c.joining < maxSize
	}
	return m != nil || len(c.members) < maxSize
}

func (s *step) turnAway(g *group, m *member, id string) {
	s.answer(ErrGroupFull)
	if m != nil {
		s.expel(g, m)
	}
	if inv := g.classic.invited[id]; inv != nil {
		s.withdraw(inv)
	}
	s.completeJoinsIfAllIn(g)
}

func (c *classic) accepts(protocolType string, protocols []Protocol) bool {
	if c.state == Empty {
		return protocolType != "" && len(protocols) > 0
	}
	return protocolType == c.protocolType && slices.ContainsFunc(protocols, c.supportedByAll)
}

// admit makes a newcomer a member.
func (s *step) admit(g *group, id string, in *Join) {
	c := &g.classic
	m := &member{Identity: Identity{MemberID: id, InstanceID: in.Member.InstanceID}}
	c.protocolType = in.ProtocolType
	c.add(m)
	if c.gathering != nil {
		c.gathering.arrivals = true
	}
	s.parkJoin(g, m, in)
	s.rebalance(g, in.explain("member "+id+" joined"))
}

func (s *step) joinWithID(g *group, in *Join) {
	c := &g.classic
	if inv := c.invited[in.Member.MemberID]; inv != nil && in.Member.InstanceID == nil {
		s.withdraw(inv)
		s.admit(g, inv.memberID, in)
		return
	}
	m, err := c.find(in.Member)
	if err != nil {
		s.answer(err)
		return
	}
	// An unchanged member has only missed its reply, except for the leader of a
	// stable group: rejoining is how it asks to assign again.
	if sameProtocols(m.protocols, in.Protocols) && (c.state == CompletingRebalance || c.state == Stable && m != c.leader) {
		s.renew(g, m)
		s.reply(Reply{Ticket: s.ticket, Joined: c.joined(m)})
		return
	}
	s.parkJoin(g, m, in)
	s.rebalance(g, in.explain("member "+m.MemberID+" rejoined"))
}

// replaceStatic gives an instance that has restarted a new member id, which
// fences the old one. A stable group carries on with its assignment.
func (s *step) replaceStatic(g *group, m *member, in *Join) {
	c := &g.classic
	oldID := m.MemberID
	s.answerJoin(g, m, Joined{}, ErrFencedInstance)
	s.answerSync(g, m, ErrFencedInstance)
	c.rename(m, s.newMemberID(*m.InstanceID))
	s.parkJoin(g, m, in)
	if c.state != Stable || c.vote() != c.protocol {
		// An assignment being computed would name the old id.
		s.rebalance(g, in.explain("instance "+*m.InstanceID+" returned"))
		return
	}

	s.note(g, "static member replaced", oldID+" is now "+m.MemberID)
	ticket, canSkip := s.ticket, in.CanSkipAssignment
	s.write(g, classicGeneration(c.record()), func(s *step, refusal error) {
		if m.join != ticket || c.state != Stable {
			return // replaced again, or its join now counts towards a rebalance
		}
		if refusal != nil {
			s.answerJoin(g, m, Joined{}, refusal)
			return
		}
		joined := c.joined(m)
		switch {
		case m != c.leader:
		case canSkip:
			joined.SkipAssignment = true
		default:
			// The only way to keep an older client from assigning is to say that another leads.
			joined.Leader, joined.Members = oldID, nil
		}
		s.answerJoin(g, m, joined, nil)
	})
}

// parkJoin takes over what the request says of the member, and holds its reply.
func (s *step) parkJoin(g *group, m *member, in *Join) {
	s.answerJoin(g, m, Joined{}, ErrRebalancing) // one that the client has given up on
	m.client, m.sessionTimeout, m.rebalanceTimeout = in.Client, in.SessionTimeout, in.RebalanceTimeout
	g.classic.setProtocols(m, in.Protocols)
	m.join = s.ticket
	g.classic.joining++
}

func (c *classic) joined(m *member) Joined {
	joined := Joined{
		MemberID:     m.MemberID,
		Generation:   c.generation,
		ProtocolType: c.protocolType,
		Protocol:     c.protocol,
		Leader:       c.leader.MemberID,
	}
	if m == c.leader {
		for _, other := range c.members {
			joined.Members = append(joined.Members, JoinedMember{Identity: other.Identity, Metadata: other.metadata(c.protocol)})
		}
	}
	return joined
}

func (in *Join) explain(what string) string { return withReason(what, in.Reason) }

// withReason adds a client's own words, cut to a length fit for the log.
func withReason(what, reason string) string {
	const maxReasonBytes = 255
	if reason == "" {
		return what
	}
	return what + ": " + reason[:min(len(reason), maxReasonBytes)]
}
