package cleaner

import "github.com/quiremq/quire/internal/settings"

const (
	// maxRunLedgers keeps a swap's command small.
	maxRunLedgers = 1024
	// smallBytes is cheap enough to rewrite only to save a ledger.
	smallBytes = 64 << 10
	// Merged records expire with the newest of them, so a merge stays within one
	// of retentionSlices slices of retention.ms, unless segment.ms is longer.
	retentionSlices = 8
)

// run is neighbouring ledgers that become one.
type run struct {
	first, ledgers int
	// bytes estimates what is kept.
	bytes int64
	slice int64
	// changed is set if the run is rewritten.
	changed bool
}

func timeSlice(l Ledger, topic *settings.Topic) int64 {
	if !topic.Delete || topic.RetentionMs < 0 {
		return 0
	}
	return l.NewestMs / max(topic.SegmentMs, topic.RetentionMs/retentionSlices, 1)
}

// merged joins runs up to segmentBytes.
func merged(runs []run, segmentBytes int64) (joined []run) {
	for _, r := range runs {
		for n := len(joined); n > 0 && joined[n-1].joins(r, segmentBytes); n-- {
			before := joined[n-1]
			r = run{first: before.first, ledgers: before.ledgers + r.ledgers, bytes: before.bytes + r.bytes, slice: r.slice, changed: true}
			joined = joined[:n-1]
		}
		joined = append(joined, r)
	}
	return joined
}

func (r run) joins(next run, segmentBytes int64) bool {
	return r.bytes+next.bytes <= segmentBytes && r.ledgers+next.ledgers <= maxRunLedgers && r.slice == next.slice &&
		r.gainsBy(next) && next.gainsBy(r)
}

// gainsBy lets a ledger with nothing to drop be rewritten only if it grows by
// half, which can happen to its records only a logarithmic number of times.
func (r run) gainsBy(other run) bool { return r.changed || r.bytes <= max(smallBytes, 2*other.bytes) }
