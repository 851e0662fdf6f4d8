package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Trim raises the chain's start, at most to its end, and deletes the ledgers
// that lie wholly before it. It works on a full disk.
func (c *Chain) Trim(ctx context.Context, start int64) error { return c.TrimSparing(ctx, start, 0) }

// TrimSparing is Trim, but leaves the last ledger in place if it holds less than
// spareBytes. It then costs one Raft command, and no rollover.
func (c *Chain) TrimSparing(ctx context.Context, start, spareBytes int64) error {
	s, err := c.Snapshot(ctx)
	if err != nil {
		return err
	}
	if start > s.end {
		return ErrOutOfRange
	}
	keep, ok := s.newestCheckpoint()
	if !ok {
		return c.trimEmpty(ctx, &s, start)
	}
	if keep.First < start && keep.End <= start && keep.Bytes >= spareBytes {
		// The ledger with the newest checkpoint cannot go until another has one.
		if err := c.RollPast(ctx, start); err != nil {
			return err
		}
		if s, err = c.Snapshot(ctx); err != nil {
			return err
		}
		keep, _ = s.newestCheckpoint()
	}
	_, err = c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_TrimChain{TrimChain: &metapb.TrimChain{
		Claim: c.id.Claim(c.epoch), Start: max(start, s.Start()), KeepLedger: keep.ledger.Id,
	}}})
	if errors.Is(err, raftmeta.ErrConflict) && c.client.meta.View().Ledger(keep.ledger.Id) == nil {
		// It has been rolled over and replaced meanwhile.
		return c.TrimSparing(ctx, start, spareBytes)
	}
	return err
}

// trimEmpty is for a chain without a checkpoint. It has positions to trim only if a restore has skipped them.
func (c *Chain) trimEmpty(ctx context.Context, s *Snapshot, start int64) error {
	if start <= s.Start() {
		return nil
	}
	_, err := c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_TrimChain{TrimChain: &metapb.TrimChain{Claim: c.id.Claim(c.epoch), Start: start}}})
	return err
}

// RollPast has the newest checkpoint in a ledger that starts at position, which
// must not be above the end, or later. It works on a full disk.
func (c *Chain) RollPast(ctx context.Context, position int64) error {
	rolled := &singleWrite{done: make(chan error, 1)}
	c.submit(queuedWrite{Write: rolled, reserved: true, minLedgerStart: position})
	return rolled.wait(ctx)
}

// newestCheckpoint returns the last ledger that holds a confirmed checkpoint.
func (s *Snapshot) newestCheckpoint() (Extent, bool) {
	for i := range slices.Backward(s.record.Ledgers) {
		x := s.extent(i)
		if x.ledger.End != nil || (x.ledger.Id == s.open.Ledger && s.open.Checkpoint != entry.None) {
			return x, true
		}
	}
	return Extent{}, false
}

// singleWrite is a write that its submitter waits for. Without a record it
// appends nothing, and only waits for what is before it.
type singleWrite struct {
	record Record
	done   chan error
}

func (w *singleWrite) Size() int                  { return len(w.record.Payload) }
func (w *singleWrite) Stage(int64) (Record, bool) { return w.record, w.record.Positions > 0 }
func (w *singleWrite) Done(err error)             { w.done <- err }

func (w *singleWrite) wait(ctx context.Context) error {
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return ErrOutcomeUnknown
	}
}
