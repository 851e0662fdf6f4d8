package groupcoord

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/quiremq/quire/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// loadPatience is for how long after the first of them requests wait for a
	// shard to load. Later ones get ErrLoading at once.
	loadPatience = 2 * time.Second
	// A shard that fails is reloaded after a pause that doubles from minBackoff
	// to maxBackoff, and starts over once it has served for longer than that.
	minBackoff = 50 * time.Millisecond
	maxBackoff = 10 * time.Second
	// drainTimeout bounds the wait for the records in flight of a shard that has ended.
	drainTimeout = 10 * time.Second
)

var errDeposed = errors.New("the shard has a new owner or epoch")

// shard is one tenure of a group shard: it loads, serves and ends, and is never reused.
type shard struct {
	c     *Coordinator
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
	stateLog stateLog
	closed   chan struct{} // closed once the log is

	mu         sync.Mutex
	machine    *machine.Machine
	serving    bool
	lastTicket machine.Ticket
	waiters    map[machine.Ticket]chan<- machine.Reply
	timer      *time.Timer
	timerAt    time.Time // zero while the timer is not running
}

func newShard(c *Coordinator, chain *metapb.Chain, previous *shard) *shard {
	s := &shard{
		c:       c,
		id:      chain.ID(),
		epoch:   chain.Epoch,
		log:     c.log.With(zap.Int32("shard", chain.Index)),
		wanted:  make(chan struct{}),
		loaded:  make(chan struct{}),
		closed:  make(chan struct{}),
		machine: machine.New(uuid.NewString),
		waiters: make(map[machine.Ticket]chan<- machine.Reply),
	}
	s.life, s.end = context.WithCancelCause(c.running)
	if previous != nil && previous.epoch == s.epoch {
		s.backoff = previous.nextBackoff()
	}
	return s
}

func (s *shard) nextBackoff() time.Duration {
	if s.isLoaded() && time.Since(s.loadedAt) > maxBackoff {
		return minBackoff
	}
	return min(max(2*s.backoff, minBackoff), maxBackoff)
}

// serves reports whether s, which may be nil, is the shard to use for a chain.
// It is so for a chain from an older view even if it has ended.
func (s *shard) serves(chain *metapb.Chain) bool {
	return s != nil && (s.epoch > chain.Epoch || s.epoch == chain.Epoch && s.life.Err() == nil)
}

func (s *shard) isLoaded() bool {
	select {
	case <-s.loaded:
		return true
	default:
		return false
	}
}

// await waits briefly for the shard to load, and moves it ahead of those that nobody waits for.
func (s *shard) await(ctx context.Context) error {
	if s.isLoaded() {
		return nil
	}
	s.hurry()
	patience := time.NewTimer(time.Until(s.waitEnds))
	defer patience.Stop()
	select {
	case <-s.loaded:
		return nil
	case <-patience.C:
		return ErrLoading
	case <-s.life.Done():
		return ErrNotCoordinator
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *shard) hurry() {
	s.want.Do(func() {
		s.waitEnds = time.Now().Add(loadPatience)
		close(s.wanted)
	})
}

// load replays the log and starts to serve. Whatever happens, retire follows.
func (s *shard) load(previous *shard) {
	defer func() { context.AfterFunc(s.life, s.retire) }()
	if previous != nil {
		<-previous.closed
	}
	if !sleep(s.life, s.backoff) {
		return
	}
	select {
	case s.c.loadSlots <- struct{}{}:
		defer func() { <-s.c.loadSlots }()
	case <-s.wanted:
	case <-s.life.Done():
		return
	}

	began := time.Now()
	log, err := s.c.openLog(s.life, s.id, s)
	if err != nil {
		s.fail("cannot load a group shard; will try again", err)
		return
	}
	s.mu.Lock()
	s.stateLog, s.serving, s.loadedAt = log, true, time.Now()
	s.stepLocked(0, machine.Start{})
	s.stepLocked(0, machine.DropTopics{})
	s.mu.Unlock()
	close(s.loaded)
	s.log.Debug("group shard loaded", zap.Int32("epoch", s.epoch), zap.Duration("took", time.Since(began)))
}

// fail ends the shard, and has the watcher load it again if it is still ours.
func (s *shard) fail(message string, err error) {
	if s.life.Err() != nil {
		return
	}
	s.end(err)
	s.log.Warn(message, zap.Error(err))
	select {
	case s.c.shardEnded <- struct{}{}:
	default:
	}
}

// retire closes the log of a shard that has ended, and frees its state.
func (s *shard) retire() {
	defer s.c.tasks.Done()
	defer close(s.closed)
	if s.stateLog != nil {
		ctx, cancel := context.WithTimeout(s.c.patient, drainTimeout)
		defer cancel()
		if err := s.stateLog.Close(ctx); err != nil {
			s.log.Debug("a group shard's log did not close cleanly; its next owner will recover it", zap.Error(err))
		}
		s.log.Debug("group shard given up", zap.NamedError("cause", context.Cause(s.life)))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	s.machine = nil
}

// Apply implements ledger.StateMachine. It goes on after the shard has ended,
// because the log may still take a snapshot while it drains.
func (s *shard) Apply(record []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Apply(record)
}

// Snapshot implements ledger.StateMachine.
func (s *shard) Snapshot(emit func(record []byte)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine.Snapshot(emit)
}
