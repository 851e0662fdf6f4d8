package ledger

import (
	"context"
	"errors"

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
