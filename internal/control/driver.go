package control

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/control/internal/decide"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	planTimeout = 5 * time.Second
	// failurePause keeps a plan that fails at once from filling the log.
	failurePause = 250 * time.Millisecond
)

// driver steps the machine, and carries out one plan at a time beside the
// steps, so that a slow commit does not stop the clock.
type driver struct {
	*Controller
	busy atomic.Bool
	// abandon ends the plan under way.
	abandon context.CancelFunc
}

func (d *driver) step(ctx context.Context) {
	// Busy is read first, so that the view has all that the last plan did.
	in := decide.Input{Busy: d.busy.Load(), Leading: d.cfg.Meta.IsLeader()}
	in.View = d.cfg.Meta.View()
	if in.Leading {
		in.Voters = d.cfg.Meta.Voters()
	} else if in.Busy {
		d.abandon() // Or it would be forwarded to a leader that knows better.
	}
	d.mu.Lock()
	in.Now = time.Now()
	plan := d.machine.Step(in)
	d.mu.Unlock()
	if plan.Empty() {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	d.abandon = cancel
	d.busy.Store(true)
	d.tasks.Go(func() {
		defer d.busy.Store(false)
		defer cancel()
		if err := d.carryOut(ctx, plan); err != nil {
			d.log.Debug("a decision was not carried out", zap.Error(err))
			d.mu.Lock()
			d.machine.Failed()
			d.mu.Unlock()
			pace.Sleep(ctx, failurePause)
		}
	})
}

// carryOut logs each decision once it is committed. Tools count these messages: keep them as they are.
func (d *driver) carryOut(ctx context.Context, plan decide.Plan) error {
	for _, silent := range plan.Down {
		if err := d.setDown(ctx, silent.Node, true); err != nil {
			return err
		}
		d.log.Info("node down", zap.Int32("node", silent.Node.Id),
			zap.Duration("silent", silent.For.Round(time.Millisecond)), zap.Bool("planned", silent.Node.Stopping))
	}
	for _, node := range plan.Up {
		if err := d.setDown(ctx, node, false); err != nil {
			return err
		}
		d.log.Info("node up", zap.Int32("node", node.Id))
	}
	if err := d.move(ctx, plan.Moves); err != nil {
		return err
	}
	for _, removal := range plan.Removals {
		if err := d.remove(ctx, removal); err != nil {
			return err
		}
	}
	if plan.StepDown {
		return d.cfg.Meta.StepDown(ctx)
	}
	return nil
}

func (d *driver) setDown(ctx context.Context, node *metapb.Node, down bool) error {
	_, err := d.cfg.Meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: &metapb.SetNodeState{
		Id: node.Id, Session: node.Session, Down: &down, AtMs: time.Now().UnixMilli(),
	}}})
	return err
}

func (d *driver) move(ctx context.Context, moves []decide.Move) error {
	claimed := make([]*metapb.MoveChains_Move, len(moves))
	for i, move := range moves {
		claimed[i] = &metapb.MoveChains_Move{Claim: move.Chain.ID().Claim(move.Chain.Epoch), To: move.To}
	}
	err := d.cfg.Meta.MoveChains(ctx, claimed)
	d.logMoves(d.cfg.Meta.View(), moves)
	return err
}

// logMoves writes a line for each broker that lost chains, leaving out the moves that were skipped.
func (d *driver) logMoves(view *raftmeta.View, moves []decide.Move) {
	type source struct {
		from   int32
		reason decide.Reason
	}
	counts := make(map[source]int)
	for _, move := range moves {
		if chain := view.Chain(move.Chain.ID()); chain != nil && chain.Owner == move.To {
			counts[source{move.Chain.Owner, move.Reason}]++
		}
	}
	for s, count := range counts {
		d.log.Info("chains moved", zap.String("reason", string(s.reason)), zap.Int32("from", s.from), zap.Int("chains", count))
	}
}

func (d *driver) remove(ctx context.Context, removal decide.Removal) error {
	node := removal.Node
	_, err := d.cfg.Meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_RemoveNode{
		RemoveNode: &metapb.RemoveNode{Id: node.Id, Session: node.Session},
	}})
	if err != nil {
		return err
	}
	d.log.Info("node removed", zap.Int32("node", node.Id), zap.String("reason", string(removal.Reason)))
	// Should this fail, the store does it later. Waiting keeps the next removal from counting this vote.
	return d.cfg.Meta.RemoveServer(ctx, node.RaftId)
}
