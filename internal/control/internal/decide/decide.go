// Package decide holds the controller's decisions as a step function with no
// goroutine, clock or I/O: which nodes are down, who owns which chain, and when
// a node leaves the cluster.
//
// Invariants:
//   - Only time for which this process was running counts against a node.
//   - A plan may be dropped, or carried out in part. The next step starts from
//     the view again, and every command is conditional.
//   - Left alone, a cluster comes to rest: no step undoes an earlier one.
package decide

import (
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// Tick is how often Step should be called. Of a longer gap, no more than
	// two ticks count: heartbeats may have been waiting to be read.
	Tick = 50 * time.Millisecond
	// surveyInterval paces the passes over all chains while no node changes.
	surveyInterval = time.Second
)

// Config holds the times that the decisions go by.
type Config struct {
	Self int32
	// Timeout is the silence after which a node is down.
	Timeout time.Duration
	// Settle is how long the brokers must have stayed as they are before a rebalance.
	Settle time.Duration
	// Forget is how long a diskless broker is down before it is removed.
	Forget time.Duration
	// KeepOwners leaves a chain where it is although a replica that it prefers is back.
	KeepOwners bool
}

// Input is what a node knows at one moment.
type Input struct {
	Now     time.Time
	View    *raftmeta.View
	Leading bool
	// Voters are Raft's servers. They are needed only while leading.
	Voters []raftmeta.Voter
	// Busy says that the last plan is still being carried out.
	Busy bool
}

// Reason says why a chain moves or a node is removed.
type Reason string

// The reasons, as they are logged.
const (
	FailOver       Reason = "fail-over"
	HandOver       Reason = "hand-over"
	Drain          Reason = "drain"
	Rebalance      Reason = "rebalance"
	Preferred      Reason = "preferred"
	Decommissioned Reason = "decommissioned"
	Forgotten      Reason = "forgotten"
)

// Plan is what the leader should do, in the order of the fields.
type Plan struct {
	Down     []Silence
	Up       []*metapb.Node
	Moves    []Move
	Removals []Removal
	// StepDown is set when the leader itself is due for removal.
	StepDown bool
}

// Silence is the evidence that a node is down.
type Silence struct {
	Node *metapb.Node
	For  time.Duration
}

// Move gives a chain to another broker.
type Move struct {
	Chain  *metapb.Chain
	To     int32
	Reason Reason
}

// Removal takes a node out of the cluster.
type Removal struct {
	Node   *metapb.Node
	Reason Reason
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool {
	return len(p.Down)+len(p.Up)+len(p.Moves)+len(p.Removals) == 0 && !p.StepDown
}

// Machine is one node's memory of the others. Followers step it too, so that a
// new leader knows which nodes flap and when its predecessor fell silent.
type Machine struct {
	cfg Config
	// now is the time for which this process has been seen to run. All the
	// durations below that name a moment are on this clock.
	now      time.Duration
	lastStep time.Time
	leading  bool

	peers map[int32]*peer
	// predecessor is the last other leader to have answered a heartbeat.
	predecessor struct {
		address  string
		answered time.Duration
	}
	// patientUntil is the end of the grace that follows an absence.
	patientUntil time.Duration

	// changedAt is when a steady broker last came or went.
	changedAt time.Duration
	surveyAt  time.Duration
	// balancing is set from the first move of a rebalance until the load is even.
	balancing   bool
	rebalanceAt time.Duration
	// rest is what the last survey that found nothing to move had looked at.
	rest surveyKey
}

// New returns a machine that has heard from nobody.
func New(cfg Config) *Machine { return &Machine{cfg: cfg, peers: make(map[int32]*peer)} }

// Step advances the clock and, on a leader that is not busy, decides.
func (m *Machine) Step(in Input) Plan {
	m.advance(in.Now)
	m.observe(in.View)
	if in.Leading && !m.leading {
		m.takeOffice()
	}
	if m.leading = in.Leading; !in.Leading || in.Busy {
		return Plan{}
	}

	var plan Plan
	plan.Down, plan.Up = m.judge(in.View)
	if len(plan.Down) > 0 || m.now >= m.surveyAt {
		m.surveyAt = m.now + surveyInterval
		plan.Moves = m.survey(in.View, plan.Down)
		plan.Removals, plan.StepDown = m.removals(in)
	}
	return plan
}

// Failed says that the last plan was not carried out in full, so the next step looks again.
func (m *Machine) Failed() { m.surveyAt = m.now }

func (m *Machine) advance(now time.Time) {
	gap := now.Sub(m.lastStep)
	m.lastStep = now
	m.now += min(max(gap, 0), 2*Tick)
	if gap > m.cfg.Timeout { // As at the first step.
		m.patientUntil = m.now + m.patience()
	}
}
