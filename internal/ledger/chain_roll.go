package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// errRollUnanswered marks a rollover that may or may not be committed. Either
// way the chain holds the same entries, so it stays loaded and is still read.
// The next write tries again, and meets a conflict if this one got through.
var errRollUnanswered = errors.New("the rollover got no answer")

// rollNeed says how much a write depends on a rollover.
type rollNeed uint8

const (
	rollNone rollNeed = iota
	// rollWanted can wait for better times: the open ledger takes the write.
	rollWanted
	// rollAsked is the write's purpose, but not worth holding up those behind it.
	rollAsked
	// rollNeeded is the only way for any write to go on.
	rollNeeded
)

func (c *Chain) rollNeedLocked(w *queuedWrite) rollNeed {
	l := c.open
	if l == nil || l.closing || l.writer.Last().End-l.record.FirstPosition() >= repair.MaxLedgerPositions {
		return rollNeeded
	}
	// Asking first spares a full disk the failed add and the reload that follows it.
	if members, _ := l.writer.Members(); c.client.checkWritable(l.writer.Quorums, members, w.reserved) != nil {
		return rollNeeded
	}
	if l.record.FirstPosition() < w.minLedgerStart {
		return rollAsked
	}
	policy, held := c.state.Policy(), l.writer.Last().Bytes
	if held > 0 && (held+int64(w.Size()) > policy.RollBytes || time.Since(l.openedAt) > policy.lifetime(l.record)) ||
		policy.outdates(l.record, c.client.meta.View()) {
		return rollWanted
	}
	return rollNone
}

func (c *Chain) startRollLocked(need rollNeed, reserved bool) error {
	if need != rollNeeded && c.client.raft.doubted() {
		return unavailable(errNoLeader)
	}
	next, err := c.client.place(c.state.Policy(), reserved)
	if err != nil {
		return err
	}
	spawn := c.client.spawn
	if c.open == nil {
		// Many chains get their first write at once. With an open ledger, writes must not queue behind those.
		spawn = c.client.openings.spawn
	}
	return c.startLocked(spawn, func(ctx context.Context) error {
		if c.closed && c.open == nil {
			return nil
		}
		return c.rollIfRaftAnswersLocked(ctx, need, next)
	})
}

// rollIfRaftAnswersLocked leaves the open ledger able to take writes if Raft is silent.
func (c *Chain) rollIfRaftAnswersLocked(ctx context.Context, need rollNeed, next *metapb.NewLedger) error {
	patience, answers := probePatience, true
	if need == rollNeeded {
		patience = commandTimeout
	}
	if c.open != nil && !c.open.closing {
		c.unlocked(func() { answers = c.client.raft.answers(patience) })
	}
	switch {
	case answers:
		return c.rollLocked(ctx, next)
	case need == rollNeeded:
		return fmt.Errorf("%w: %w", errRollUnanswered, unavailable(errNoLeader))
	default:
		return nil
	}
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
	if l := c.open; l != nil {
		roll.Close = replication.EndAt(l.writer.LastConfirmed(), time.Now().UnixMilli())
		// An owner that writes on will hear if the last adds fail. One that stops may not.
		roll.Short = len(l.missed) > 0 || next == nil && l.unanswered > 0
		// Late replies from slow members must not start a change of ensemble now.
		l.closing = true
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
	switch l := result.Ledger; {
	case next == nil && l == nil:
		// It held no checkpoint, and so was removed.
		if record := result.View.Chain(c.id); record != nil {
			c.lastLedger = record.LastLedger()
		}
	case next == nil:
	case l == nil || l.State != metapb.Ledger_OPEN || l.FirstPosition() != c.end:
		// The state describes the log up to c.end, so a ledger that starts elsewhere cannot be written.
		return ErrNotOwner
	default:
		c.open, c.lastLedger = newOpenLedger(c, l), l.Id
	}
	return nil
}

// retire closes the chain's last ledger, if that is still the one given, so that
// it has a known end. The next write creates another.
func (c *Chain) retire(ctx context.Context, ledger uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for tried := false; ; tried = true {
		for c.working {
			if err := c.waitLocked(ctx); err != nil {
				return err
			}
		}
		var err error
		switch l := c.client.meta.View().Ledger(ledger); {
		case l == nil || l.State == metapb.Ledger_CLOSED:
			return nil
		case c.closed:
			return ErrNotOwner
		case tried:
			return fmt.Errorf("%w: ledger %d cannot be closed now", ErrUnavailable, ledger)
		case !c.loaded:
			err = c.startLoadLocked()
		case c.open == nil || c.open.record.Id != ledger:
			c.failLocked(errRollUnanswered) // It got through after all.
			c.stageQueuedLocked()
		default:
			err = c.startLocked(c.client.spawn, func(ctx context.Context) error { return c.rollIfRaftAnswersLocked(ctx, rollWanted, nil) })
		}
		if err != nil {
			return err
		}
	}
}

// RollPast has the newest checkpoint in a ledger that starts at position, which
// must not be above the end, or later. It works on a full disk.
func (c *Chain) RollPast(ctx context.Context, position int64) error {
	rolled := &singleWrite{done: make(chan error, 1)}
	c.submit(queuedWrite{Write: rolled, reserved: true, minLedgerStart: position})
	return rolled.wait(ctx)
}
