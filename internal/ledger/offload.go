package ledger

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// A round is followed by a rest of offloadRestFactor times its length, and at
	// least offloadRest. An upload that ends may cut that down to the former.
	offloadRest       = 500 * time.Millisecond
	offloadRestFactor = 20
	concurrentRolls   = 128
	// longestOffloadRetry is the pause after many failures in a row.
	longestOffloadRetry = 8 * time.Second
)

// TierPolicy says when a topic's ledgers move to the object store.
type TierPolicy = tier.Policy

// OffloadConfig is what RunOffload needs.
type OffloadConfig struct {
	// Policy is asked once a round for each topic.
	Policy func(*metapb.Topic) TierPolicy
	Limits func() OffloadLimits
	// Chain returns one that this broker owns.
	Chain func(metapb.ChainID) (*Chain, error)
}

// OffloadLimits are a broker's.
type OffloadLimits struct {
	// Gather is how long a small ledger waits for others to share an object with.
	Gather time.Duration
	// Settle is the least age of a ledger that is rolled over only because its records are old, and the time for
	// which an object that has lost most of its ledgers waits to lose the rest, before they move to a new one.
	Settle time.Duration
	// BytesPerSecond caps the uploads. Zero means no cap.
	BytesPerSecond int64
}

// offloader moves the closed ledgers of a broker's chains to the object store, and releases the bookies from them.
// Each round plans from the metadata alone, so one that follows a crash or a move needs nothing from the last.
type offloader struct {
	*objectTier
	cfg     OffloadConfig
	tasks   sync.WaitGroup
	nudged  chan struct{}
	limiter *pace.Limiter
	// rate is the limiter's, which each round sets.
	rate              atomic.Int64
	rolling, evicting atomic.Bool
	// thinned has when each object was first seen to have lost a ledger, and again most of them. Only rounds touch these.
	thinned  map[uint64]thinning
	probedAt time.Time

	mu sync.Mutex
	// uploads has the tokens of those under way, and busy their ledgers.
	uploads map[uint64]bool
	busy    map[uint64]bool
	// unread has the ledgers that could not be read.
	unread map[uint64]retry
	// missing has the objects that have vanished or changed while the bookies still held ledgers of theirs.
	missing   map[uint64]bool
	failure   error
	failures  int
	notBefore time.Time
}

func newOffloader(objects *objectTier, cfg OffloadConfig) *offloader {
	o := &offloader{
		objectTier: objects, cfg: cfg, nudged: make(chan struct{}, 1),
		uploads: map[uint64]bool{}, busy: map[uint64]bool{}, unread: map[uint64]retry{}, missing: map[uint64]bool{},
	}
	o.limiter = pace.Following(o.rate.Load)
	return o
}

// RunOffload works until ctx ends. It returns at once if there is no object store.
func (c *Client) RunOffload(ctx context.Context, cfg OffloadConfig) {
	if c.objects == nil {
		return
	}
	o := newOffloader(c.objects, cfg)
	defer o.tasks.Wait()
	o.tasks.Go(func() { o.collect(ctx) })
	for {
		began := time.Now()
		o.round(ctx)
		if !pace.Sleep(ctx, offloadRestFactor*time.Since(began)) {
			return
		}
		select {
		case <-o.nudged:
		case <-time.After(offloadRest - time.Since(began)):
		case <-ctx.Done():
			return
		}
	}
}

// round waits for nothing: what it starts runs beside the next ones.
func (o *offloader) round(ctx context.Context) {
	plan := o.plan(o.meta.View(), time.Now())
	o.rate.Store(plan.rate())
	o.startUploads(ctx, plan)
	o.probe(plan)
	o.stats.Store(new(plan.stats))
	o.startAlone(&o.evicting, len(plan.evictions), func() error { return o.evict(ctx, plan.evictions) })
	o.startAlone(&o.rolling, len(plan.rolls), func() error { return o.roll(ctx, plan.rolls) })
}

// startAlone starts a task that has something to do, unless the last of its kind is still running.
func (o *offloader) startAlone(running *atomic.Bool, items int, task func() error) {
	if items == 0 || !running.CompareAndSwap(false, true) {
		return
	}
	o.tasks.Go(func() {
		defer running.Store(false)
		if err := task(); err != nil {
			o.log.Debug("offloading is put off", zap.Error(err))
		}
	})
}

// lastLedger is one to be followed by a new one, or only to be closed.
type lastLedger struct {
	*metapb.Ledger
	closeOnly bool
}

func (o *offloader) roll(ctx context.Context, ledgers []lastLedger) error {
	var rolls errgroup.Group
	rolls.SetLimit(concurrentRolls)
	for _, l := range ledgers {
		rolls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, commandTimeout)
			defer cancel()
			chain, err := o.cfg.Chain(l.Chain())
			switch {
			case err != nil:
				return err
			case l.closeOnly:
				return chain.retire(ctx, l.Id)
			}
			return chain.RollPast(ctx, l.FirstPosition()+1)
		})
	}
	return rolls.Wait()
}

// noteOutcome spaces the attempts while the store fails, and logs when that begins and ends.
func (o *offloader) noteOutcome(ctx context.Context, err error) {
	if ctx.Err() != nil || errors.Is(err, errNothingRead) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil && o.failure != nil:
		o.log.Info("offloading works again")
	case err != nil && o.failure == nil:
		o.log.Warn("offloading is put off, and the bookies keep the ledgers", zap.Stringer("store", o.store), zap.Error(err))
	}
	if o.failure = err; err == nil {
		o.failures, o.notBefore = 0, time.Time{}
	} else if now := time.Now(); now.After(o.notBefore) {
		o.failures, o.notBefore = o.failures+1, now.Add(min(offloadRest<<min(o.failures, 10), longestOffloadRetry))
	}
}

// mayTry reports false during the pause after a failure.
func (o *offloader) mayTry() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().After(o.notBefore)
}
