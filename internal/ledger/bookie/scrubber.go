package bookie

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/reader"
	"github.com/quiremq/quire/internal/pace"
)

// firstScrubDelay keeps the scrubber out of the way of a start.
const firstScrubDelay = 10 * time.Minute

// scrubber reads the log from the disk itself, file by file, and records the
// damage to entries that are still needed.
type scrubber struct {
	*Bookie
	rate *pace.Limiter
}

// errScrubberOff ends a round whose rate has been set to 0.
var errScrubberOff = errors.New("the scrubber is turned off")

func (b *Bookie) runScrubber(ctx context.Context) {
	s := scrubber{Bookie: b, rate: pace.Following(b.config.ScrubBytesPerSecond)}
	soon := min(b.config.ScrubInterval, firstScrubDelay)
	for rest := soon; pace.Sleep(ctx, rest) && b.Err() == nil; {
		if rest = soon; s.round(ctx) {
			rest = b.config.ScrubInterval
		}
	}
}

// round reports whether it got to every file.
func (s scrubber) round(ctx context.Context) bool {
	files := s.catalog.Files()
	// A bookie that is restarted often must still get to all of its files.
	first := rand.IntN(max(len(files), 1))
	for _, number := range slices.Concat(files[first:], files[:first]) {
		if err := s.scrub(ctx, number); s.interrupted(ctx) != nil {
			return false
		} else if err != nil {
			s.config.Log.Warn("Cannot scrub a log file", zap.String("file", s.dir.Path(number)), zap.Error(err))
		}
	}
	return true
}

func (s scrubber) interrupted(ctx context.Context) error {
	if s.config.ScrubBytesPerSecond() == 0 {
		return errScrubberOff
	}
	return ctx.Err()
}

func (s scrubber) pay(ctx context.Context, bytes int64) error {
	return cmp.Or(s.rate.Wait(ctx, bytes), s.interrupted(ctx))
}

func (s scrubber) scrub(ctx context.Context, number uint32) error {
	file, ok := s.catalog.File(number)
	if !ok || file.Items == 0 || s.interrupted(ctx) != nil {
		return nil
	}
	doubted, complete := s.scan(ctx, file)
	if _, ok := s.catalog.File(number); !ok || s.interrupted(ctx) != nil {
		return nil
	}
	if !complete {
		// The file no longer says whose entries it holds, but the index does.
		s.catalog.EachLedger(func(id uint64, _ index.Ledger, _ bool) { doubted[id] = decide.Span{Last: maxID} })
	}
	for ledger, span := range doubted {
		if err := s.reread(ctx, number, ledger, span); err != nil {
			return err
		}
	}
	return nil
}

// scan returns bounds on the records that fail their checksums, needed or not,
// and whether it could account for all of the file.
func (s scrubber) scan(ctx context.Context, file decide.File) (doubted map[uint64]decide.Span, complete bool) {
	doubted = map[uint64]decide.Span{}
	source, err := s.dir.OpenToRead(file.Number, disk.Direct)
	if err != nil {
		return doubted, false
	}
	complete = true
	scan := logfile.Scan{File: source, Salt: file.Salt, From: logfile.HeaderBytes, Size: file.Size}
	end, err := scan.Replay(file.Size, func(g *logfile.Group) error {
		complete = complete && !g.AfterGap
		for _, it := range g.Lost {
			span, seen := doubted[it.Ledger]
			if !seen {
				span.First = it.First
			}
			doubted[it.Ledger] = decide.Span{First: min(span.First, it.First), Last: max(span.Last, it.Last())}
		}
		return s.pay(ctx, g.Size)
	})
	return doubted, errors.Join(err, source.Close()) == nil && complete && end >= file.Size
}

// reread reads the entries of a span for which the index points to the file.
func (s scrubber) reread(ctx context.Context, file uint32, ledger uint64, within decide.Span) error {
	for {
		held, ok, err := s.nextHeld(file, ledger, within)
		if !ok || err != nil {
			return err
		}
		found, err := s.findWith(reader.ReadUncached, &entry.Read{Ledger: ledger, Seek: entry.ByID, Key: held.First, Last: held.Last, MaxBytes: chunkBytes})
		if err != nil && !errors.Is(err, entry.ErrDamaged) {
			return err
		}
		bytes := disk.BlockBytes + entry.PayloadBytes(found)
		entry.Release(found)
		within.First = held.First + max(int64(len(found)), 1)
		if err := s.pay(ctx, int64(bytes)); err != nil || within.First > within.Last {
			return err
		}
	}
}
