package bookie

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// rewriteBytesPerSecond caps the rewriter's reads and writes together. When
	// space is short, it is urgentFactor times that.
	rewriteBytesPerSecond = 64 << 20
	urgentFactor          = 4
	// Copies are queued in chunks, so that they add little to the wait of an add.
	chunkBytes  = 256 << 10
	chunkWrites = 256
	// While adds arrive and plentyBytes or half of the disk are free, the rewriter
	// rests courtesyFactor times as long as it works, counting up to longestStint.
	courtesyFactor = 7
	longestStint   = 50 * time.Millisecond
	plentyBytes    = 16 << 30
	// restPeriod is how long a file is left alone after its rewrite has failed.
	restPeriod = 10 * time.Second
)

func (b *Bookie) runRewriter(ctx context.Context) {
	resting := map[uint32]time.Time{}
	b.serve(ctx, b.rewriteWanted, func() {
		maps.DeleteFunc(resting, func(_ uint32, since time.Time) bool { return time.Since(since) > restPeriod })
		sealed := slices.DeleteFunc(b.catalog.Sealed(), func(f decide.File) bool { return !resting[f.Number].IsZero() })
		b.mu.Lock()
		space := b.gate.Space
		b.mu.Unlock()
		file, ok := decide.PickRewrite(sealed, &space)
		if !ok {
			return
		}
		r := rewrite{Bookie: b, file: file, clock: pace.New(int64(time.Second)), resumed: time.Now()}
		err := r.run(ctx)
		if !r.emptied() {
			resting[file.Number] = time.Now()
			if err != nil && ctx.Err() == nil && b.Err() == nil {
				b.config.Log.Warn("Cannot clean a log file yet", zap.String("file", b.dir.Path(file.Number)), zap.Error(err))
			}
		}
		// The watcher has the sweeper delete the file, unless that cannot wait.
		if !b.HasRoom() {
			pace.Nudge(b.sweepWanted)
		}
		pace.Nudge(b.rewriteWanted)
	})
}

// rewrite copies what is still needed of one file to the end of the log, in
// ledger order. The copies take the ordinary write path, so the index switches
// to them only once they are synced.
type rewrite struct {
	*Bookie
	file decide.File

	chunk        []write
	bytesInChunk int
	// clock is paid in nanoseconds, as the price of a byte depends on the room and the load.
	clock *pace.Limiter
	// resumed is the end of the last pause, and addsSeen the bookie's count then.
	resumed  time.Time
	addsSeen uint64
}

func (r *rewrite) emptied() bool {
	f, _ := r.catalog.File(r.file.Number)
	return f.Items == 0
}

func (r *rewrite) run(ctx context.Context) error {
	defer r.dropChunk()
	spans, err := r.summarize(ctx)
	if err == nil {
		err = r.copyLedgers(ctx, spans)
	}
	if ctx.Err() != nil || errors.Is(err, entry.ErrFull) || errors.Is(err, entry.ErrNewerFormat) || r.emptied() {
		return err
	}
	// The file's headers are unreadable or left something out: ask the index about every ledger.
	r.dropChunk()
	spans = map[uint64]decide.Span{}
	r.catalog.EachLedger(func(id uint64, _ index.Ledger, _ bool) { spans[id] = decide.Span{Last: maxID} })
	return r.copyLedgers(ctx, spans)
}

// summarize returns the ledgers that the file's groups list, with bounds on their entries.
func (r *rewrite) summarize(ctx context.Context) (map[uint64]decide.Span, error) {
	file, err := r.dir.OpenToRead(r.file.Number, disk.ReadOnly)
	if err != nil {
		return nil, err
	}
	spans := map[uint64]decide.Span{}
	scan := logfile.Scan{File: file, Salt: r.file.Salt, From: logfile.HeaderBytes, Size: r.file.Size}
	err = scan.Headers(func(g *logfile.Group) error {
		for _, it := range g.Items {
			span, seen := spans[it.Ledger]
			if !seen {
				span = decide.Span{First: maxID, Last: entry.None}
			}
			if it.Count > 0 {
				span = decide.Span{First: min(span.First, it.First), Last: max(span.Last, it.Last())}
			}
			spans[it.Ledger] = span
		}
		return r.pay(ctx, min(g.Size, logfile.ScanWindowBytes))
	})
	return spans, errors.Join(err, file.Close())
}

