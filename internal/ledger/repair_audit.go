package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/pace"
)

const (
	auditsPerSecond = 100
	// firstAuditDelay keeps the audit out of the way of a start, and restartAuditDelay out of that of a bookie's.
	firstAuditDelay   = time.Minute
	restartAuditDelay = 2 * time.Second
	// settleTime is how long an open ledger's slowest member gets before it counts as lacking entries.
	settleTime = time.Second
)

// runAuditor compares the holdings of every ledger, which is how damage that a scrubber has found comes to light.
func (r *repairer) runAuditor(ctx context.Context, interval time.Duration) {
	rate := pace.New(auditsPerSecond)
	next := time.NewTimer(min(interval, firstAuditDelay))
	defer next.Stop()
	for {
		select {
		case <-next.C:
		case <-r.restarted:
			pace.Sleep(ctx, restartAuditDelay)
		case <-ctx.Done():
			return
		}
		var ledgers []uint64
		for l := range r.ownedLedgers(r.meta.View(), new(int)) {
			ledgers = append(ledgers, l.Id)
		}
		for _, id := range ledgers {
			if rate.Wait(ctx, 1) != nil {
				return
			}
			r.attend(ctx, id, false)
		}
		next.Reset(interval)
	}
}

// auditOpen finds the members of an open ledger that lack confirmed entries, or no longer trust their own.
func (c *Client) auditOpen(ctx context.Context, chain *Chain, id uint64) error {
	state, ok := chain.writing(id)
	if !ok {
		return fmt.Errorf("%w: ledger %d is neither closed nor being written", ErrUnavailable, id)
	}
	lacking := func() []entry.BookieID {
		held, _ := c.survey(ctx, state.record)
		members := slices.Collect(maps.Keys(held.Lacking(state.record, repair.LayoutOf(state.record), state.confirmed.ID)))
		// Waiting on what is known already would only hold up the ledger's close.
		return slices.DeleteFunc(members, func(id entry.BookieID) bool { return slices.Contains(state.missed, id) })
	}
	var missed []entry.BookieID
	if len(lacking()) > 0 && pace.Sleep(ctx, settleTime) {
		missed = lacking()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, member := range state.record.LastFragment().Ensemble {
		bookie, target, err := c.reach(member, state.record)
		if err == nil && errors.Is(bookie.CheckUnfenced(ctx, target, id), entry.ErrDamaged) {
			missed = append(missed, member)
		}
	}
	chain.mu.Lock()
	defer chain.mu.Unlock()
	for _, member := range missed {
		state.ledger.noteMissed(member)
	}
	return nil
}
