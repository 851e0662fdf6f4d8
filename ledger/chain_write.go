package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/ledger/internal/replication"
	"github.com/quiremq/quire/raftmeta"
)

const (
	// What is pending is what a recovery may have to read and write back.
	maxPendingEntries = 8192
	maxPendingBytes   = 32 << 20
	// The bytes of queued writes are bounded by their submitters' budgets.
	maxQueuedWrites = 1 << 16
)

// errRollUnanswered marks a rollover that may or may not be committed. Either
// way the chain holds the same entries, so it stays loaded and is still read.
// The next write tries again, and meets a conflict if this one got through.
var errRollUnanswered = errors.New("the rollover got no answer")

// Record is the content of one Data entry.
type Record = replication.Record

// Write is a request to append one record. Stage and Done are called with the
// chain's lock held, in order of submission, and must neither block nor call
// the chain.
type Write interface {
	// Size returns the size of the payload.
	Size() int
	// Stage checks the write against the chain's state, applies it there, and
	// returns its record, which will start at position. If it returns false
	// nothing is appended, but Done still waits for the writes before, on which
	// that decision rests.
	Stage(position int64) (Record, bool)
	// Done is called exactly once. Unless err is nil or ErrOutcomeUnknown,
	// Stage has not been called.
	Done(err error)
}

type queuedWrite struct {
	Write
	// reserved lets the write through on a full disk.
	reserved bool
	// minLedgerStart forces a rollover unless the open ledger starts there or later.
	minLedgerStart int64
}

type stagedWrite struct {
	Write
	lastEntry int64 // the write is done when this entry is confirmed
}

// Submit appends a write after all submitted before it. It never blocks.
func (c *Chain) Submit(w Write) { c.submit(queuedWrite{Write: w, reserved: c.forStateLog}) }

func (c *Chain) submit(w queuedWrite) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case w.Size() > entry.MaxPayloadBytes:
		// Left to the bookies, the refusal would cost a reload at every retry.
		w.Done(ErrTooLarge)
	case c.queued.Len() >= maxQueuedWrites:
		w.Done(ErrBusy)
	default:
		c.queued.Push(w)
		c.stageQueuedLocked()
	}
}

// stageQueuedLocked moves writes from the queue to the open ledger for as long
// as it can, and starts whatever the next one has to wait for.
func (c *Chain) stageQueuedLocked() {
	for c.queued.Len() > 0 {
		switch {
		case c.closed:
			c.refuseQueuedLocked(ErrNotOwner)
		case c.working:
			return
		case !c.loaded:
			if err := c.startLoadLocked(); err != nil {
				c.refuseQueuedLocked(err)
			}
		case c.needsNewLedgerLocked(c.queued.At(0)):
			if err := c.startRollLocked(c.queued.At(0).reserved); err != nil {
				c.queued.Pop().Done(err)
			}
		case c.open.backlogged():
			return
		default:
			c.stageLocked(c.queued.Pop())
		}
	}
}

func (c *Chain) refuseQueuedLocked(err error) {
	for c.queued.Len() > 0 {
		c.queued.Pop().Done(err)
	}
}

func (c *Chain) needsNewLedgerLocked(w *queuedWrite) bool {
	l := c.open
	if l == nil || l.closing || l.record.FirstPosition() < w.minLedgerStart {
		return true
	}
	// Asking first spares a full disk the failed add and the reload that follows it.
	if members, _ := l.writer.Members(); c.client.checkWritable(l.writer.Quorums, members, w.reserved) != nil {
		return true
	}
	policy, held := c.state.Policy(), l.writer.Last().Bytes
	return held > 0 && (held+int64(w.Size()) > policy.RollBytes || time.Since(l.openedAt) > policy.RollAfter)
}

func (c *Chain) stageLocked(w queuedWrite) {
	l := c.open
	l.checkpointIfDue()
	if record, ok := w.Stage(l.writer.Last().End); ok {
		l.append(record)
	}
	c.staged.Push(stagedWrite{Write: w.Write, lastEntry: l.writer.Last().ID})
	c.settleLocked()
}

// settleLocked acts on a step of the open ledger's writer.
func (c *Chain) settleLocked() {
	writer := c.open.writer
	for c.staged.Len() > 0 && c.staged.At(0).lastEntry <= writer.LastConfirmed().ID {
		c.staged.Pop().Done(nil)
	}
	if err := writer.Err(); err != nil {
		c.failLocked(unavailable(err))
	} else if writer.Drained() {
		c.broadcastLocked()
	}
}

func (c *Chain) startRollLocked(reserved bool) error {
	next, err := c.client.place(c.state.Policy(), reserved)
	if err != nil {
		return err
	}
	return c.startLocked(func(ctx context.Context) error { return c.rollLocked(ctx, next) })
}

// rollLocked drains and closes the open ledger, if there is one, and creates
// next, if that is set. No position is given out until both are committed.
func (c *Chain) rollLocked(ctx context.Context, next *metapb.NewLedger) error {
	for c.open != nil && !c.open.writer.Drained() {
		if err := c.waitLocked(ctx); err != nil {
			return err
		}
	}
	if !c.loaded {
		return nil // The writer failed; what is queued now waits for the reload.
	}
	roll := &metapb.RollLedger{Claim: c.id.Claim(c.epoch), LastLedger: c.lastLedger, Create: next}
	if c.open != nil {
		roll.Close = replication.EndAt(c.open.writer.LastConfirmed(), time.Now().UnixMilli())
		// Late replies from slow members must not start a change of ensemble now.
		c.open.closing = true
	}

	c.mu.Unlock()
	result, err := c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: roll}})
	c.mu.Lock()
	if err != nil && !raftmeta.IsRefusal(err) {
		return fmt.Errorf("%w: %w", errRollUnanswered, err)
	}
	if err != nil || !c.loaded {
		return err
	}
	c.open = nil
	if next != nil {
		// The state describes the log up to c.end, so a ledger that starts elsewhere cannot be written.
		if l := result.Ledger; l == nil || l.State != metapb.Ledger_OPEN || l.FirstPosition() != c.end {
			return ErrNotOwner
		}
		c.open, c.lastLedger = newOpenLedger(c, result.Ledger), result.Ledger.Id
	}
	return nil
}
