package decide

import (
	"maps"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// slownessMemory is how long a late heartbeat stretches its node's timeout.
	slownessMemory = 30 * time.Second
	// A node that has not gone down for flapMemory is trusted again.
	flapMemory = 10 * time.Minute
	// maxFlaps caps the back-off at 64 times the settling time.
	maxFlaps = 7
)

// Heartbeat is a node's sign of life.
type Heartbeat struct {
	Session raftmeta.Session
	// Index is that of the sender's view.
	Index uint64
}

// peer is what is remembered of a registered node.
type peer struct {
	record *metapb.Node

	// heard is when its silence began, and alive whether a heartbeat has counted
	// since this leader took office and since the node was last marked down.
	heard time.Duration
	alive bool
	// notBefore is the earliest that it can be marked down.
	notBefore time.Duration
	// slowest is its longest recent gap between heartbeats.
	slowest, slowestAt time.Duration
	// owed is an index that the leader had at owedSince and the node has not reached, or 0.
	owed      uint64
	owedSince time.Duration

	// servingSince is when it last became able to take chains.
	servingSince time.Duration
	flaps        int
	flappedAt    time.Duration
}

// patience is the wait where silence is likely to have another cause than death.
func (m *Machine) patience() time.Duration { return 3 * m.cfg.Timeout }

// Heard records a heartbeat, given the receiver's view.
//
// A node that stays behind in the metadata would not serve the chains that it
// is given, so its heartbeats stop counting. They count again, as do those of a
// node that is down, once it has caught up.
func (m *Machine) Heard(h Heartbeat, view *raftmeta.View) {
	p := m.peers[h.Session.Node]
	if p == nil || p.record.Session != h.Session.Token {
		return
	}
	caughtUp := h.Index >= view.Index() || p.owed != 0 && h.Index >= p.owed
	if caughtUp {
		p.owed = 0
	} else if p.owed == 0 {
		p.owed, p.owedSince = view.Index(), m.now
	}
	if !caughtUp && (p.record.Down || m.now-p.owedSince > 2*m.patience()) {
		return
	}
	if gap := m.now - p.heard; p.alive && (gap >= p.slowest || m.now-p.slowestAt > slownessMemory) {
		p.slowest, p.slowestAt = gap, m.now
	}
	p.heard, p.alive = m.now, true
}

// Answered records that the leader at that address has answered our heartbeat.
func (m *Machine) Answered(address string) {
	m.predecessor.address, m.predecessor.answered = address, m.now
}

// observe brings the peers into line with the view.
func (m *Machine) observe(view *raftmeta.View) {
	maps.DeleteFunc(m.peers, func(id int32, _ *peer) bool { return view.Node(id) == nil })
	for node := range view.Nodes() {
		p := m.peers[node.Id]
		if p == nil {
			p = new(peer)
			m.peers[node.Id] = p
		}
		if p.record != node {
			m.update(p, node)
		}
		if m.now-p.flappedAt > flapMemory {
			p.flaps = 0
		}
	}
}

func (m *Machine) update(p *peer, node *metapb.Node) {
	was := p.record
	p.record, m.surveyAt = node, m.now
	restarted := was.GetSession() != node.Session
	if restarted { // It has the rest of its start-up to do.
		p.heard, p.notBefore, p.alive, p.slowest, p.owed = m.now, m.now+m.patience(), false, 0, 0
	}
	if node.Down && !was.GetDown() {
		p.alive, p.owed = false, 0
		if was != nil && !node.Stopping {
			p.flaps, p.flappedAt = min(p.flaps+1, maxFlaps), m.now
		}
	}
	if was.TakesChains() != node.TakesChains() || restarted && node.Broker {
		p.servingSince = m.now
		if !p.flapping() { // Or one bad node would hold up all the others.
			m.changedAt = m.now
		}
	}
}

func (p *peer) flapping() bool { return p.flaps > 1 }

// takeOffice gives every node time to find the new leader. The one that it
// replaced is the exception: its silence is what caused the election.
func (m *Machine) takeOffice() {
	interregnum := m.now - m.predecessor.answered
	if m.predecessor.address == "" || interregnum > 2*m.patience() {
		m.patientUntil = m.now + m.patience()
	}
	for _, p := range m.peers {
		p.heard, p.alive, p.slowest, p.owed = m.now, false, 0, 0
		if m.predecessor.address != "" && p.record.Address == m.predecessor.address {
			p.heard, p.notBefore = m.predecessor.answered, m.now+m.cfg.Timeout/3
		}
	}
	m.predecessor.address = ""
	m.surveyAt, m.changedAt = m.now, m.now
}

func (m *Machine) silence(p *peer) time.Duration {
	if p.record.Id == m.cfg.Self {
		return 0
	}
	return m.now - p.heard
}

// responsive reports whether the node has been heard from just now.
func (m *Machine) responsive(p *peer) bool {
	return p.record.Id == m.cfg.Self || p.alive && m.silence(p) <= m.cfg.Timeout/2
}

// judge returns the nodes whose state in the view is at odds with their heartbeats.
func (m *Machine) judge(view *raftmeta.View) (down []Silence, up []*metapb.Node) {
	outOfTouch := m.outOfTouch()
	for node := range view.Nodes() {
		p := m.peers[node.Id]
		timeout := min(max(m.cfg.Timeout, 2*p.slowest), m.patience())
		if outOfTouch {
			timeout = m.patience()
		}
		switch {
		case node.Down && m.responsive(p):
			up = append(up, node)
		case !node.Down && m.silence(p) >= timeout && m.now >= max(p.notBefore, m.patientUntil):
			down = append(down, Silence{node, m.silence(p)})
		}
	}
	return down, up
}

// outOfTouch reports whether most nodes have fallen silent together, which is
// more likely the leader's fault than theirs.
func (m *Machine) outOfTouch() bool {
	expected, silent := 0, 0
	for id, p := range m.peers {
		if id == m.cfg.Self || p.record.Down || p.record.Stopping {
			continue
		}
		expected++
		if m.silence(p) > m.cfg.Timeout/2 {
			silent++
		}
	}
	return silent > 1 && 2*silent > expected
}
