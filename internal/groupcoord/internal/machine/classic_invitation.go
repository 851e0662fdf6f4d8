package machine

import (
	"container/list"
	"time"
)

// maxInvitations bounds a shard's pending members. A client holds one for a
// round trip, so at the bound the oldest is all but surely abandoned and makes
// room; if it is not, its client is told to start over.
const maxInvitations = 4096

// invitation is a member id that has been given out but not yet joined with.
// A rebalance waits for it.
type invitation struct {
	group    *group
	memberID string
	expires  time.Time
	place    *list.Element
}

func (s *step) invite(g *group, id string, timeout time.Duration) {
	inv := &invitation{group: g, memberID: id, expires: s.Now.Add(timeout)}
	inv.place = s.invitations.PushBack(inv)
	if g.classic.invited == nil {
		g.classic.invited = make(map[string]*invitation)
	}
	g.classic.invited[id] = inv
	s.wakeBy(g, inv.expires)
	s.reply(Reply{Ticket: s.ticket, Err: ErrMemberIDRequired, Joined: Joined{MemberID: id}})

	if s.invitations.Len() > maxInvitations {
		oldest := s.invitations.Front().Value.(*invitation)
		s.withdraw(oldest)
		s.completeJoinsIfAllIn(oldest.group)
		s.settle(oldest.group)
	}
}

func (s *step) withdraw(inv *invitation) {
	s.invitations.Remove(inv.place)
	delete(inv.group.classic.invited, inv.memberID)
}
