package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/shard"
	"github.com/quiremq/quire/internal/txn/internal/machine"
)

const (
	// turnPatience is how long a request waits for what its id has under way.
	// Kafka refuses at once, and its clients lose a back-off in every transaction.
	turnPatience = 2 * time.Second
	// producerIDPatience bounds the wait for Raft to give out producer ids.
	producerIDPatience = 5 * time.Second
	// sweepConcurrency lets the records of a sweep share syncs.
	sweepConcurrency = 256
)

// driver runs the machine of one tenure of a shard.
type driver struct {
	*shard.Tenure
	c *Coordinator
	// finishers are added to only under mu, while the tenure lasts.
	finishers sync.WaitGroup

	mu      sync.Mutex
	machine *machine.Machine
	serving bool
	// busy has a channel for each id with something under way, which is closed when that is done.
	busy map[ID]chan struct{}
}

func (c *Coordinator) newDriver(t *shard.Tenure) *driver {
	return &driver{Tenure: t, c: c, machine: machine.New().Within(c.room), busy: make(map[ID]chan struct{})}
}

func (d *driver) Apply(record []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.serving {
		return d.machine.ApplyOwn(record)
	}
	return d.machine.Apply(record)
}

func (d *driver) Snapshot(emit func(record []byte)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.machine.Snapshot(emit)
}

// Start takes up the outcomes that earlier owners may have left without markers.
func (d *driver) Start() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.serving = true
	for _, id := range d.machine.Active() {
		d.busy[id] = make(chan struct{})
		d.proceedLocked(id)
	}
}

func (d *driver) Retire() {
	d.mu.Lock()
	d.machine.Vacate()
	d.machine = nil
	d.mu.Unlock()
	d.finishers.Wait()
}

func (d *driver) servingLocked() bool { return d.serving && d.Life().Err() == nil }

// read runs look on the machine.
func (d *driver) read(look func(*machine.Machine)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.servingLocked() {
		return ErrNotCoordinator
	}
	look(d.machine)
	return nil
}

func (d *driver) env() machine.Env {
	return machine.Env{NowMs: time.Now().UnixMilli(), Settings: d.c.cfg.Settings.Values(), Incarnation: d.c.cfg.Meta.View().Incarnation}
}

func (d *driver) ask(ctx context.Context, id ID, request machine.Request) (Result, error) {
	decision, err := d.carryOut(ctx, id, request, nil)
	if errors.Is(decision.Err, machine.ErrNeedsProducerID) {
		allocating, cancel := context.WithTimeout(ctx, producerIDPatience)
		defer cancel()
		var fresh int64
		if fresh, err = d.c.cfg.Meta.NextProducerID(allocating); err != nil {
			return Result{}, ErrLoading
		}
		decision, err = d.carryOut(ctx, id, request, &fresh)
	}
	if errors.Is(decision.Err, machine.ErrTooManyIDs) || errors.Is(decision.Err, machine.ErrTooManyParticipants) {
		// The reply has no room for a reason.
		d.c.cfg.Log.Warn("refused a transactional producer", zap.String("namespace", id.Namespace), zap.Error(decision.Err))
	}
	if err == nil && decision.Record == nil {
		// A deposed owner would fence the rightful producer, or vouch for an ended transaction.
		err = d.CheckOwnership(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	return decision.Result, decision.Err
}

// carryOut waits for the id's turn, decides, and returns once the decision is stored.
func (d *driver) carryOut(ctx context.Context, id ID, request machine.Request, freshProducerID *int64) (machine.Decision, error) {
	if err := d.lockInTurn(ctx, id); err != nil {
		return machine.Decision{}, err
	}
	env := d.env()
	env.FreshProducerID = freshProducerID
	decision := d.machine.Decide(env, id, request)
	if decision.Record == nil {
		d.mu.Unlock()
		return decision, nil
	}
	stored := make(chan struct{})
	err := d.Append(decision.Record, func() {
		close(stored)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.proceedLocked(id)
	})
	if err == nil {
		d.busy[id] = make(chan struct{})
	}
	d.mu.Unlock()
	if err == nil {
		err = d.await(ctx, stored, nil)
	}
	return decision, err
}

// lockInTurn returns with the lock held and the id not busy, unless it fails.
func (d *driver) lockInTurn(ctx context.Context, id ID) error {
	for patience := (<-chan time.Time)(nil); ; {
		d.mu.Lock()
		serving, turn := d.servingLocked(), d.busy[id]
		if serving && turn == nil {
			return nil
		}
		d.mu.Unlock()
		if !serving {
			return ErrNotCoordinator
		}
		if patience == nil {
			patience = time.After(turnPatience)
		}
		if err := d.await(ctx, turn, patience); err != nil {
			return err
		}
	}
}

func (d *driver) await(ctx context.Context, done <-chan struct{}, patience <-chan time.Time) error {
	select {
	case <-done:
		return nil
	case <-patience:
		return ErrConcurrent
	case <-d.Life().Done():
		return ErrNotCoordinator
	case <-ctx.Done():
		return ctx.Err()
	}
}

// proceedLocked has a busy id's markers written if it needs any, and then ends its turn.
func (d *driver) proceedLocked(id ID) {
	if !d.servingLocked() {
		return
	}
	outcome, participants, unmarked := d.machine.Unmarked(id)
	if !unmarked {
		close(d.busy[id])
		delete(d.busy, id)
		return
	}
	d.finishers.Go(func() {
		d.c.markAll(d.Life(), id, outcome, participants)
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.servingLocked() {
			// Without this record the next owner only repeats the markers.
			_ = d.Append(d.machine.Marked(id), func() {})
			d.proceedLocked(id)
		}
	})
}

// sweep puts a TimeOut or an Expire to the ids that it is due for. What fails waits for the next sweep.
func (d *driver) sweep(request machine.Request) {
	var due []ID
	if d.read(func(m *machine.Machine) { due = m.Due(d.env(), request) }) != nil {
		return
	}
	var asking errgroup.Group
	asking.SetLimit(sweepConcurrency)
	for _, id := range due {
		asking.Go(func() error {
			// Only an abort moves the producer on.
			if result, err := d.ask(d.Life(), id, request); err == nil && result.Producer != (Producer{}) {
				d.c.cfg.Log.Info("aborted a transaction that has timed out", zap.Stringer("transactional_id", id))
			}
			return nil
		})
	}
	_ = asking.Wait()
}
