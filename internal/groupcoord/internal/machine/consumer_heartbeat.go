package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The epochs with which a member asks for more than a heartbeat.
const (
	JoinEpoch  = 0
	LeaveEpoch = -1
	// PauseEpoch keeps a static member's partitions for the next with its instance id.
	PauseEpoch = -2
)

// maxProfileBytes bounds a member's subscription, so that a member always fits in a record.
const maxProfileBytes = 8 << 20

// ConsumerHeartbeat is the one request of the consumer protocol. What is nil
// has not changed since the member's last.
type ConsumerHeartbeat struct {
	Group GroupID
	// Member has an id of the client's choosing. A join without one is given one.
	Member           Identity
	Epoch            int32
	Client           Client
	Rack             *string
	RebalanceTimeout *time.Duration
	Topics           []string
	Pattern          *string
	Subscriber       Subscriber
	Assignor         *string
	// Owned is what the member consumes, which is how it says that it has revoked.
	Owned []Partition
	// Matches are the heartbeat's DueMatches, once they have been run.
	Matches []*Match
}

// Standing answers a ConsumerHeartbeat.
type Standing struct {
	MemberID          string
	Epoch             int32
	HeartbeatInterval time.Duration
	// Assignment is ascending, and nil if the member knows it already.
	Assignment []Partition
}

func (in ConsumerHeartbeat) run(s *step) {
	if err := in.check(s); err != nil {
		s.answer(err)
		return
	}
	if in.Epoch != JoinEpoch && s.groups[in.Group] == nil {
		s.answer(ErrGroupNotFound)
		return
	}
	if err := s.admitProtocol(in.Group, false); err != nil {
		s.answer(err)
		return
	}
	g := s.ensureGroup(in.Group)
	defer s.settle(g)
	var standing Standing
	var err error
	switch {
	case in.Epoch == JoinEpoch:
		standing, err = s.joinConsumer(g, &in)
	case g.consumer == nil:
		err = ErrOtherProtocol
	case in.Epoch > 0:
		standing, err = s.continueConsumer(g, &in)
	default:
		standing, err = s.leaveConsumer(g, &in)
	}
	if err != nil {
		s.answer(err)
		return
	}
	s.saveConsumer(g, Reply{Ticket: s.ticket, Standing: standing})
}

func invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalidHeartbeat, why) }

func subscriptionBytes(topics []string) (size int) {
	for _, name := range topics {
		size += 1 + len(name)
	}
	return size
}

func (in *ConsumerHeartbeat) check(s *step) error {
	joining, needsID := in.Epoch == JoinEpoch, in.Epoch > 0 || in.Epoch == LeaveEpoch
	switch {
	case (needsID || in.Member.MemberID != "") && unfit(&in.Member.MemberID):
		return invalid("the member id is blank or too long")
	case unfit(&in.Group.Name):
		return invalid("the group id is blank or too long")
	case unfit(in.Member.InstanceID):
		return invalid("the instance id is blank or too long")
	case unfit(in.Rack):
		return invalid("the rack is blank or too long")
	case joining && in.RebalanceTimeout == nil:
		return invalid("a join must give a rebalance timeout")
	case joining && (in.Owned == nil || len(in.Owned) > 0):
		return invalid("a join must give an empty list of partitions")
	case joining && in.Topics == nil && in.Pattern == nil:
		return invalid("a join must give topic names or a regular expression")
	case in.Epoch == PauseEpoch && !in.fromStaticMember(s):
		return invalid("only a member with an instance id can leave with epoch -2")
	case in.Epoch < PauseEpoch:
		return invalid("the member epoch is below -2")
	case slices.ContainsFunc(in.Topics, tooLong):
		return invalid("a topic's name is too long")
	case subscriptionBytes(in.Topics) > maxProfileBytes:
		return invalid("the subscription is larger than 8 MiB")
	case in.Assignor != nil && !slices.Contains(s.Settings.ConsumerAssignors, *in.Assignor):
		return fmt.Errorf("%w: use one of %s", ErrUnknownAssignor, strings.Join(s.Settings.ConsumerAssignors, ", "))
	}
	return nil
}

// fromStaticMember does not insist on the instance id, which franz-go omits when it pauses.
func (in *ConsumerHeartbeat) fromStaticMember(s *step) bool {
	if g := s.consumerWithMembers(in.Group); g != nil && in.Member.InstanceID == nil {
		m := g.consumer.members[in.Member.MemberID]
		return m != nil && m.instanceID != nil
	}
	return in.Member.InstanceID != nil
}

// patternText is empty unless the heartbeat gives a pattern.
func (in *ConsumerHeartbeat) patternText() string {
	if in.Pattern == nil {
		return ""
	}
	return *in.Pattern
}

func (in *ConsumerHeartbeat) checkPattern(c *consumer) error {
	text := in.patternText()
	compiled := func(m *Match) bool { return m.text == text && m.regexp != nil }
	if text == "" || c.interest.patterns[text] != nil || slices.ContainsFunc(in.Matches, compiled) {
		return nil
	}
	_, err := compilePattern(text)
	return err
}

