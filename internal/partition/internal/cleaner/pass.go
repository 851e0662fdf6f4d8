package cleaner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/protocol/batch"
)

var errKeysFull = errors.New("the map of keys is full")

// Limits are what a pass has to make do with.
type Limits struct {
	// KeyBytes bounds the map of keys. A pass ends where that is full.
	KeyBytes int64
	// Cramped says that the disks are nearly full, so ledgers are not merged:
	// each frees its space before the next needs any.
	Cramped bool
	// MergeBytes, unless 0, bounds a merge more tightly than segment.bytes does.
	MergeBytes int64
	// Mend, if set, is given the error of a rewrite, and reports whether it has dealt with the cause.
	Mend func(context.Context, error) bool
}

// pass notes the dirty keys, surveys what each ledger would keep, and rewrites those that change.
type pass struct {
	*Partition
	log     Log
	ledgers []Ledger
	sieve   sieve
	mend    func(context.Context, error) bool
	// mergeBytes is halved by each rewrite that has to be repeated.
	mergeBytes int64

	// These are the survey's, and have one element for each ledger.
	surveyed      []run
	unmarkedAhead []map[int64]struct{}
}

// Compact makes one pass. After an error the log is whole, and the old progress still holds.
func (p *Partition) Compact(ctx context.Context, log Log, limits Limits) (Progress, error) {
	s := pass{Partition: p, log: log, ledgers: p.cleanable(), sieve: sieve{
		keys: newKeyMap(limits.KeyBytes), nowMs: p.NowMs, horizonMs: horizonAfter(p.NowMs, p.Topic.DeleteRetentionMs),
		unmarked: map[int64]struct{}{},
	}}
	s.mend, s.mergeBytes = limits.Mend, min(p.Topic.SegmentBytes, cmp.Or(limits.MergeBytes, p.Topic.SegmentBytes))
	if len(s.ledgers) == 0 {
		return Progress{Clean: p.Clean}, nil
	}
	finished, err := s.noteKeys(ctx)
	if err != nil {
		return Progress{}, err
	}
	progress := Progress{Clean: max(p.Clean, s.sieve.end)}
	if progress.RevisitMs, err = s.survey(ctx); err != nil {
		return Progress{}, err
	}
	if !finished {
		progress.RevisitMs = p.NowMs
	}
	runs := s.surveyed
	if !limits.Cramped {
		runs = merged(runs, s.mergeBytes)
	}
	for _, r := range runs {
		if err := s.replace(ctx, r); err != nil {
			return Progress{}, err
		}
	}
	return progress, nil
}

// gone reports whether a ledger has been deleted since the pass began. That must
// not end the pass, or one that outlasts a ledger's retention would never finish.
func (s *pass) gone(l Ledger) bool { return l.End <= s.log.LatestStart() }

// noteKeys fills the map, and ends the pass where that has no more room.
func (s *pass) noteKeys(ctx context.Context) (finished bool, _ error) {
	from, to := s.FirstDirty(), s.ledgers[len(s.ledgers)-1].End
	s.sieve.end = to
	note := func(b batch.Batch, aborted bool) error {
		if aborted || b.Control() {
			return nil
		}
		err := b.Walk(func(r batch.Record) bool {
			if r.Offset >= from && r.Key != nil && !s.sieve.keys.put(r.Key, r.Offset) {
				s.sieve.end = r.Offset
			}
			return s.sieve.end == to
		})
		if err == nil && s.sieve.end != to {
			return errKeysFull
		}
		return err
	}
	for _, l := range s.ledgers {
		if l.End <= from {
			continue
		}
		switch err := s.log.Scan(ctx, max(l.First, from), l.End, note); {
		case errors.Is(err, errKeysFull):
			if i := slices.IndexFunc(s.ledgers, func(l Ledger) bool { return l.First >= s.sieve.end }); i >= 0 {
				s.ledgers = s.ledgers[:i]
			}
			return false, nil
		case err != nil && !s.gone(l):
			return false, err
		}
	}
	return true, nil
}

func (s *pass) sift(ctx context.Context, l Ledger, visit func(batch.Batch, verdict) error) error {
	return s.log.Scan(ctx, max(l.First, s.Start), l.End, func(b batch.Batch, aborted bool) error {
		v, err := s.sieve.judge(b, aborted)
		if err != nil {
			return err
		}
		return visit(b, v)
	})
}

// survey returns the last delete horizon of what is kept, or 0.
func (s *pass) survey(ctx context.Context) (expiresMs int64, _ error) {
	for i, l := range s.ledgers {
		r := run{first: i, ledgers: 1, slice: timeSlice(l, s.Topic)}
		s.unmarkedAhead = append(s.unmarkedAhead, maps.Clone(s.sieve.unmarked))
		err := s.sift(ctx, l, func(b batch.Batch, v verdict) error {
			r.bytes += int64(len(b)) * int64(v.kept) / int64(max(b.Records(), 1))
			r.changed, expiresMs = r.changed || v.changes(b), max(expiresMs, v.expiresMs)
			return nil
		})
		if err != nil && !s.gone(l) {
			return 0, err
		}
		s.surveyed = append(s.surveyed, r)
	}
	return expiresMs, nil
}

// replace rewrites what is left of a run, if it changes.
func (s *pass) replace(ctx context.Context, r run) error {
	for first, end := r.first, r.first+r.ledgers; r.changed && first < end && s.ledgers[first].First < s.ledgers[end-1].End; {
		if s.gone(s.ledgers[first]) {
			first++
		} else if next, err := s.rewrite(ctx, first, end); err == nil {
			first = next
		} else if s.mend != nil && s.mend(ctx, err) {
			s.mergeBytes /= 2
		} else if !s.gone(s.ledgers[first]) {
			return err
		}
	}
	return nil
}

// rewrite replaces ledgers from first on with one, and returns the index after
// them. That is end, unless they keep more than was estimated.
func (s *pass) rewrite(ctx context.Context, first, end int) (next int, _ error) {
	draft, err := s.log.Draft(ctx, first)
	if err != nil {
		return 0, err
	}
	var written int64
	write := func(b batch.Batch, v verdict) error {
		if v.kept == 0 {
			return nil
		}
		if v.changes(b) {
			horizonMs := batch.NoHorizon
			if v.stamp {
				horizonMs = s.sieve.horizonMs
			}
			thinned, err := b.Rewrite(s.sieve.keeper(b), horizonMs)
			if err != nil {
				return err
			}
			defer thinned.Release()
			b = thinned.Bytes
		}
		written += int64(len(b))
		return draft.Append(ctx, b)
	}
	s.sieve.unmarked = maps.Clone(s.unmarkedAhead[first])
	for next = first; next < end && (written == 0 || written+s.surveyed[next].bytes <= s.mergeBytes); next++ {
		if err := s.sift(ctx, s.ledgers[next], write); err != nil {
			return 0, err
		}
	}
	return next, draft.Swap(ctx, next-first)
}
