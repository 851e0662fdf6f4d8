package share

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/share/internal/window"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/internal/subscription"
	"github.com/quiremq/quire/internal/versioned"
)

// A dispatcher ends when it has been at rest for restLimit.
const restLimit = 30 * time.Second

var (
	errLoading = errors.New("the subscription is still being loaded")
	errMoved   = fmt.Errorf("%w: the partition has moved", ledger.ErrNotOwner)
	errStopped = fmt.Errorf("%w: the broker is stopping", ledger.ErrNotOwner)
	// errStale says that another dispatcher must load the subscription.
	errStale = fmt.Errorf("%w: the subscription must be read again", ledger.ErrNotOwner)
)

// dispatcher runs the window of one subscription in one partition, for as long as one claim holds.
// Its goroutine loads it, stores its changes one at a time, and ends its locks.
type dispatcher struct {
	m         *Manager
	key       dispatcherKey
	partition *partition.Partition
	token     uint64
	log       *zap.Logger
	began     time.Time

	life   context.Context
	end    context.CancelCauseFunc
	loaded chan struct{}
	// due has the goroutine look for work.
	due chan struct{}
	// turn is held from the choice of records, through their read, until they are acquired.
	turn chan struct{}
	// batches is the manager's cache's, and guarded by that.
	batches cachedBatches

	mu     sync.Mutex
	window *window.Window
	// asked counts the requests for the coordinator's word, and vouched those that have it.
	asked, vouched uint64
	answered       chan struct{} // closed and replaced when vouched rises
	// watchers are the fetches under way, by their wake-up channels.
	watchers  map[chan<- struct{}]string
	fetchedAt map[string]time.Time
	// assigned is how many members the coordinator has given the partition to.
	assigned int
	usedAt   time.Time
	burying  bool
}

func newDispatcher(m *Manager, key dispatcherKey, topic string, p *partition.Partition) *dispatcher {
	d := &dispatcher{
		m: m, key: key, partition: p, token: rand.Uint64() | 1, began: time.Now(), usedAt: time.Now(),
		log:    m.cfg.Log.With(zap.Stringer("group", key.group), zap.String("topic", topic), zap.Int32("partition", key.partition.Index)),
		loaded: make(chan struct{}), due: make(chan struct{}, 1), turn: make(chan struct{}, 1), answered: make(chan struct{}),
		watchers: make(map[chan<- struct{}]string), fetchedAt: make(map[string]time.Time),
	}
	d.life, d.end = context.WithCancelCause(m.running)
	return d
}

// env has a clock that starts at the wall's, for the locks that are stored, and never jumps.
func (d *dispatcher) env() window.Env {
	return window.Env{NowMs: d.began.UnixMilli() + time.Since(d.began).Milliseconds(), Group: d.m.Settings(d.key.group)}
}

// failure returns why the dispatcher has ended, or nil.
func (d *dispatcher) failure() error {
	if err := context.Cause(d.life); !errors.Is(err, context.Canceled) {
		return err
	}
	return errStopped
}

func (d *dispatcher) run() {
	var helpers sync.WaitGroup
	err := d.load()
	for serial := uint64(1); err == nil; serial++ {
		if err = d.awaitWork(); err == nil {
			err = d.store(serial, &helpers)
		}
	}
	if errors.Is(err, groupcoord.ErrUnclaimed) {
		err = errStale
	}
	d.end(err)
	d.m.forget(d)
	d.mu.Lock()
	d.wakeLocked()
	d.mu.Unlock()
	helpers.Wait()
	d.turn <- struct{}{} // No read adds to the cache after this.
	d.m.batches.drop(&d.batches)
	d.log.Debug("stopped dispatching", zap.Error(d.failure()))
}

func (d *dispatcher) load() error {
	var claimed *subpb.ClaimResponse
	err := d.retry(func(ctx context.Context) (err error) {
		claimed, err = d.m.cfg.Cluster.Claim(ctx, &subpb.ClaimRequest{
			Group: subscription.GroupOf(d.key.group), Partition: subpb.PartitionOf(d.key.partition), OwnerEpoch: d.partition.Epoch(), Token: d.token,
		})
		return err
	})
	if errors.Is(err, groupcoord.ErrUnclaimed) {
		return errMoved
	}
	if err != nil {
		return err
	}
	if err := versioned.Check(claimed.Progress); err != nil {
		d.log.Error("cannot read a share group's progress", zap.Error(err))
		return err
	}
	var initial int64
	if claimed.Progress.Start < 0 {
		if initial, err = d.initialOffset(); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.window = window.New(d.env(), claimed.Keyed, claimed.Progress, initial)
	d.assigned = int(claimed.Members)
	close(d.loaded)
	d.wakeLocked()
	return nil
}

func (d *dispatcher) initialOffset() (int64, error) {
	ctx, cancel := context.WithTimeout(d.life, giveUpAfter)
	defer cancel()
	group, look := d.m.Settings(d.key.group), d.partition.Latest
	if group.ResetBack > 0 {
		return d.partition.OffsetAt(ctx, max(time.Now().Add(-group.ResetBack).UnixMilli(), 0))
	}
	if group.ResetToEarliest {
		look = d.partition.Earliest
	}
	found, err := look(ctx)
	return found.Offset, err
}

// awaitWork returns once there is something to store or to vouch for.
func (d *dispatcher) awaitWork() error {
	for {
		d.mu.Lock()
		env, sleep := d.env(), restLimit
		if at := d.window.NextExpiry(); at != 0 && at <= env.NowMs {
			d.window.Expire(env)
			d.wakeLocked()
		}
		if at := d.window.NextExpiry(); at != 0 {
			sleep = min(sleep, time.Duration(at-env.NowMs)*time.Millisecond)
		}
		work := d.asked > d.vouched || d.window.Changed() || d.window.HasDeadLetters() && !d.burying
		if len(d.watchers) == 0 && d.window.AtRest() && !work && time.Since(d.usedAt) >= restLimit {
			d.end(errStale) // under the lock, so that no request has just changed the window
		}
		d.mu.Unlock()
		if work || d.life.Err() != nil {
			return d.failure()
		}
		select {
		case <-d.due:
		case <-time.After(sleep):
		case <-d.life.Done():
		}
	}
}

// change runs a step on the window. It fails if the dispatcher has ended, and with errLoading if it has no window yet.
func (d *dispatcher) change(step func(*window.Window)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.failure(); err != nil {
		return err
	}
	if d.window == nil {
		return errLoading
	}
	d.usedAt = time.Now()
	step(d.window)
	return nil
}
