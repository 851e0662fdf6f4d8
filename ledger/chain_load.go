package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// loadTimeout bounds one attempt at taking a chain over.
	loadTimeout     = 2 * time.Minute
	replayReadBytes = 1 << 20
)

func (c *Chain) loadLocked(ctx context.Context) error {
	var record *metapb.Chain
	var err error
	c.unlocked(func() { record, err = c.takeOver(ctx) })
	if err != nil {
		c.failure, c.retryAt = err, time.Now().Add(reloadPause)
		return err
	}
	c.loaded, c.end, c.lastLedger = !c.closed, record.ClosedEnd, record.LastLedger()
	return nil
}

// takeOver closes whatever ledger an earlier writer left open, and restores the state.
func (c *Chain) takeOver(ctx context.Context) (*metapb.Chain, error) {
	if err := c.client.loads.Acquire(ctx, 1); err != nil {
		return nil, unavailable(err)
	}
	defer c.client.loads.Release(1)
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()

	// This repeats if a rollover of ours with an unknown outcome lands meanwhile.
	for {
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
			return record, c.replay(ctx, last)
		}
		if err := c.client.recoverLedger(ctx, c.id.Claim(c.epoch), last.Id); err != nil {
			return nil, fmt.Errorf("recover ledger %d: %w", last.Id, err)
		}
	}
}

// replay restores a closed ledger's last checkpoint and applies what follows it.
func (c *Chain) replay(ctx context.Context, l *metapb.Ledger) error {
	r := replayer{state: c.state}
	for next := l.End.Checkpoint; next <= l.End.LastEntry; {
		entries, err := c.client.readable(l, l.End.LastEntry).fromID(ctx, next, replayReadBytes)
		if err != nil {
			return err
		}
		err = r.feed(entries)
		entry.Release(entries)
		if err != nil {
			return unavailable(fmt.Errorf("replay ledger %d from entry %d: %w", l.Id, next, err))
		}
		next += int64(len(entries))
	}
	return nil
}

// replayer feeds a state the entries from the start of a complete checkpoint on.
type replayer struct {
	state      State
	checkpoint []byte
	restored   bool
}

func (r *replayer) feed(entries []entry.Entry) (err error) {
	for i := 0; i < len(entries) && err == nil; i++ {
		switch e := &entries[i]; {
		case r.restored && e.Kind == entry.Data:
			err = r.state.Replay(e)
		case r.restored && e.Kind == entry.CheckpointPart:
			// The writer died in the middle of its next checkpoint.
		case !r.restored && e.Kind == entry.CheckpointPart:
			r.checkpoint = append(r.checkpoint, e.Payload...)
		case !r.restored && e.Kind == entry.CheckpointEnd:
			err = r.state.Restore(append(r.checkpoint, e.Payload...))
			r.checkpoint, r.restored = nil, true
		default:
			err = fmt.Errorf("entry %d has the unexpected kind %d", e.ID, e.Kind)
		}
	}
	return err
}
