package machine

import (
	"bytes"
	"slices"
	"time"
)

// Identity says who a member is.
type Identity struct {
	// MemberID is given by the coordinator. It is empty in a first join.
	MemberID string
	// InstanceID is chosen by a static member, and nil for any other.
	InstanceID *string
}

// Client is the program behind a member, for people to read.
type Client struct {
	ID   string
	Host string
}

// Protocol is a way of assigning work that a member supports. Its metadata
// reaches the leader unchanged.
type Protocol struct {
	Name     string
	Metadata []byte
}

// classic is a group's live state under the classic protocol, in which all
// members join, the leader among them assigns, and all sync.
type classic struct {
	roster
	state        State
	generation   int32
	protocolType string
	protocol     string
	leader       *member // nil from when the leader goes until the joins are collected
	emptySinceMs int64
	// generationReads is what the members subscribed to when this generation began, if that was here.
	generationReads func(topic string) bool

	// deadline ends the wait for joins (PreparingRebalance), for the members'
	// syncs (CompletingRebalance, Stable), or to retry an unsaved generation (Empty).
	deadline time.Time
	// gathering is set while a group that was empty waits out the initial delay.
	gathering *gathering
	// assigning is set while the leader's assignment is in flight.
	assigning bool
	// unsaved is set while the log has refused the record that the group is empty.
	unsaved bool
	invited map[string]*invitation
}

type member struct {
	Identity
	client           Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []Protocol // by preference, no name twice
	assignment       []byte

	// join and sync are the parked requests, or zero. While there is one the
	// member cannot send heartbeats, and its session does not end.
	join, sync Ticket
	sessionEnd time.Time
	owesSync   bool
}

func (m *member) parked() bool { return m.join != 0 || m.sync != 0 }

func (m *member) metadata(protocol string) []byte {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

func sameProtocols(some, others []Protocol) bool {
	return slices.EqualFunc(some, others, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// roster is a group's members, with the indexes that keep a request's cost
// independent of their number.
type roster struct {
	members    []*member // in order of arrival
	byID       map[string]*member
	byInstance map[string]*member
	support    map[string]int // how many members offer each protocol
	joining    int            // how many have a join parked
}

func (r *roster) add(m *member) {
	if r.byID == nil {
		r.byID, r.byInstance, r.support = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	r.members = append(r.members, m)
	r.byID[m.MemberID] = m
	if m.InstanceID != nil {
		r.byInstance[*m.InstanceID] = m
	}
}

func (r *roster) remove(m *member) {
	r.setProtocols(m, nil)
	r.members = slices.DeleteFunc(r.members, func(other *member) bool { return other == m })
	delete(r.byID, m.MemberID)
	if m.InstanceID != nil {
		delete(r.byInstance, *m.InstanceID)
	}
}

func (r *roster) rename(m *member, id string) {
	delete(r.byID, m.MemberID)
	m.MemberID = id
	r.byID[id] = m
}

func (r *roster) setProtocols(m *member, protocols []Protocol) {
	for _, p := range m.protocols {
		if r.support[p.Name]--; r.support[p.Name] == 0 {
			delete(r.support, p.Name)
		}
	}
	m.protocols = protocols
	for _, p := range protocols {
		r.support[p.Name]++
	}
}

// find returns the member that a request speaks for.
func (r *roster) find(who Identity) (*member, error) {
	m := r.byID[who.MemberID]
	if who.InstanceID != nil {
		m = r.byInstance[*who.InstanceID]
	}
	switch {
	case m == nil:
		return nil, ErrUnknownMember
	case m.MemberID != who.MemberID:
		return nil, ErrFencedInstance
	}
	return m, nil
}

func (r *roster) supportedByAll(p Protocol) bool { return r.support[p.Name] == len(r.members) }

// vote picks, of the protocols that all members support, the one that most
// prefer. Of those that tie, the first to reach the count wins.
func (r *roster) vote() string {
	votes := make(map[string]int)
	winner, most := "", 0
	for _, m := range r.members {
		// Joins are refused unless they leave a protocol in common.
		choice := m.protocols[slices.IndexFunc(m.protocols, r.supportedByAll)].Name
		if votes[choice]++; votes[choice] > most {
			winner, most = choice, votes[choice]
		}
	}
	return winner
}

// rebalanceTimeout is as long as the slowest member may take.
func (r *roster) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range r.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (c *classic) empty() bool  { return c.state == Empty }
func (c *classic) epoch() int32 { return c.generation }

// current returns the member if it belongs to the present generation.
func (c *classic) current(who Identity, generation int32) (*member, error) {
	m, err := c.find(who)
	if err == nil && generation != c.generation {
		return nil, ErrStaleGeneration
	}
	return m, err
}

// renew starts the member's session afresh.
func (s *step) renew(g *group, m *member) {
	m.sessionEnd = s.Now.Add(m.sessionTimeout)
	s.wakeBy(g, m.sessionEnd)
}

func (s *step) setDeadline(g *group, after time.Duration) {
	g.classic.deadline = s.Now.Add(after)
	s.wakeBy(g, g.classic.deadline)
}

// answerJoin replies to the member's parked join, if it has one.
func (s *step) answerJoin(g *group, m *member, joined Joined, err error) {
	if m.join == 0 {
		return
	}
	s.reply(Reply{Ticket: m.join, Joined: joined, Err: err})
	m.join = 0
	g.classic.joining--
	s.renew(g, m)
}

// answerSync replies to the member's parked sync, if it has one.
func (s *step) answerSync(g *group, m *member, err error) {
	if m.sync == 0 {
		return
	}
	reply := Reply{Ticket: m.sync, Err: err}
	if err == nil {
		reply.Synced = Synced{ProtocolType: g.classic.protocolType, Protocol: g.classic.protocol, Assignment: m.assignment}
	}
	s.reply(reply)
	m.sync = 0
	s.renew(g, m)
}

// expel removes a member. The caller must go on to rebalance.
func (s *step) expel(g *group, m *member) {
	s.answerJoin(g, m, Joined{}, ErrUnknownMember)
	s.answerSync(g, m, ErrUnknownMember)
	g.classic.remove(m)
	if g.classic.leader == m {
		g.classic.leader = nil
	}
}

// expelIf removes the members that match, and returns their ids.
func (s *step) expelIf(g *group, match func(*member) bool) []string {
	var ids []string
	for _, m := range slices.Clone(g.classic.members) {
		if match(m) {
			ids = append(ids, m.MemberID)
			s.expel(g, m)
		}
	}
	return ids
}
