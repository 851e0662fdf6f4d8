package machine

import (
	"time"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
)

// record returns the present generation in its stored form.
func (c *classic) record() *grouppb.ClassicGeneration {
	r := &grouppb.ClassicGeneration{
		Generation:   c.generation,
		ProtocolType: []byte(c.protocolType),
		Protocol:     []byte(c.protocol),
	}
	if c.state == Empty {
		r.EmptySinceMs = c.emptySinceMs
		return r
	}
	r.Leader = []byte(c.leader.MemberID)
	for _, m := range c.members {
		stored := &grouppb.ClassicMember{
			Id:                 []byte(m.MemberID),
			InstanceId:         optionalBytes(m.InstanceID),
			ClientId:           []byte(m.client.ID),
			ClientHost:         []byte(m.client.Host),
			SessionTimeoutMs:   m.sessionTimeout.Milliseconds(),
			RebalanceTimeoutMs: m.rebalanceTimeout.Milliseconds(),
			Assignment:         m.assignment,
			// All of them, so that after a reload an unchanged member is seen to be so.
			Protocols: encodeProtocols(m.protocols),
		}
		r.Members = append(r.Members, stored)
	}
	return r
}

// adoptHeader takes all but the members from a stored generation, which may be nil.
func (c *classic) adoptHeader(stored *grouppb.ClassicGeneration) {
	c.generation, c.emptySinceMs = stored.GetGeneration(), stored.GetEmptySinceMs()
	c.protocolType, c.protocol = string(stored.GetProtocolType()), string(stored.GetProtocol())
}

// resumeClassic rebuilds a replayed group's live state.
func (s *step) resumeClassic(g *group) {
	c := &g.classic
	c.adoptHeader(g.stored)
	for _, stored := range g.stored.GetMembers() {
		m := &member{
			Identity:         Identity{MemberID: string(stored.Id), InstanceID: optionalString(stored.InstanceId)},
			client:           Client{ID: string(stored.ClientId), Host: string(stored.ClientHost)},
			sessionTimeout:   time.Duration(stored.SessionTimeoutMs) * time.Millisecond,
			rebalanceTimeout: time.Duration(stored.RebalanceTimeoutMs) * time.Millisecond,
			assignment:       stored.Assignment,
		}
		c.add(m)
		c.setProtocols(m, decodeProtocols(stored.Protocols))
		s.renew(g, m)
	}
	if len(c.members) == 0 {
		return
	}
	c.state, c.leader = Stable, c.byID[string(g.stored.Leader)]
	switch {
	case g.stored.RebalanceDue:
		s.rebalance(g, "its downgrade left the assignment incomplete")
	case len(c.members) > s.Settings.GroupMaxSize:
		s.rebalance(g, "it has more members than group.max.size")
	}
}

func encodeProtocols(protocols []Protocol) (stored []*grouppb.ClassicProtocol) {
	for _, p := range protocols {
		stored = append(stored, &grouppb.ClassicProtocol{Name: []byte(p.Name), Metadata: p.Metadata})
	}
	return stored
}

func decodeProtocols(stored []*grouppb.ClassicProtocol) (protocols []Protocol) {
	for _, p := range stored {
		protocols = append(protocols, Protocol{Name: string(p.Name), Metadata: p.Metadata})
	}
	return protocols
}

func classicGeneration(generation *grouppb.ClassicGeneration) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_ClassicGeneration{ClassicGeneration: generation}}
}
