package cleaner

import (
	"math"

	"github.com/quiremq/quire/internal/protocol/batch"
)

// sieve judges batches, which it must be shown in order from the start of the log.
type sieve struct {
	// keys has the committed keys from the first dirty offset up to end.
	keys *keyMap
	end  int64

	nowMs int64
	// horizonMs is for the tombstones and markers that have none yet.
	horizonMs int64
	// unmarked has the producers of which a record is kept that no marker has followed yet.
	unmarked map[int64]struct{}
}

// verdict says what becomes of one batch.
type verdict struct {
	kept int32
	// stamp gives the batch a delete horizon.
	stamp bool
	// expiresMs is when the batch will have more to drop, or 0.
	expiresMs int64
}

func (v verdict) changes(b batch.Batch) bool { return v.kept == 0 || v.kept < b.Records() || v.stamp }

func horizonAfter(nowMs, retentionMs int64) int64 {
	return nowMs + min(retentionMs, math.MaxInt64-nowMs)
}

func endOf(b batch.Batch) int64 { return b.BaseOffset() + int64(b.Count()) }

func (s *sieve) judge(b batch.Batch, aborted bool) (v verdict, err error) {
	// fleeting is set if the batch keeps something that is only there for slow consumers.
	var fleeting bool
	switch {
	case aborted:
		return verdict{}, nil
	case b.Control():
		_, needed := s.unmarked[b.ProducerID()]
		delete(s.unmarked, b.ProducerID())
		if fleeting = !needed; fleeting && endOf(b) <= s.end && s.expired(b) {
			return verdict{}, nil
		}
		v.kept = b.Records()
	case b.BaseOffset() >= s.end:
		v.kept = b.Records()
	default:
		keep := s.keeper(b)
		err = b.Walk(func(r batch.Record) bool {
			if keep(r) {
				v.kept, fleeting = v.kept+1, fleeting || r.Tombstone
			}
			return true
		})
	}
	if v.kept > 0 && b.Transactional() && !b.Control() {
		s.unmarked[b.ProducerID()] = struct{}{}
	}
	// A horizon is the whole batch's, so it waits until all of that is clean.
	if fleeting && endOf(b) <= s.end {
		horizonMs, stamped := b.DeleteHorizon()
		if !stamped {
			horizonMs = s.horizonMs
		}
		v.stamp, v.expiresMs = !stamped, horizonMs
	}
	return v, err
}

func (s *sieve) expired(b batch.Batch) bool {
	horizonMs, stamped := b.DeleteHorizon()
	return stamped && horizonMs <= s.nowMs
}

// keeper returns the test for the records of a batch that is not aborted.
func (s *sieve) keeper(b batch.Batch) func(batch.Record) bool {
	control, expired := b.Control(), s.expired(b)
	return func(r batch.Record) bool {
		switch {
		case control || r.Offset >= s.end:
			return true
		case r.Key == nil, r.Tombstone && expired:
			return false
		}
		return !s.keys.supersedes(r.Key, r.Offset)
	}
}
