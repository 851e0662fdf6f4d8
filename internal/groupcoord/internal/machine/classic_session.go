package machine

import "slices"

// Heartbeat keeps a member's session alive. Its reply is ErrRebalancing while
// joins are being collected, which is how members learn to rejoin.
type Heartbeat struct {
	Group      GroupID
	Member     Identity
	Generation int32
}

func (in Heartbeat) run(s *step) {
	if g := s.consumerWithMembers(in.Group); g != nil {
		s.heartbeatAsClassic(g, &in)
		return
	}
	g, m, err := s.currentMember(in.Group, in.Member, in.Generation)
	if err == nil {
		s.renew(g, m)
		if g.classic.state == PreparingRebalance {
			err = ErrRebalancing
		}
	}
	s.answer(err)
}

func (s *step) currentMember(id GroupID, who Identity, generation int32) (*group, *member, error) {
	g := s.groups[id]
	switch {
	case id.Name == "":
		return nil, nil, ErrInvalidGroupID
	case g == nil:
		return nil, nil, ErrUnknownMember
	}
	m, err := g.classic.current(who, generation)
	return g, m, err
}

// admitCommit counts a member's commit as a heartbeat.
func (c *classic) admitCommit(s *step, g *group, in *Commit, transactional bool) error {
	who, generation := in.Member, in.Generation
	// Producers from before KIP-447 do not say for which member they commit.
	if generation < 0 && (c.state == Empty || transactional && who == Identity{}) {
		return nil
	}
	m, err := c.current(who, generation)
	if err != nil || transactional {
		return err
	}
	// While joins are collected the old assignment holds, and clients commit as they give it up.
	if c.state == CompletingRebalance {
		return ErrRebalancing
	}
	s.renew(g, m)
	return nil
}

// Leave removes members. A static one may be named by its instance id alone.
type Leave struct {
	Group   GroupID
	Members []Leaver
}

// Leaver is one member of a Leave.
type Leaver struct {
	Identity
	// Reason is the client's own account, for the log.
	Reason string
}

func (in Leave) run(s *step) {
	if in.Group.Name == "" {
		s.answer(ErrInvalidGroupID)
		return
	}
	g := s.ensureGroup(in.Group)
	defer s.settle(g)
	if g.isShare() {
		s.reply(Reply{Ticket: s.ticket, Each: slices.Repeat([]error{ErrUnknownMember}, len(in.Members))})
		return
	}
	if g.consumer != nil {
		s.leaveAsClassic(g, &in)
		return
	}
	c := &g.classic
	reply := Reply{Ticket: s.ticket, Each: make([]error, len(in.Members))}
	var left []string
	reason := ""
	for i, who := range in.Members {
		if inv := c.invited[who.MemberID]; inv != nil {
			s.withdraw(inv)
			continue
		}
		if who.MemberID == "" && who.InstanceID != nil && c.byInstance[*who.InstanceID] != nil {
			who.MemberID = c.byInstance[*who.InstanceID].MemberID
		}
		m, err := c.find(who.Identity)
		if reply.Each[i] = err; err == nil {
			left, reason = append(left, m.MemberID), who.Reason
			s.expel(g, m)
		}
	}
	if len(left) > 0 {
		s.rebalance(g, withReason(listed(left)+" left", reason))
	} else {
		s.completeJoinsIfAllIn(g)
	}
	s.replyAfterWrites(reply)
}
