package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// loadTimeout bounds one attempt at taking a chain over.
	loadTimeout     = 2 * time.Minute
	replayReadBytes = 1 << 20
)

func (c *Chain) loadLocked(ctx context.Context) error {
	var record *metapb.Chain
	var err error
	if !c.closed {
		c.client.held.add(c)
	}
	among := c.client.repairs.scanned.Load()
	c.unlocked(func() { record, err = c.takeOver(ctx) })
	if ctx.Err() == nil && !errors.Is(err, ErrNotOwner) {
		c.client.held.noteLoad(c.id, loadFailure{epoch: c.epoch, err: err, among: among})
	}
	if err != nil {
		c.failure, c.retryAt = err, time.Now().Add(reloadPause)
		return err
	}
	c.loaded, c.end, c.lastLedger = !c.closed, record.ClosedEnd, record.LastLedger()
	return nil
}

// takeOver closes whatever ledger an earlier writer left open, and restores the state.
func (c *Chain) takeOver(ctx context.Context) (*metapb.Chain, error) {
	if err := ctx.Err(); err != nil {
		return nil, unavailable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()

	// This repeats if a rollover of ours with an unknown outcome lands meanwhile.
	for silent := []entry.BookieID(nil); ; {
		view := c.client.meta.View()
		record, err := c.recordIn(view)
		if err != nil {
			return nil, err
		}
		last := view.Ledger(record.LastLedger())
		switch {
		case last == nil:
			return record, c.state.Restore(nil)
		case last.State == metapb.Ledger_CLOSED:
			return record, c.replay(ctx, view, record, silent)
		}
		if silent, err = c.client.recoverLedger(ctx, c.id.Claim(c.epoch), last.Id); err != nil {
			return nil, fmt.Errorf("recover ledger %d: %w", last.Id, err)
		}
	}
}

// replay restores the last checkpoint of a chain whose ledgers are closed, and applies what follows it.
func (c *Chain) replay(ctx context.Context, view *raftmeta.View, record *metapb.Chain, silent []entry.BookieID) error {
	l := view.Ledger(record.LastLedger())
	r := c.client.readable(l, l.End.LastEntry)
	r.silent = silent
	if c.forStateLog && breaksReplay(l.Lost, l.End) {
		return c.replayAcrossGaps(ctx, view, record)
	}
	return replayLedger(ctx, r, c.state)
}

// replayLedger brings a state to the end of a closed ledger.
func replayLedger(ctx context.Context, r reader, state State) error {
	if breaksReplay(r.ledger.Lost, r.ledger.End) {
		return replayAfterGaps(ctx, r, state)
	}
	replay := replayer{state: state}
	return r.each(ctx, r.ledger.End.Checkpoint, replay.feed)
}

// StateAfter brings a state of the caller's to the end of one of the snapshot's
// closed ledgers. Like a takeover, it reads a bounded amount.
func (s *Snapshot) StateAfter(ctx context.Context, x Extent, state State) error {
	if x.ledger.End == nil {
		return fmt.Errorf("%w: ledger %d is not closed", ErrUnavailable, x.ledger.Id)
	}
	return replayLedger(ctx, s.reader(x), state)
}

// replayer feeds a state the entries from the start of a complete checkpoint on.
type replayer struct {
	state      State
	checkpoint []byte
	restored   bool
	// lenient passes over what is left of later checkpoints.
	lenient bool
}

func (r *replayer) feed(e *entry.Entry) (err error) {
	switch {
	case r.restored && e.Kind == entry.Data:
		err = r.state.Replay(e)
	case r.restored && (e.Kind == entry.CheckpointPart || r.lenient):
		// The writer died in the middle of its next checkpoint, or part of that is lost.
	case !r.restored && e.Kind == entry.CheckpointPart:
		r.checkpoint = append(r.checkpoint, e.Payload...)
	case !r.restored && e.Kind == entry.CheckpointEnd:
		err = r.state.Restore(append(r.checkpoint, e.Payload...))
		r.checkpoint, r.restored = nil, true
	default:
		err = fmt.Errorf("entry %d has the unexpected kind %d", e.ID, e.Kind)
	}
	return err
}
