package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/fifo"
	"github.com/quiremq/quire/internal/ledger/internal/tailcache"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// State is what a chain's owner derives from its entries. The chain calls
// Restore and Replay while it is loading, when no write is staged, and
// Checkpoint with its lock held. None of the methods may call the chain.
type State interface {
	// Restore replaces the state with a checkpoint, which is empty for a new chain.
	Restore(checkpoint []byte) error
	// Replay applies a Data entry that follows the checkpoint. The entry is valid during the call.
	Replay(e *entry.Entry) error
	// Checkpoint encodes the state as of every write staged so far, for the
	// ledger that starts at the position given.
	Checkpoint(ledgerFirst int64) []byte
	// Policy may be called at any time.
	Policy() Policy
}

// GapFiller is a State whose readers must be told of positions that were given
// up or compacted away, or they would wait at a gap that nothing follows yet.
type GapFiller interface {
	// FillGap returns the payload that stands for the positions up to, but without, end.
	FillGap(end int64) []byte
}

// Chain is one owner epoch's hold on a chain of ledgers. It loads itself when
// first used, and again after a failure.
type Chain struct {
	client *Client
	id     metapb.ChainID
	epoch  int32
	state  State
	// forStateLog lets every write use the disks' reserve, and closes the chain
	// at its first failure, since such a state is restored only once.
	forStateLog bool
	// appendNothing, for a state log, brings about a write without a record.
	appendNothing func()
	tail          tailcache.Tail

	mu     sync.Mutex
	loaded bool
	closed bool
	// abandoned has a closed chain unloaded as soon as its staged writes are done.
	abandoned bool
	// working is set while a task loads or rolls the chain. Writes wait for it.
	working bool
	// failure is why the last load failed; until retryAt it is the answer to everything.
	failure error
	retryAt time.Time
	// changed, if anyone waits, is closed at the next change of the above or of open.
	changed chan struct{}

	// lastLedger makes a rollover conditional on the chain being as the state knows it.
	lastLedger uint64
	open       *openLedger // nil until the first write after loading
	queued     fifo.Queue[queuedWrite]
	staged     fifo.Queue[stagedWrite]

	end       int64 // the position after the last confirmed entry
	confirmed int64 // payload bytes confirmed in this object's life
	watchers  []watch
	sleepers  []Sleeper
	lastRead  time.Time

	ownerChecks ownerChecks
}

// NewChain returns the chain as held in the given owner epoch. It does no I/O.
func (c *Client) NewChain(id metapb.ChainID, epoch int32, state State) *Chain {
	return &Chain{client: c, id: id, epoch: epoch, state: state}
}

// WithState calls f with the chain's lock held, if its state is loaded.
func (c *Chain) WithState(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loaded {
		f()
	}
}

// Close refuses the writes that still wait, lets those under way finish, and
// closes the open ledger, so that the next owner has nothing to recover. If ctx
// ends first it fails them instead.
func (c *Chain) Close(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.unloadLocked(ErrNotOwner)
	c.closeLocked()
	for c.working || c.staged.Len() > 0 {
		if err := c.waitLocked(ctx); err != nil {
			return err
		}
	}
	if _, err := c.recordIn(c.client.meta.View()); err != nil || c.open == nil {
		return nil //nolint:nilerr // Any open ledger is deleted, or is the next owner's to close.
	}
	c.working = true
	defer func() { c.working = false }()
	if err := c.rollLocked(ctx, nil); !errors.Is(err, ErrNotOwner) {
		return err
	}
	return nil // As above, although the view had yet to show it.
}

// Abandon closes a chain that is no longer ours, and does no I/O. Writes that
// wait are refused. Those that have been sent may yet reach their quorum before
// the next owner's fence, which spares their producers an unknown outcome.
func (c *Chain) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked()
	if c.abandoned = true; c.staged.Len() == 0 {
		c.unloadLocked(ErrNotOwner)
	}
}

func (c *Chain) closeLocked() {
	c.closed = true
	c.client.held.remove(c)
	c.refuseQueuedLocked(ErrNotOwner)
	c.wakeReadersLocked()
	c.broadcastLocked()
}

// recordIn returns the chain's metadata, if in that view the chain is ours.
func (c *Chain) recordIn(view *raftmeta.View) (*metapb.Chain, error) {
	record := view.Chain(c.id)
	if record == nil || record.Epoch != c.epoch || !view.Owns(c.client.session, record) {
		return nil, ErrNotOwner
	}
	return record, nil
}

// startLocked runs a task that holds off writes. The task is called with the
// lock held, and releases it around whatever blocks.
func (c *Chain) startLocked(spawn func(func(context.Context)) bool, task func(context.Context) error) error {
	c.working = spawn(func(ctx context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := task(ctx); err != nil {
			if !errors.Is(err, errRollUnanswered) {
				c.failLocked(err)
			}
			c.refuseQueuedLocked(err)
		}
		c.working = false
		c.stageQueuedLocked()
		c.broadcastLocked()
	})
	if !c.working {
		return ErrNotOwner
	}
	return nil
}

// failLocked drops all that the chain knows, because some of it may not be stored.
func (c *Chain) failLocked(cause error) {
	if !errors.Is(cause, ErrNotOwner) && !c.closed {
		c.client.log.Warn("chain is out of service until it has been reloaded",
			zap.Stringer("chain", c.id), zap.Error(cause))
	}
	c.unloadLocked(cause)
	if c.forStateLog {
		c.closed = true
		c.client.held.remove(c)
	}
	c.client.repairs.poke()
}

func (c *Chain) unloadLocked(cause error) {
	if c.open != nil {
		c.open.writer.Abort(cause)
	}
	c.loaded, c.open = false, nil
	for c.staged.Len() > 0 {
		// The cause is only quoted: it may be an error that means "not written".
		c.staged.Pop().Done(fmt.Errorf("%w: %s", ErrOutcomeUnknown, cause.Error()))
	}
	c.wakeReadersLocked()
	c.broadcastLocked()
}

// waitLocked releases the lock until the chain changes or ctx ends.
func (c *Chain) waitLocked(ctx context.Context) (err error) {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	changed := c.changed
	c.unlocked(func() {
		select {
		case <-changed:
		case <-ctx.Done():
			err = unavailable(ctx.Err())
		}
	})
	return err
}

func (c *Chain) broadcastLocked() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// unlocked runs f without the lock. Anything may have changed when it returns.
func (c *Chain) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}
