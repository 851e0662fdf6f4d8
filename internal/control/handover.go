package control

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	handOverTimeout = 5 * time.Second
	// takeOverTimeout bounds the wait for new owners to recover open ledgers.
	takeOverTimeout = 2 * time.Second
	// leaderlessTimeout is long enough for leadership to be handed on, and no more.
	leaderlessTimeout = time.Second
	pollInterval      = 10 * time.Millisecond
)

// ErrNoLeader is why a context from WhileLed ends.
var ErrNoLeader = errors.New("the metadata has no leader")

// HandOver prepares the node to stop: it is marked as stopping, its chains go
// to other brokers, and Raft's leadership to another voter. The node must go on
// serving meanwhile. An error means only that the stop will look like a crash.
func (c *Controller) HandOver(ctx context.Context) error {
	view := c.cfg.Meta.View()
	if c.Err() != nil || !c.anotherNode(view, func(*metapb.Node) bool { return true }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	ctx, release := c.WhileLed(ctx)
	defer release()

	began, owned := time.Now(), c.ownedChains(view)
	err := c.shedChains(ctx, owned)
	if err == nil && c.anotherNode(c.cfg.Meta.View(), (*metapb.Node).GetMeta) {
		err = c.cfg.Meta.StepDown(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("handing over: %w", err)
	}
	c.log.Info("handed over", zap.Int("chains", len(owned)-len(c.ownedChains(c.cfg.Meta.View()))),
		zap.Duration("took", time.Since(began).Round(time.Millisecond)))
	return nil
}

func (c *Controller) shedChains(ctx context.Context, owned []metapb.ChainID) error {
	_, err := c.cfg.Meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: &metapb.SetNodeState{
		Id: c.cfg.Session.Node, Session: c.cfg.Session.Token, Stopping: new(true),
	}}})
	if err != nil {
		return err
	}
	err = c.await(ctx, func(view *raftmeta.View) bool {
		return len(c.ownedChains(view)) == 0 || !c.anotherNode(view, (*metapb.Node).GetBroker)
	})
	if err != nil {
		return err
	}

	// Recovery is quickest, and at times only possible, while this node's bookie still answers.
	ctx, cancel := context.WithTimeout(ctx, takeOverTimeout)
	defer cancel()
	_ = c.await(ctx, func(view *raftmeta.View) bool { // The new owners go on without us.
		for len(owned) > 0 && !c.awaitsRecovery(view, view.Chain(owned[0])) {
			owned = owned[1:]
		}
		return len(owned) == 0
	})
	return nil
}

// awaitsRecovery reports whether a chain, which may be nil, has an owner that has yet to close our ledger.
func (c *Controller) awaitsRecovery(view *raftmeta.View, chain *metapb.Chain) bool {
	if chain == nil || chain.Owner == c.cfg.Session.Node {
		return false
	}
	last := view.Ledger(chain.LastLedger())
	return last != nil && last.State != metapb.Ledger_CLOSED && chain.Epochs[len(chain.Epochs)-1].Epoch < chain.Epoch
}

// anotherNode reports whether a node that suits is up, and is not stopping too.
func (c *Controller) anotherNode(view *raftmeta.View, suits func(*metapb.Node) bool) bool {
	for node := range view.Nodes() {
		if node.Id != c.cfg.Session.Node && !node.Down && !node.Stopping && suits(node) {
			return true
		}
	}
	return false
}

func (c *Controller) ownedChains(view *raftmeta.View) []metapb.ChainID {
	var owned []metapb.ChainID
	for chain := range view.Chains() {
		if chain.Owner == c.cfg.Session.Node {
			owned = append(owned, chain.ID())
		}
	}
	return owned
}

func (c *Controller) await(ctx context.Context, holds func(*raftmeta.View) bool) error {
	for !holds(c.cfg.Meta.View()) {
		if !pace.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// WhileLed returns a context that ends once the metadata has been without a
// leader for a while.
func (c *Controller) WhileLed(ctx context.Context) (_ context.Context, release func()) {
	ctx, giveUp := context.WithCancelCause(ctx)
	// The caller owns it, since the controller may be closing already.
	var watching sync.WaitGroup
	watching.Go(func() { c.watchForLeader(ctx, giveUp) })
	return ctx, func() {
		giveUp(nil)
		watching.Wait()
	}
}

func (c *Controller) watchForLeader(ctx context.Context, giveUp context.CancelCauseFunc) {
	seen := time.Now()
	leaderless := func(*raftmeta.View) bool {
		if _, known := c.cfg.Meta.Leader(); known {
			seen = time.Now()
		}
		return time.Since(seen) > leaderlessTimeout
	}
	if c.await(ctx, leaderless) == nil {
		giveUp(ErrNoLeader)
	}
}
