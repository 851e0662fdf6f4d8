package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

// A draft waits for all its members after so much, and so goes at the pace of
// the slowest rather than leave it without a copy.
const (
	draftWindowBytes   = 2 << 20
	draftWindowEntries = 2048
)

// Draft is a ledger that is being written to replace closed ones. Until Swap
// succeeds nothing reads, recovers or repairs it. One goroutine uses it.
type Draft struct {
	chain  *Chain
	record *metapb.Ledger
	// end is the position after the last entry.
	end                        int64
	windowBytes, windowEntries int
	copies                     draftCopies
}

// NewDraft starts a replacement for ledgers from first on, which is one of
// Snapshot.Replaceable. A chain has one draft at a time: see DropDraft.
//
// A draft may use the margin that a disk keeps once it takes no new records,
// since it is how a compacted chain frees space.
func (c *Chain) NewDraft(ctx context.Context, first Extent) (*Draft, error) {
	spec, err := c.client.place(c.state.Policy(), true)
	if err != nil {
		return nil, err
	}
	result, err := c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_CreateDraft{CreateDraft: &metapb.CreateDraft{
		Claim: c.id.Claim(c.epoch), FirstLedger: first.ledger.Id, Create: spec,
	}}})
	if err != nil {
		return nil, err
	}
	c.client.log.Debug("draft created", zap.Stringer("chain", c.id), zap.Uint64("ledger", result.Ledger.Id), zap.Int64("first", first.First))
	d := &Draft{chain: c, record: result.Ledger, end: first.First}
	d.copies = draftCopies{client: c.client, record: d.record, quiet: make(chan struct{}, 1)}
	d.copies.writer = replication.NewWriter(d.record, &d.copies)
	return d, nil
}

// Append adds a copy of payload as the entry that covers all positions from the
// last entry's up to, but without, end.
func (d *Draft) Append(ctx context.Context, payload []byte, end, maxTime int64) error {
	if len(payload) > entry.MaxPayloadBytes {
		return ErrTooLarge
	}
	if end <= d.end {
		return fmt.Errorf("an entry of a draft cannot end at %d, after one that ends at %d", end, d.end)
	}
	held := buffer.Get(len(payload))
	defer held.Release()
	copy(held.Bytes, payload)
	d.copies.append(Record{Payload: held.Bytes, Buffer: held, Positions: end - d.end, MaxTime: maxTime})
	d.end, d.windowBytes, d.windowEntries = end, d.windowBytes+len(payload), d.windowEntries+1
	if d.windowBytes < draftWindowBytes && d.windowEntries < draftWindowEntries {
		return nil
	}
	d.windowBytes, d.windowEntries = 0, 0
	_, _, err := d.copies.flush(ctx)
	return err
}

// Swap puts the draft in the place of originals, which follow each other from
// the draft's first on. After an error it may or may not have done so.
func (d *Draft) Swap(ctx context.Context, originals []Extent) error {
	last := originals[len(originals)-1]
	// Only an entry can show that the positions at the end are empty, and not missing.
	if d.end < last.End {
		if err := d.Append(ctx, nil, last.End, entry.NoTime); err != nil {
			return err
		}
	}
	confirmed, short, err := d.copies.flush(ctx)
	if err != nil {
		return err
	}
	c := d.chain
	swap := &metapb.SwapDraft{
		Claim: c.id.Claim(c.epoch), Draft: d.record.Id, Short: short,
		End: replication.EndAt(confirmed, last.WrittenAt.UnixMilli()),
	}
	view := c.client.meta.View()
	for _, x := range originals {
		// Repair moves copies but changes no entry, so it need not cost the draft.
		known := x.ledger
		if now := view.Ledger(known.Id); now != nil && slices.EqualFunc(now.Lost, known.Lost, sameGap) {
			known = now
		}
		swap.Originals = append(swap.Originals, &metapb.SwapDraft_Original{Ledger: known.Id, ChangedAt: known.ChangedAt})
	}
	if _, err := c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_SwapDraft{SwapDraft: swap}}); err != nil {
		return err
	}
	c.client.log.Debug("draft swapped in", zap.Stringer("chain", c.id), zap.Uint64("ledger", d.record.Id),
		zap.Int("replaced", len(originals)), zap.Int64("bytes", confirmed.Bytes))
	return nil
}