func (r *rewrite) copyLedgers(ctx context.Context, spans map[uint64]decide.Span) error {
	for _, id := range slices.Sorted(maps.Keys(spans)) {
		if l, _ := r.catalog.Ledger(id); l.NoteFile == r.file.Number {
			r.chunk = append(r.chunk, note(id, decide.Ticket{}, nil))
		}
		for within, more := spans[id], true; more; {
			var err error
			if within.First, more, err = r.copySome(id, within); err != nil {
				return err
			}
			if r.bytesInChunk >= chunkBytes || len(r.chunk) >= chunkWrites {
				if err := r.flush(ctx); err != nil {
					return err
				}
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return r.flush(ctx)
}

// copySome adds to the chunk the first entries of a span that the file still
// answers for, and returns where to go on.
func (r *rewrite) copySome(ledger uint64, within decide.Span) (next int64, more bool, err error) {
	found, ok, err := r.nextHeld(r.file.Number, ledger, within)
	if !ok || err != nil {
		return 0, false, err
	}
	entries, err := r.find(&entry.Read{Ledger: ledger, Seek: entry.ByID, Key: found.First, Last: found.Last, MaxBytes: chunkBytes})
	if err != nil && !errors.Is(err, entry.ErrDamaged) {
		return 0, false, err
	}
	for _, e := range entries {
		r.chunk = append(r.chunk, write{kind: entryWrite, entry: e})
		r.bytesInChunk += logfile.RecordOverhead + len(e.Payload)
	}
	// A damaged entry stays behind, and keeps the file.
	return found.First + max(int64(len(entries)), 1), true, nil
}

// nextHeld returns the first consecutive entries of a span that the index finds in a file.
func (b *Bookie) nextHeld(file uint32, ledger uint64, within decide.Span) (found decide.Span, ok bool, err error) {
	runs := b.catalog.Runs(ledger)
	var bytes uint32
	for run, valid := runs.From(within.First); valid && run.First <= within.Last && bytes < chunkBytes; run, valid = runs.Next() {
		here := run.File == file
		if ok && (!here || run.First != found.Last+1) {
			break
		}
		if here {
			if !ok {
				found.First, ok = max(run.First, within.First), true
			}
			found.Last, bytes = run.Last, bytes+run.Bytes
		}
	}
	return found, ok, runs.Close()
}

// flush writes the chunk and waits for it.
func (r *rewrite) flush(ctx context.Context) error {
	outcomes := make(outcome, len(r.chunk))
	queued, err := r.queueChunk(outcomes)
	bytes := r.bytesInChunk
	r.dropChunk()
	for range queued {
		if outcome := <-outcomes; err == nil {
			err = outcome
		}
	}
	if err != nil {
		return err
	}
	return r.pay(ctx, 2*int64(bytes))
}

func (r *rewrite) queueChunk(waiter entry.AddWaiter) (queued int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.refusalLocked(); err != nil {
		return 0, err
	}
	for _, w := range r.chunk {
		var recordBytes int
		if w.kind == entryWrite {
			recordBytes = logfile.RecordOverhead + len(w.entry.Payload)
		}
		w.ticket, err = r.gate.Carry(w.entry.Ledger, recordBytes)
		if errors.Is(err, decide.ErrDropped) {
			continue
		} else if err != nil {
			return queued, err
		}
		w.waiter = waiter
		w.entry.Buffer.Retain()
		r.enqueueLocked(w)
		queued++
	}
	return queued, nil
}

func (r *rewrite) dropChunk() {
	for i := range r.chunk {
		r.chunk[i].entry.Buffer.Release()
	}
	clear(r.chunk)
	r.chunk, r.bytesInChunk = r.chunk[:0], 0
}

// pay waits until the rate allows for bytes more.
func (r *rewrite) pay(ctx context.Context, bytes int64) error {
	cost := time.Duration(bytes) * time.Second / rewriteBytesPerSecond
	if !r.HasRoom() {
		cost /= urgentFactor
	}
	if worked := time.Since(r.resumed); r.inTheWay() {
		cost = max(cost, (1+courtesyFactor)*min(worked, longestStint))
	}
	err := r.clock.Wait(ctx, int64(cost))
	r.resumed = time.Now()
	return err
}

// inTheWay reports whether adds have come since it was last called, and the cleaning could wait.
func (r *rewrite) inTheWay() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	arrived := r.adds != r.addsSeen
	r.addsSeen = r.adds
	return arrived && r.gate.Space.Room(decide.Ordinary) > min(r.gate.Space.Capacity()/2, plentyBytes)
}
