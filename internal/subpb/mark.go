// Package subpb holds what coordinators and partitions' owners say about subscriptions.
package subpb

import "github.com/quiremq/quire/internal/runs"

// NoStart is the start of a subscription that has never read the partition.
const NoStart = -1

// Mark is a Range without its offsets.
type Mark struct {
	State        State
	Deliveries   int32
	Holder       string
	LockEndsAtMs int64
}

// Mark returns what the range says of its offsets.
func (r *Range) Mark() Mark {
	return Mark{State: r.State, Deliveries: r.Deliveries, Holder: string(r.Holder), LockEndsAtMs: r.LockEndsAtMs}
}

// ProgressOf encodes a cursor and the marks from it on.
func ProgressOf(start int64, marks *runs.Map[Mark]) *Progress {
	p := &Progress{Start: start}
	for r := range marks.Between(start, marks.End()) {
		m := r.Value
		p.Ranges = append(p.Ranges, &Range{
			First: r.First, Last: r.Last, State: m.State, Deliveries: m.Deliveries, Holder: []byte(m.Holder), LockEndsAtMs: m.LockEndsAtMs,
		})
	}
	return p
}
