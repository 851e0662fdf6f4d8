package machine

import (
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/settings"
)

// ShareHeartbeat joins, keeps up with or leaves a share group (KIP-932). What is
// nil has not changed since the member's last.
type ShareHeartbeat struct {
	Group    GroupID
	MemberID string
	Epoch    int32
	Client   Client
	Rack     *string
	Topics   []string
}

func (in ShareHeartbeat) run(s *step) {
	err := in.check()
	if err == nil && in.Epoch != JoinEpoch && s.groups[in.Group] == nil {
		err = ErrGroupNotFound
	}
	if err == nil {
		err = s.admitProtocol(in.Group, true)
	}
	if err != nil {
		s.answer(err)
		return
	}
	g := s.ensureShareGroup(in.Group)
	defer s.settle(g)
	m, err := s.shareMember(g, &in)
	if err != nil {
		s.answer(err)
		return
	}
	if in.Epoch == LeaveEpoch {
		s.dismiss(g, []*consumerMember{m}, m.id+" left")
		s.saveConsumer(g, Reply{Ticket: s.ticket, Standing: Standing{MemberID: m.id, Epoch: LeaveEpoch}})
		return
	}
	s.saveConsumer(g, Reply{Ticket: s.ticket, Standing: s.shareBeat(g, m, &in)})
	s.openCursors(g, m)
}

func (in *ShareHeartbeat) check() error {
	switch {
	case unfit(&in.MemberID):
		return invalid("the member id is blank or too long")
	case unfit(&in.Group.Name):
		return invalid("the group id is blank or too long")
	case unfit(in.Rack):
		return invalid("the rack is blank or too long")
	case in.Epoch == JoinEpoch && len(in.Topics) == 0:
		return invalid("a join must give topic names")
	case in.Epoch < LeaveEpoch:
		return invalid("the member epoch is below -1")
	case slices.ContainsFunc(in.Topics, tooLong):
		return invalid("a topic's name is too long")
	case subscriptionBytes(in.Topics) > maxProfileBytes:
		return invalid("the subscription is larger than 8 MiB")
	}
	return nil
}

// ensureShareGroup follows admitProtocol. The step must save a group that is new.
func (s *step) ensureShareGroup(id GroupID) *group {
	g := s.ensureGroup(id)
	if g.consumer == nil {
		s.upgrade(g, newConsumer(consumerHeader{groupEpoch: firstEpoch, assignmentEpoch: firstEpoch, share: true}))
	}
	return g
}

// shareMember returns the member that a heartbeat speaks for, new if it joins.
func (s *step) shareMember(g *group, in *ShareHeartbeat) (*consumerMember, error) {
	c, who := g.consumer, Identity{MemberID: in.MemberID}
	if in.Epoch != LeaveEpoch && !c.hasRoom(who, s.Settings.ShareGroupMaxSize) {
		return nil, ErrGroupFull
	}
	if in.Epoch == JoinEpoch {
		if c.empty() {
			c.keyed = s.GroupSettings(g.id).Type == settings.KeyShared
		}
		return c.enter(who), nil
	}
	m, err := c.find(who)
	if err == nil && in.Epoch != LeaveEpoch && in.Epoch != m.epoch && in.Epoch != m.previousEpoch {
		return nil, fmt.Errorf("%w: it is %d, not %d", ErrFencedEpoch, m.epoch, in.Epoch)
	}
	return m, err
}

// shareBeat gives the member its target at once: the partitions' owners keep members off each other's records.
func (s *step) shareBeat(g *group, m *consumerMember, in *ShareHeartbeat) Standing {
	c, before := g.consumer, m.held
	s.renewConsumer(g, m)
	s.updateProfile(g, m, (&ConsumerHeartbeat{Client: in.Client, Rack: in.Rack, Topics: in.Topics}).updated(m.profile))
	s.assignIfDue(g)

	next, subscribed := progress{epoch: c.assignmentEpoch, previousEpoch: m.previousEpoch}, s.subscribedBy(g, m)
	if next.epoch != m.epoch {
		next.previousEpoch = m.epoch
	}
	for _, p := range m.target {
		if subscribed(p) {
			next.held = append(next.held, grant{Partition: p})
		}
	}
	// A member that says the epoch before has missed a reply, and perhaps its assignment.
	tell := in.Topics != nil || in.Epoch != m.epoch || !slices.Equal(next.held, before)
	c.setProgress(m, next)

	standing := Standing{MemberID: m.id, Epoch: m.epoch, HeartbeatInterval: s.GroupSettings(g.id).ShareHeartbeatInterval}
	if tell {
		standing.Assignment = m.assigned()
	}
	return standing
}
