package partition

import (
	"context"

	"github.com/quiremq/quire/internal/ledger"
)

// Contents is a partition's confirmed batches, and the fate of their
// transactions, at one moment. Each entry that it yields is one record batch.
type Contents struct {
	ledger.Snapshot
	partition *Partition
	// undecided is where the oldest open transaction began, or the end.
	undecided int64
	aborted   abortedIndex
}

// Stable returns the last stable offset: every transaction before it has ended.
func (c *Contents) Stable() int64 { return max(c.undecided, c.Start()) }

// WatchStable has the watcher woken once there is more before the last stable offset.
func (c *Contents) WatchStable(w *ledger.Watcher) {
	if c.undecided == c.End() {
		w.Watch(&c.Snapshot)
		return
	}
	// Records behind an open transaction are of no use, however many come.
	p, before := c.partition, c.undecided
	w.WatchUntil(&c.Snapshot, func(end int64) bool { return p.transactions.stable(end) > before })
}

func (p *Partition) contents(ctx context.Context) (Contents, error) { return p.inspect(ctx, false) }

// confirmedContents returns contents whose end a client may act on.
func (p *Partition) confirmedContents(ctx context.Context) (Contents, error) {
	if err := p.chain.CheckOwnership(ctx); err != nil {
		return Contents{}, err
	}
	return p.contents(ctx)
}

func (p *Partition) inspect(ctx context.Context, reading bool) (Contents, error) {
	c := Contents{partition: p}
	var err error
	c.Snapshot, err = p.chain.Inspect(ctx, reading, func(end int64) {
		p.transactions.aborted.anchor(end)
		c.undecided, c.aborted = p.transactions.stable(end), p.transactions.aborted
	})
	return c, err
}

// Following returns the partition's contents for a reader that will be back.
func (p *Partition) Following(ctx context.Context) (Contents, error) { return p.inspect(ctx, true) }

// Reading returns the partition's contents for a consumer at offset, and
// ledger.ErrOutOfRange if that lies outside them. With doubtEnd, a consumer is
// told that nothing is new only if this broker proves to be the owner still.
func (p *Partition) Reading(ctx context.Context, offset int64, doubtEnd bool) (Contents, error) {
	c, err := p.inspect(ctx, true)
	if err == nil && (offset > c.End() || offset >= c.Stable() && doubtEnd) {
		// On a deposed owner the consumer would reset its position, or wait for ever.
		c, err = p.confirmedContents(ctx)
	}
	if err == nil && (offset < c.Start() || offset > c.End()) {
		err = ledger.ErrOutOfRange
	}
	return c, err
}

// Sleep has s woken, once, when the high watermark moves or the partition goes
// out of service. It reports false if that has happened already.
func (p *Partition) Sleep(s ledger.Sleeper, highWatermark int64) bool {
	return p.chain.Sleep(s, highWatermark)
}

// CancelSleep forgets s, if it has not been woken yet.
func (p *Partition) CancelSleep(s ledger.Sleeper) { p.chain.CancelSleep(s) }
