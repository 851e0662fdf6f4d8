package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// loadTimeout bounds one attempt at taking a chain over.
	loadTimeout = 2 * time.Minute
	// reloadPause is how long a chain that failed to load repeats the error
	// instead of trying again.
	reloadPause = 250 * time.Millisecond
)

// Load returns once the chain has been taken over and its state is restored.
func (c *Chain) Load(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaitLoadedLocked(ctx)
}

func (c *Chain) awaitLoadedLocked(ctx context.Context) error {
	for {
		switch {
		case c.closed:
			return ErrNotOwner
		case c.loaded:
			return nil
		case !c.working:
			if err := c.startLoadLocked(); err != nil {
				return err
			}
		}
		if err := c.waitLocked(ctx); err != nil {
			return err
		}
	}
}

func (c *Chain) startLoadLocked() error {
	if time.Now().Before(c.retryAt) {
		return c.failure
	}
	return c.startLocked(c.client.loads.spawn, c.loadLocked)
}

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
