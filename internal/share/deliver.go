package share

import (
	"context"
	"errors"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/share/internal/window"
)

// maxRounds bounds the reads of one turn that yield nothing to deliver, as those of aborted transactions do.
const maxRounds = 8

// reading is one fetch's turn at one partition.
type reading struct {
	*source
	demand window.Demand
	// room is in bytes. With first, the first batch may exceed it.
	room  int
	first bool

	grants  []Grant
	batches []entry.Entry
	blocked bool
}

// bytesOnOffer estimates what a fetch could get, up to enough.
func (d *dispatcher) bytesOnOffer(s *ledger.Snapshot, enough int) int {
	from := s.End()
	// One that has ended offers nothing, and says why when it is read.
	_ = d.change(func(w *window.Window) {
		if from = w.End(); w.HasReady() {
			from = -1
		}
	})
	if from < 0 {
		return enough
	}
	return int(min(s.BytesBetween(from, s.End()), int64(enough)))
}

// deliver acquires records for a reading.
func (d *dispatcher) deliver(ctx context.Context, r *reading) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-d.life.Done():
		return d.failure()
	case <-ctx.Done():
		return nil
	}
	round := d.deliverShared
	if d.window.Keyed() {
		round = d.deliverKeyed
	}
	again, err := true, error(nil)
	for i := 0; i < maxRounds && again && err == nil && len(r.grants) == 0; i++ {
		again, err = round(ctx, r)
	}
	// Retention or compaction may have taken the snapshot's ledgers away.
	if err != nil && (errors.Is(err, ledger.ErrOutOfRange) || r.visible.Superseded()) {
		again, err = true, nil
	}
	return errors.Join(err, d.change(func(w *window.Window) {
		if len(r.grants) > 0 {
			return
		}
		if r.blocked = w.Holds(r.demand.Member) && w.Blocked(d.env(), r.visible.End()); again {
			d.wakeLocked()
		}
		if w.Changed() {
			pace.Nudge(d.due)
		}
	}))
}

// deliverShared reports whether the window has moved, so that another round may find more.
func (d *dispatcher) deliverShared(ctx context.Context, r *reading) (again bool, err error) {
	var from, last int64
	var wanted bool
	if err := d.change(func(w *window.Window) { from, last, wanted = w.Wanted(d.env(), r.demand) }); err != nil || !wanted || from >= r.visible.End() {
		return false, err
	}
	entries, err := r.readThrough(ctx, from, last)
	defer func() { entry.Release(entries) }()
	if len(entries) == 0 {
		return false, err
	}
	batches, err := r.describe(ctx, entries)
	if err != nil {
		return false, err
	}
	if err := d.change(func(w *window.Window) { r.grants = w.Acquire(d.env(), r.demand, from, batches) }); err != nil || len(r.grants) == 0 {
		return true, err
	}
	first, last := r.grants[0].First, r.grants[len(r.grants)-1].Last
	for i, b := range batches {
		if b.Last >= first && b.First <= last {
			entries[i].Buffer.Retain()
			r.batches = append(r.batches, entries[i])
		}
	}
	if len(r.batches) > 0 {
		// The disk can work while the client does. The next turn most likely wants as much again.
		r.visible.ReadAhead(r.batches[len(r.batches)-1].End, payloadBytes(r.batches))
		return false, nil
	}
	// They all lie between two batches, where compaction has left nothing.
	return true, d.change(func(w *window.Window) {
		w.TakeBack(r.demand.Member, r.grants)
		w.PassOver(first, last)
		r.grants = nil
	})
}

// readThrough reads little more than the batches from one offset to another, as far as there is room.
func (r *reading) readThrough(ctx context.Context, from, last int64) (entries []entry.Entry, err error) {
	for room := r.room; from <= last && from < r.visible.End(); {
		likely := int(min(r.visible.BytesBetween(from, last+1), int64(room)))
		more, err := r.visible.Read(ctx, from, likely, true)
		size := payloadBytes(more)
		if err != nil || len(more) == 0 || size > room && (len(entries) > 0 || !r.first) {
			entry.Release(more)
			return entries, err
		}
		if entries, from, room = append(entries, more...), more[len(more)-1].End, room-size; room <= 0 {
			break
		}
	}
	return entries, nil
}

// describe finds the batches that are empty, or aborted where the group sees only committed ones.
func (r *reading) describe(ctx context.Context, entries []entry.Entry) ([]window.Batch, error) {
	var aborted []partition.Aborted
	if end := entries[len(entries)-1].End; r.committed {
		var err error
		if aborted, err = r.contents.Aborted(ctx, max(entries[0].First, r.visible.Start()), end); err != nil {
			return nil, err
		}
	}
	batches := make([]window.Batch, len(entries))
	aborting := make(map[int64]bool)
	for i := range entries {
		b, err := batch.Stored(entries[i].Payload)
		if err != nil {
			return nil, err
		}
		batches[i] = window.Batch{First: b.BaseOffset(), Last: b.BaseOffset() + int64(b.Count()) - 1, Void: b.Records() == 0}
		for len(aborted) > 0 && aborted[0].First <= batches[i].Last {
			aborting[aborted[0].ProducerID], aborted = true, aborted[1:]
		}
		if b.Control() {
			delete(aborting, b.ProducerID())
		} else if b.Transactional() && aborting[b.ProducerID()] {
			batches[i].Void = true
		}
	}
	return batches, nil
}
