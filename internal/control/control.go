// Package control keeps every chain owned by a live broker.
//
// Every node sends heartbeats to the Raft leader, which keeps them in memory
// and commits only changes: a node is down or up, chains move, a node is
// removed. The decisions are in internal/decide; this package drives them.
//
// Invariants:
//   - Nothing here is needed for safety. A wrong guess costs a move, because
//     the new owner fences the old.
//   - A node that stops leading stops proposing what it decided as leader.
//   - A node that is alone runs no timer.
//
// Start at heartbeat.go, and follow a silence through decide's liveness.go and
// ownership.go to driver.go, which commits the move. That ends this package's part:
// the new owner sees the move in its metadata and takes the chain over, as package
// ledger describes. handover.go and cut_off.go are how a node asks to be relieved.
package control

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/control/internal/controlpb/controlpbconnect"
	"github.com/quiremq/quire/internal/control/internal/decide"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
)

const (
	defaultTimeout = time.Second
	defaultSettle  = 5 * time.Second
	forgetAfter    = 10 * time.Minute
)

// The reasons for which a running node can find that it is no longer a member.
var (
	// ErrRemoved says that the node was decommissioned.
	ErrRemoved = errors.New("this node has been decommissioned")
	// errForgotten says that the node, a diskless broker, was removed while it was down.
	errForgotten = errors.New("the cluster removed this broker while it was out of touch: start it again")
	// errReplaced says that another process has registered under the node's id.
	errReplaced = errors.New("another process has taken this node's id: stop one of them, or give it another --node-id")
)

// Config is what a Controller needs.
type Config struct {
	Meta    *raftmeta.Store
	Session raftmeta.Session
	Port    *rpc.Port
	Dialer  *rpc.Dialer
	// Timeout is the silence after which a node is down. 0 means a second.
	Timeout time.Duration
	// Settle is how long the brokers must have stayed as they are before a rebalance. 0 means 5 s.
	Settle time.Duration
	// KeepOwners leaves a chain where it is although a replica that it prefers is back.
	KeepOwners bool
	// Reaches reports, without blocking, whether this node's broker can reach a bookie. It is nil without a broker.
	Reaches func(bookie uint64) bool
	// Log may be nil.
	Log *zap.Logger
}

// Controller is one node's part in failure detection and ownership.
type Controller struct {
	cfg   Config
	log   *zap.Logger
	stop  context.CancelFunc
	tasks sync.WaitGroup

	// member ends, with the cause, when the node is no longer one.
	member context.Context
	expel  context.CancelCauseFunc

	mu      sync.Mutex
	machine *decide.Machine
	// self is the last record of this node that a view had.
	self *metapb.Node
	// leader is where heartbeats go while Raft knows of no leader.
	leader string
}

// Start starts the heartbeats of a registered node and, whenever it leads Raft, the decisions.
func Start(cfg Config) *Controller {
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	c := &Controller{cfg: cfg, log: cmp.Or(cfg.Log, zap.NewNop()), machine: decide.New(decide.Config{
		Self: cfg.Session.Node, Timeout: cfg.Timeout, Settle: cmp.Or(cfg.Settle, defaultSettle), Forget: forgetAfter, KeepOwners: cfg.KeepOwners,
	})}
	c.self = cfg.Meta.View().Node(cfg.Session.Node)
	c.member, c.expel = context.WithCancelCause(context.Background())
	cfg.Port.Handle(controlpbconnect.NewControlServiceHandler(receiver{c}, rpc.Limits()))

	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.tasks.Go(func() { c.every(ctx, heartbeatInterval, func() { c.beat(ctx) }) })
	if cfg.Reaches != nil {
		w := &cutOffWatch{Controller: c, lastConnected: time.Now()}
		c.tasks.Go(func() { c.every(ctx, cutOffCheckInterval, func() { w.check(ctx) }) })
	}
	d := &driver{Controller: c}
	c.tasks.Go(func() { c.every(ctx, decide.Tick, func() { d.step(ctx) }) })
	return c
}

// Done returns a channel that is closed when the node finds that it is no
// longer a member of the cluster. It should then stop.
func (c *Controller) Done() <-chan struct{} { return c.member.Done() }

// Err returns nil until Done is closed, and then why: ErrRemoved, or a fault to show the operator.
func (c *Controller) Err() error { return context.Cause(c.member) }

// Close ends the heartbeats and the decisions.
func (c *Controller) Close() {
	c.stop()
	c.tasks.Wait()
}

// every calls f at an interval until ctx ends, except while the node is alone.
func (c *Controller) every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		changed, tick := c.cfg.Meta.Changed(), ticker.C
		if c.alone(c.cfg.Meta.View()) {
			tick = nil
		} else {
			changed = nil
			f()
		}
		select {
		case <-tick:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// alone reports whether this is the only node, and there is nothing to decide about it.
func (c *Controller) alone(view *raftmeta.View) bool {
	for node := range view.Nodes() {
		if node.Session != c.cfg.Session.Token || node.Down {
			return false
		}
	}
	return true
}
