package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// loadPatience is for how long after the first of them requests wait for a
	// shard to load. Later ones get ErrLoading at once.
	loadPatience = 2 * time.Second
	// maxBackoff ends the doubling, from minBackoff, of the pause before a failed
	// shard is reloaded. That starts over once it has served for longer than this.
	maxBackoff = 10 * time.Second
	minBackoff = 50 * time.Millisecond
	// drainTimeout bounds the wait for the records in flight of a tenure that has ended.
	drainTimeout = 10 * time.Second
)

var errDeposed = errors.New("the shard has a new owner or epoch")

// Tenure is one hold on a shard: it loads, serves and ends, and is never reused.
type Tenure struct {
	host  *commons
	id    metapb.ChainID
	epoch int32
	log   *zap.Logger

	life    context.Context
	end     context.CancelCauseFunc
	backoff time.Duration // the pause before loading

	want     sync.Once
	wanted   chan struct{} // closed by the first request that has to wait
	waitEnds time.Time     // set with wanted
	loaded   chan struct{} // closed once stateLog and loadedAt are set
	loadedAt time.Time
	stateLog Log
	closed   chan struct{} // closed once the log is, and the state has retired
}

func newTenure(h *commons, chain *metapb.Chain, previous *Tenure, log *zap.Logger) *Tenure {
	t := &Tenure{
		host:   h,
		id:     chain.ID(),
		epoch:  chain.Epoch,
		log:    log.With(zap.Int32("shard", chain.Index)),
		wanted: make(chan struct{}),
		loaded: make(chan struct{}),
		closed: make(chan struct{}),
	}
	t.life, t.end = context.WithCancelCause(h.running)
	if previous != nil && previous.epoch == t.epoch {
		t.backoff = previous.nextBackoff()
	}
	return t
}

// Index is the number of the shard.
func (t *Tenure) Index() int32 { return t.id.Index }

// Life ends when the tenure does.
func (t *Tenure) Life() context.Context { return t.life }

// Append stores a record and calls stored once it is applied, unless the tenure
// ends first. It never blocks. ErrUnavailable and ledger.ErrTooLarge say that
// nothing is written, and ErrNotCoordinator that the tenure has ended.
func (t *Tenure) Append(record []byte, stored func()) error {
	const failed = "a shard's log has failed; reloading it"
	err := t.stateLog.Append([][]byte{record}, func(err error) {
		if err != nil {
			t.fail(failed, err)
			return
		}
		stored()
	})
	switch {
	case err == nil, errors.Is(err, ledger.ErrTooLarge):
		return err
	case errors.Is(err, ledger.ErrBusy):
		return ErrUnavailable
	}
	t.fail(failed, err)
	return ErrNotCoordinator
}

// CheckOwnership makes sure that no other owner had written to the shard when it was called.
func (t *Tenure) CheckOwnership(ctx context.Context) error {
	err := t.stateLog.CheckOwnership(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case !errors.Is(err, ledger.ErrNotOwner):
		return ErrUnavailable // It may pass, and a reload would end the work under way.
	}
	t.fail("a shard cannot confirm that it is the owner; reloading it", err)
	return ErrNotCoordinator
}

func (t *Tenure) nextBackoff() time.Duration {
	if t.isLoaded() && time.Since(t.loadedAt) > maxBackoff {
		return minBackoff
	}
	return min(max(2*t.backoff, minBackoff), maxBackoff)
}

// serves reports whether t, which may be nil, is the tenure to use for a chain.
// It is so for a chain from an older view even if it has ended.
func (t *Tenure) serves(chain *metapb.Chain) bool {
	return t != nil && (t.epoch > chain.Epoch || t.epoch == chain.Epoch && t.life.Err() == nil)
}

func (t *Tenure) isLoaded() bool {
	select {
	case <-t.loaded:
		return true
	default:
		return false
	}
}

// await waits briefly for the shard to load, and moves it ahead of those that nobody waits for.
func (t *Tenure) await(ctx context.Context) error {
	if t.isLoaded() {
		return nil
	}
	t.hurry()
	patience := time.NewTimer(time.Until(t.waitEnds))
	defer patience.Stop()
	select {
	case <-t.loaded:
		return nil
	case <-patience.C:
		return ErrLoading
	case <-t.life.Done():
		return ErrNotCoordinator
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Tenure) hurry() {
	t.want.Do(func() {
		t.waitEnds = time.Now().Add(loadPatience)
		close(t.wanted)
	})
}

// load replays the log and starts to serve. Whatever happens, retire follows.
func (t *Tenure) load(previous *Tenure, state State) {
	defer func() { context.AfterFunc(t.life, func() { t.retire(state) }) }()
	if previous != nil {
		<-previous.closed
	}
	if !pace.Sleep(t.life, t.backoff) {
		return
	}
	select {
	case t.host.loadSlots <- struct{}{}:
		defer func() { <-t.host.loadSlots }()
	case <-t.wanted:
	case <-t.life.Done():
		return
	}

	began := time.Now()
	log, err := t.host.open(t.life, t.id, state)
	if err != nil {
		t.fail("cannot load a shard; will try again", err)
		return
	}
	t.stateLog, t.loadedAt = log, time.Now()
	state.Start()
	close(t.loaded)
	t.log.Debug("shard loaded", zap.Int32("epoch", t.epoch), zap.Duration("took", time.Since(began)))
}

// fail ends the tenure, and has the host load the shard again if it is still ours.
func (t *Tenure) fail(message string, err error) {
	if t.life.Err() != nil {
		return
	}
	t.end(err)
	t.log.Warn(message, zap.Error(err))
	pace.Nudge(t.host.failed)
}

// retire closes the log of a tenure that has ended. The state is applied to until
// then, because the log may still take a snapshot while it drains.
func (t *Tenure) retire(state State) {
	defer t.host.tasks.Done()
	defer close(t.closed)
	defer state.Retire()
	if t.stateLog == nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.host.patient, drainTimeout)
	defer cancel()
	if err := t.stateLog.Close(ctx); err != nil {
		t.log.Debug("a shard's log did not close cleanly; its next owner will recover it", zap.Error(err))
	}
	t.log.Debug("shard given up", zap.NamedError("cause", context.Cause(t.life)))
}