// joinConsumer also makes a consumer group of a new or classic one, unless the join is refused.
func (s *step) joinConsumer(g *group, in *ConsumerHeartbeat) (Standing, error) {
	c, who := g.consumer, in.Member
	if c == nil {
		var err error
		if c, err = s.upgraded(g); err != nil {
			return Standing{}, err
		}
	}
	if who.MemberID == "" {
		who.MemberID = s.nonce()
	}
	old, namesake := c.instance(who.InstanceID), c.members[who.MemberID]
	switch {
	case s.exclusive(g) && !c.hasRoom(who, 1):
		return Standing{}, errExclusive
	case !c.hasRoom(who, s.Settings.ConsumerGroupMaxSize):
		return Standing{}, ErrGroupFull
	case old != nil && !old.classic() && old.epoch != PauseEpoch:
		return Standing{}, fmt.Errorf("%w: member %s has it", ErrUnreleasedInstance, old.id)
	case old != nil && namesake != nil && namesake != old:
		return Standing{}, ErrFencedInstance
	}
	if err := in.checkPattern(c); err != nil {
		return Standing{}, err
	}
	if g.consumer == nil {
		s.upgrade(g, c)
	}
	return s.beat(g, c.enter(who), in), nil
}

func (s *step) continueConsumer(g *group, in *ConsumerHeartbeat) (Standing, error) {
	c := g.consumer
	if !c.hasRoom(in.Member, s.Settings.ConsumerGroupMaxSize) {
		return Standing{}, ErrGroupFull
	}
	m, err := c.find(in.Member)
	if err != nil {
		return Standing{}, err
	}
	if in.Epoch != m.epoch && !m.missedReply(in.Epoch, in.Owned) {
		return Standing{}, fmt.Errorf("%w: it is %d, not %d", ErrFencedEpoch, m.epoch, in.Epoch)
	}
	if err := in.checkPattern(c); err != nil {
		return Standing{}, err
	}
	s.renewConsumer(g, m) // before any edit, so that it outlasts a refusal by the log
	return s.beat(g, m, in), nil
}

// missedReply reports whether a member is one epoch behind, and owns nothing that it should not.
func (m *consumerMember) missedReply(epoch int32, owned []Partition) bool {
	return epoch == m.previousEpoch && epoch < m.epoch && owned != nil && !slices.ContainsFunc(owned, func(p Partition) bool {
		g, ok := m.grantOf(p)
		return !ok || g.revoking
	})
}

// beat takes in an accepted heartbeat, and moves the group and the member on.
func (s *step) beat(g *group, m *consumerMember, in *ConsumerHeartbeat) Standing {
	before := m.progress
	g.consumer.interest.adopt(in)
	resubscribed := s.updateProfile(g, m, in.updated(m.profile))
	s.assignIfDue(g)
	s.reconcile(g, m, in.Owned, resubscribed)
	s.renewConsumer(g, m)
	moved := !m.progress.equal(&before)
	if moved || !m.revoking() {
		m.deadline = time.Time{}
	}
	if m.revoking() {
		s.demand(g, m)
	}

	standing := Standing{MemberID: m.id, Epoch: m.epoch, HeartbeatInterval: s.GroupSettings(g.id).ConsumerHeartbeatInterval}
	// A client says everything again after an error, when it may have missed a reply.
	full := in.RebalanceTimeout != nil && (in.Topics != nil || in.Pattern != nil) && in.Owned != nil
	if full || moved && !slices.Equal(m.kept(), before.kept()) {
		standing.Assignment = m.assigned()
	}
	return standing
}

func (in *ConsumerHeartbeat) updated(p profile) profile {
	p.client, p.protocols, p.sessionTimeout = in.Client, nil, 0
	if in.Member.InstanceID != nil {
		p.instanceID = in.Member.InstanceID
	}
	if in.Rack != nil {
		p.rack = in.Rack
	}
	if in.RebalanceTimeout != nil {
		p.rebalanceTimeout = *in.RebalanceTimeout
	}
	if in.Topics != nil {
		p.topics = distinct(in.Topics)
	}
	if in.Pattern != nil {
		p.pattern = *in.Pattern
	}
	if p.subscriber = (Subscriber{}); p.pattern != "" {
		p.subscriber = in.Subscriber
	}
	if in.Assignor != nil {
		p.assignor = *in.Assignor
	}
	return p
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (s *step) leaveConsumer(g *group, in *ConsumerHeartbeat) (Standing, error) {
	c := g.consumer
	m, err := c.find(in.Member)
	if err != nil {
		return Standing{}, err
	}
	if in.Epoch == LeaveEpoch {
		s.dismiss(g, []*consumerMember{m}, m.id+" left")
		return Standing{MemberID: m.id, Epoch: LeaveEpoch}, nil
	}
	paused := progress{epoch: PauseEpoch, previousEpoch: m.previousEpoch, held: m.kept(), waiting: m.waiting}
	for i := range paused.held {
		paused.held[i].since = 0 // whatever epoch its heir gets
	}
	c.setProgress(m, paused)
	m.deadline = time.Time{}
	return Standing{MemberID: m.id, Epoch: PauseEpoch}, nil
}
