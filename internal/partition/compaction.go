package partition

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition/internal/cleaner"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// compactionMemory is what the compactor remembers of a partition. Nothing else uses it.
type compactionMemory struct {
	// The batch at datedOffset is from datedMs, unless that is 0.
	datedOffset, datedMs int64
	failures             int
	notBefore            time.Time
}

// compaction is a partition's contents as the cleaner sees them.
type compaction struct {
	cleaner.Partition
	contents Contents
	// extents has the chain's side of each of Ledgers.
	extents []ledger.Extent
	// inUse is where the ledgers begin that only a rollover can make replaceable.
	inUse int64
	// pay waits until so many bytes may be read or written. Its error ends the pass.
	pay func(ctx context.Context, bytes int64) error
}

func (p *Partition) newCompaction(ctx context.Context, now time.Time) (*compaction, error) {
	contents, err := p.contents(ctx)
	if err != nil {
		return nil, err
	}
	c := &compaction{contents: contents}
	c.Topic, c.NowMs, c.Start = p.Settings(), now.UnixMilli(), contents.Start()
	c.Clean, c.RevisitMs = contents.Clean()
	for _, x := range contents.Replaceable() {
		if c.inUse = x.End; x.End > c.Start && x.End <= contents.Stable() {
			c.extents = append(c.extents, x)
			c.Ledgers = append(c.Ledgers, cleaner.Ledger{First: x.First, End: x.End, Bytes: x.Bytes, NewestMs: newestMs(x)})
		}
	}
	return c, nil
}

// compactionDue reports whether a pass should run, and how dirty the partition
// is. It rolls over a ledger whose records are past max.compaction.lag.ms,
// as all are taken to be while the disks are cramped.
func (p *Partition) compactionDue(ctx context.Context, now time.Time, cramped bool) (dirtyRatio float64, due bool, _ error) {
	c, err := p.newCompaction(ctx, now)
	if err != nil {
		return 0, false, err
	}
	overdue := cramped && c.FirstDirty() < c.contents.End()
	if !overdue {
		overdue, err = p.overdue(ctx, c)
	}
	if err == nil && overdue && c.FirstDirty() >= c.inUse {
		if err = p.chain.RollPast(ctx, c.contents.End()); err == nil {
			c, err = p.newCompaction(ctx, now)
		}
	}
	if err != nil {
		return 0, false, err
	}
	dirtyRatio, due = c.Due(overdue)
	return dirtyRatio, due, nil
}

// overdue reports whether the first dirty batch is older than max.compaction.lag.ms.
func (p *Partition) overdue(ctx context.Context, c *compaction) (bool, error) {
	offset, known := c.FirstDirty(), &p.compaction
	if c.Topic.MaxCompactionLagMs >= c.NowMs || offset >= c.contents.End() {
		return false, nil
	}
	if known.datedMs == 0 || known.datedOffset != offset {
		entries, err := c.contents.Read(ctx, offset, 0, true)
		if err != nil {
			return false, err
		}
		defer entry.Release(entries)
		first, err := batch.Stored(entries[0].Payload)
		if err != nil {
			return false, err
		}
		// The time of writing stands in for a timestamp that is absent or in the future.
		for x := range c.contents.ExtentsFrom(offset) {
			known.datedOffset, known.datedMs = offset, x.WrittenAt.UnixMilli()
			break
		}
		if timestamp := first.MaxTimestamp(); timestamp > 0 {
			known.datedMs = min(known.datedMs, timestamp)
		}
	}
	return c.NowMs-known.datedMs > c.Topic.MaxCompactionLagMs, nil
}

// compact makes one pass, and reports whether another is due at once.
func (p *Partition) compact(ctx context.Context, limits cleaner.Limits, pay func(context.Context, int64) error) (again bool, _ error) {
	c, err := p.newCompaction(ctx, time.Now())
	if err != nil {
		return false, err
	}
	c.pay = pay
	progress, err := c.Compact(ctx, c, limits)
	if err := errors.Join(err, p.chain.DropDraft(ctx)); err != nil {
		return false, err
	}
	if err := p.chain.MarkClean(ctx, progress.Clean, progress.RevisitMs); err != nil {
		return false, err
	}
	return progress.RevisitMs == c.NowMs, nil
}

func (c *compaction) Scan(ctx context.Context, from, to int64, visit func(b batch.Batch, aborted bool) error) error {
	within := c.contents.Before(to)
	for from < to {
		entries, err := within.Read(ctx, from, scanBytes, true)
		if err != nil {
			return err
		}
		end := entries[len(entries)-1].End
		err = c.visitAll(ctx, entries, from, end, visit)
		if entry.Release(entries); err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (c *compaction) visitAll(ctx context.Context, entries []entry.Entry, from, to int64, visit func(batch.Batch, bool) error) error {
	list, err := c.contents.Aborted(ctx, from, to)
	if err != nil {
		return err
	}
	aborts := make(map[int64][]Aborted, len(list))
	for _, a := range list {
		aborts[a.ProducerID] = append(aborts[a.ProducerID], a)
	}
	var bytes int64
	for i := range entries {
		if entries[i].ID == entry.None {
			continue // It stands for a gap, and is not stored.
		}
		b, err := batch.Stored(entries[i].Payload)
		if err != nil {
			return err
		}
		aborted := b.Transactional() && slices.ContainsFunc(aborts[b.ProducerID()], func(a Aborted) bool {
			return a.First <= b.BaseOffset() && b.BaseOffset() < a.Marker
		})
		if err := visit(b, aborted); err != nil {
			return err
		}
		bytes += int64(len(b))
	}
	return c.pay(ctx, bytes)
}

func (c *compaction) LatestStart() int64 { return c.contents.LatestStart() }

func (c *compaction) Draft(ctx context.Context, first int) (cleaner.Draft, error) {
	chain := c.contents.partition.chain
	if err := chain.DropDraft(ctx); err != nil {
		return nil, err
	}
	draft, err := chain.NewDraft(ctx, c.extents[first])
	if err != nil {
		return nil, err
	}
	return &batchDraft{compaction: c, draft: draft, first: first}, nil
}

// batchDraft stores each batch as the entry that ends where the batch does.
type batchDraft struct {
	compaction *compaction
	draft      *ledger.Draft
	first      int
}

func (d *batchDraft) Append(ctx context.Context, b batch.Batch) error {
	if err := d.compaction.pay(ctx, int64(len(b))); err != nil {
		return err
	}
	return d.draft.Append(ctx, b, b.BaseOffset()+int64(b.Count()), max(b.MaxTimestamp(), entry.NoTime))
}

func (d *batchDraft) Swap(ctx context.Context, ledgers int) error {
	if err := d.compaction.pay(ctx, 0); err != nil {
		return err
	}
	return d.draft.Swap(ctx, d.compaction.extents[d.first:d.first+ledgers])
}