// DropDraft removes the chain's draft, if it has one. The state machine drops
// only what is still a draft, so this is safe after a Swap of unknown outcome.
func (c *Chain) DropDraft(ctx context.Context) error {
	record, err := c.recordIn(c.client.meta.View())
	if err != nil || record.Draft == 0 {
		return err
	}
	_, err = c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_DropDraft{DropDraft: &metapb.DropDraft{
		Claim: c.id.Claim(c.epoch), Draft: record.Draft,
	}}})
	return err
}

// MarkClean stores, for this owner and the next, what Snapshot.Clean returns.
func (c *Chain) MarkClean(ctx context.Context, position, revisitAtMs int64) error {
	_, err := c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_MarkClean{MarkClean: &metapb.MarkClean{
		Claim: c.id.Claim(c.epoch), Clean: position, RevisitAtMs: revisitAtMs,
	}}})
	return err
}

// Clean returns what was last given to MarkClean.
func (s *Snapshot) Clean() (position, revisitAtMs int64) { return s.record.Clean, s.record.RevisitAtMs }

// Replaceable describes the ledgers before the one with the newest checkpoint, oldest first.
func (s *Snapshot) Replaceable() []Extent {
	newest, ok := s.newestCheckpoint()
	if !ok {
		return nil
	}
	return s.Extents()[:slices.Index(s.record.Ledgers, newest.ledger.Id)]
}

// draftCopies drives a draft's writer. A member that fails is skipped, and left
// to repair: the originals are there until the swap, so there is no hurry for a spare.
type draftCopies struct {
	client *Client
	record *metapb.Ledger
	// quiet delivers after unanswered has fallen to 0.
	quiet chan struct{}

	mu         sync.Mutex
	writer     *replication.Writer
	unanswered int
	short      bool
}

// draftMember routes one bookie's replies.
type draftMember struct {
	copies *draftCopies
	id     entry.BookieID
}

func (d *draftCopies) append(r Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writer.Append(r)
}

// flush waits until every add is answered, and returns the last entry's header if all are confirmed.
func (d *draftCopies) flush(ctx context.Context) (last entry.Header, short bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		d.mu.Lock()
		last, short = d.writer.LastConfirmed(), d.short
		done, err := d.unanswered == 0 && d.writer.Drained(), d.writer.Err()
		d.mu.Unlock()
		switch {
		case errors.Is(err, entry.ErrFull):
			return last, short, fmt.Errorf("%w: %w", ErrNoSpace, err)
		case err != nil:
			return last, short, unavailable(err)
		case done:
			return last, short, nil
		}
		select {
		case <-d.quiet:
		case <-ctx.Done():
			return last, short, unavailable(ctx.Err())
		}
	}
}

func (d *draftCopies) Send(to entry.BookieID, e *entry.Entry) error {
	bookie, target, err := d.client.reach(to, d.record)
	if err == nil {
		err = bookie.Add(entry.Add{Target: target, Entry: *e}, draftMember{d, to})
	}
	if err != nil {
		d.short = true
	} else {
		d.unanswered++
	}
	return err
}

func (m draftMember) Added(id int64, err error) {
	d := m.copies
	d.mu.Lock()
	defer d.mu.Unlock()
	d.short = d.short || err != nil
	d.writer.Added(m.id, id, err)
	if d.unanswered--; d.unanswered == 0 {
		pace.Nudge(d.quiet)
	}
}

func (*draftCopies) Spare([]entry.BookieID) (entry.BookieID, bool) { return 0, false }

// CommitFragment follows only a Spare.
func (*draftCopies) CommitFragment(*metapb.Fragment) {}

func (*draftCopies) Confirmed(*entry.Entry) {}
