package ledger

import (
	"context"
	"errors"
	"sync"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

// ownerChecks lets one check serve all who were waiting when it started.
type ownerChecks struct {
	running         bool
	started, passed uint64
}

// CheckOwnership returns nil only if no other owner had written to the chain when it
// was called. There are no leases, so call it before giving an answer that a
// client acts on and that a deposed owner would get wrong.
func (c *Chain) CheckOwnership(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	checks := &c.ownerChecks
	for before := checks.started; checks.passed <= before; {
		err := c.awaitLoadedLocked(ctx)
		switch {
		case err != nil:
		case checks.running:
			err = c.waitLocked(ctx)
		default:
			checks.running = true
			checks.started++
			if err = c.checkOwnerLocked(ctx); err == nil {
				checks.passed = checks.started
			}
			checks.running = false
			c.broadcastLocked()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Chain) checkOwnerLocked(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()

	// Bookies can vouch only for a ledger that a new owner would have to fence on them.
	if l := c.open; l != nil && !l.closing {
		if _, settled := l.writer.Members(); settled {
			record := l.record
			c.unlocked(func() { err = c.client.checkUnfenced(ctx, record) })
			switch {
			case err == nil:
				return nil
			case c.open == l && !l.closing:
				if errors.Is(err, entry.ErrFenced) {
					c.failLocked(unavailable(err))
					c.stageQueuedLocked()
				}
				return unavailable(err)
			}
			// The ledger was rolled over meanwhile, and perhaps deleted.
		}
	}
	c.unlocked(func() {
		view, syncErr := c.client.meta.Sync(ctx)
		if syncErr != nil {
			err = unavailable(syncErr)
			return
		}
		_, err = c.recordIn(view)
	})
	return err
}

// checkUnfenced returns nil once enough of a ledger's members say that they are not fenced.
func (c *Client) checkUnfenced(ctx context.Context, l *metapb.Ledger) error {
	type answer struct {
		slot replication.Slots
		err  error
	}
	members := l.LastFragment().Ensemble
	answers := make(chan answer, len(members))

	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, id := range members {
		calls.Go(func() {
			bookie, target, err := c.reach(id, l)
			if err == nil {
				err = bookie.CheckUnfenced(ctx, target, l.Id)
			}
			answers <- answer{replication.Slot(i), err}
		})
	}

	var unfenced replication.Slots
	var failures error
	for range members {
		if a := <-answers; a.err != nil {
			failures = errors.Join(failures, a.err)
		} else if unfenced |= a.slot; replication.QuorumsOf(l).RulesOutRecovery(unfenced) {
			return nil
		}
	}
	return failures
}
