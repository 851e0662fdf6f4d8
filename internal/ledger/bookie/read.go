package bookie

import (
	"context"
	"errors"
	"fmt"
	"math"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/reader"
)

const (
	maxID = math.MaxInt64
	// maxReads run at once, which bounds the files and threads that reads take.
	maxReads = 64
)

// Read implements entry.Bookie. It may stop short of both Last and MaxBytes.
// About a ledger that was dropped here it says entry.ErrUnavailable, since
// entry.ErrNoSuchEntry would deny what it once acknowledged.
func (b *Bookie) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	if read.Seek < entry.ByID || read.Seek > entry.ByTime {
		return nil, fmt.Errorf("seek mode %d is not valid", read.Seek)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if read.Fence {
		if _, err := b.Fence(ctx, read.Target, read.Ledger); err != nil {
			return nil, err
		}
	}
	if err := b.startRead(&read); err != nil {
		return nil, err
	}
	defer b.feeders.Done()

	select {
	case b.reads <- struct{}{}:
		defer func() { <-b.reads }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	// Taken first: a repair during the search must not make a lost entry look absent.
	_, damage := b.catalog.Ledger(read.Ledger)
	entries, err := b.find(&read)
	switch {
	case err != nil && (read.Seek != entry.ByID || !damage.Hides(&read, nil)):
		return nil, err
	case len(entries) > 0 && !damage.Hides(&read, &entries[0].Header):
		return entries, nil
	case len(entries) > 0 || damage.Hides(&read, nil):
		entry.Release(entries)
		return nil, entry.ErrDamaged
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return nil, b.gate.Absent(read.Target, read.Ledger, b.config.Metadata())
}

// Holdings implements entry.Bookie. It consults the index alone, so it shows
// damage only once a read, a start-up or the scrubber has met it.
func (b *Bookie) Holdings(ctx context.Context, target entry.Target, ledger uint64, from int64) ([]entry.Span, error) {
	if err := b.startRead(&entry.Read{Target: target, Ledger: ledger}); err != nil {
		return nil, err
	}
	defer b.feeders.Done()
	if err := b.vouch(ctx, target, ledger); err != nil {
		return nil, err
	}
	_, damage := b.catalog.Ledger(ledger)
	var good []entry.Span
	runs := b.catalog.Runs(ledger)
	for run, ok := runs.From(from); ok && len(good) <= entry.MaxSpans && ctx.Err() == nil; run, ok = runs.Next() {
		good = damage.AppendGood(good, entry.Span{First: max(run.First, from), Last: run.Last})
	}
	if err := errors.Join(runs.Close(), ctx.Err()); err != nil {
		return nil, unavailable(err)
	}
	return good[:min(len(good), entry.MaxSpans)], nil
}

// vouch makes the target's authority durable. Repair counts a copy that it is
// told of, and that may be left from a time when the ledger was released here.
func (b *Bookie) vouch(ctx context.Context, target entry.Target, ledger uint64) error {
	stored, _ := b.catalog.Ledger(ledger)
	synced := make(outcome, 1)
	b.mu.Lock()
	var needed bool
	var err error
	// A failed disk drops nothing, and may have the last copy.
	if b.failure == nil {
		var ticket decide.Ticket
		if ticket, needed, err = b.gate.Vouch(target, ledger, stored.AuthorizedAt); needed {
			b.enqueueLocked(note(ledger, ticket, synced))
		}
	}
	b.mu.Unlock()
	if !needed {
		return err
	}
	select {
	case err := <-synced:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startRead keeps the index open until feeders.Done.
func (b *Bookie) startRead(read *entry.Read) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closing {
		return errClosed
	}
	err := b.gate.CheckTarget(read.Target, read.Ledger)
	if err == nil {
		b.feeders.Add(1)
	}
	return err
}

// find returns the entries that match, or none, or an error. It records the
// damage that it meets.
func (b *Bookie) find(read *entry.Read) ([]entry.Entry, error) { return b.findWith(reader.Read, read) }

func (b *Bookie) findWith(method reader.Method, read *entry.Read) ([]entry.Entry, error) {
	entries, err := method(b.catalog, b.dir, read)
	if damaged, ok := errors.AsType[*reader.DamagedError](err); ok {
		news, err := b.catalog.MarkDamaged(read.Ledger, damaged.ID, damaged.File)
		b.failOn(err)
		if news {
			b.config.Log.Error("A stored entry is damaged", zap.String("file", b.dir.Path(damaged.File)),
				zap.Uint64("ledger", read.Ledger), zap.Int64("entry", damaged.ID))
		}
		b.publishDamage(read.Ledger)
	} else if err != nil {
		if errors.Is(err, entry.ErrNewerFormat) {
			b.newerFormat.Do(func() { b.config.Log.Error("A log file cannot be read by this release", zap.Error(err)) })
		}
		err = unavailable(err)
	}
	if len(entries) > 0 {
		return entries, nil
	}
	return nil, err
}
