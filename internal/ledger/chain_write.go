package ledger

import (
	"context"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
)

const (
	// What is pending is what a recovery may have to read and write back.
	maxPendingEntries = 8192
	maxPendingBytes   = 32 << 20
	// The bytes of queued writes are bounded by their submitters' budgets.
	maxQueuedWrites = 1 << 16
)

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
		case c.rollOrRefuseLocked():
		case c.open.backlogged():
			return
		default:
			c.stageLocked(c.queued.Pop())
		}
	}
}

// rollOrRefuseLocked reports false if the next write is for the open ledger.
func (c *Chain) rollOrRefuseLocked() bool {
	w := c.queued.At(0)
	need := c.rollNeedLocked(w)
	if need == rollNone {
		return false
	}
	err := c.startRollLocked(need, w.reserved)
	if err != nil && need != rollWanted {
		c.queued.Pop().Done(err)
	}
	return err == nil || need != rollWanted
}

func (c *Chain) refuseQueuedLocked(err error) {
	for c.queued.Len() > 0 {
		c.queued.Pop().Done(err)
	}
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
	} else if c.abandoned && c.staged.Len() == 0 {
		c.unloadLocked(ErrNotOwner)
	} else if writer.Drained() {
		c.broadcastLocked()
	}
}

// singleWrite is a write that its submitter waits for. Without a record it
// appends nothing, and only waits for what is before it.
type singleWrite struct {
	record Record
	done   chan error
}

func (w *singleWrite) Size() int { return len(w.record.Payload) }

func (w *singleWrite) Stage(int64) (Record, bool) { return w.record, w.record.Positions > 0 }

func (w *singleWrite) Done(err error) { w.done <- err }

func (w *singleWrite) wait(ctx context.Context) error {
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return ErrOutcomeUnknown
	}
}
