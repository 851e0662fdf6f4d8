package share

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/share/internal/window"
)

const (
	// One scan reads scanBytes, and takes in at most scanRecords. A turn makes up to maxScans.
	scanBytes   = 1 << 20
	scanRecords = 1 << 15
	maxScans    = 8
	// missBytes is what a turn reads, beyond the cache, before it delivers what it has.
	missBytes = 8 << 20
)

var keySeed = maphash.MakeSeed()

// deliverKeyed is deliverShared for key_shared. A member's records are scattered, so it gets
// batches that hold only those: whole ones would cost many times their bytes.
func (d *dispatcher) deliverKeyed(ctx context.Context, r *reading) (again bool, err error) {
	var ready []int64
	for scans := 0; ; scans++ {
		from := int64(-1)
		err := d.change(func(w *window.Window) {
			env := d.env()
			if w.NeedsScan(env, r.demand) && w.End() < r.visible.End() {
				from = w.End()
			}
			if from < 0 || scans == maxScans {
				ready = w.Ready(env, r.demand, d.membersLocked(), d.assigned)
			}
		})
		if err != nil {
			return false, err
		}
		if again = from >= 0; !again || scans == maxScans {
			break
		}
		if err := d.scan(ctx, r, from); err != nil {
			return false, err
		}
	}
	// Another member's scan may have seen further than this snapshot does.
	visible, _ := slices.BinarySearch(ready, r.visible.End())
	found, gone, err := d.extract(ctx, r, ready[:visible])
	if len(found)+len(gone) == 0 {
		return again, err
	}
	err = d.change(func(w *window.Window) {
		for _, offset := range gone {
			w.PassOver(offset, offset)
		}
		r.grants = w.AcquireReady(d.env(), r.demand.Member, found)
	})
	if len(r.grants) == 0 {
		entry.Release(r.batches)
		r.batches = nil
	}
	return true, err
}

// scan shows the window the keys of the next records.
func (d *dispatcher) scan(ctx context.Context, r *reading, from int64) error {
	entries, err := r.visible.Read(ctx, from, scanBytes, true)
	defer entry.Release(entries)
	if err != nil || len(entries) == 0 {
		return err
	}
	batches, err := r.describe(ctx, entries)
	var records []window.Record
	to := from
	for i := 0; i < len(batches) && err == nil && len(records) < scanRecords; i++ {
		b := batch.Batch(entries[i].Payload)
		if to = entries[i].End; batches[i].Void || b.Control() {
			continue
		}
		err = b.Walk(func(record batch.Record) bool {
			if len(records) == scanRecords {
				to = record.Offset
				return false
			}
			if record.Offset >= from {
				records = append(records, window.Record{Offset: record.Offset, Key: hashKey(record.Key)})
			}
			return true
		})
	}
	if err != nil {
		return err
	}
	return d.change(func(w *window.Window) { w.Scan(from, to, records) })
}

func hashKey(key []byte) uint64 {
	if key == nil {
		return 0
	}
	return maphash.Bytes(keySeed, key) | 1
}

// extract adds batches with the records at the first of some offsets to a reading.
// It returns those offsets, and the ones that compaction has emptied since they were scanned.
func (d *dispatcher) extract(ctx context.Context, r *reading, offsets []int64) (found, gone []int64, err error) {
	for room, missed := r.room, 0; len(offsets) > 0 && missed < missBytes; {
		whole, read, err := d.batchAt(ctx, r, offsets[0])
		if err != nil {
			return found, gone, err
		}
		n, _ := slices.BinarySearch(offsets, whole.End)
		var kept []int64
		thinned, err := batch.Batch(whole.Payload).Rewrite(func(record batch.Record) bool {
			_, keep := slices.BinarySearch(offsets[:n], record.Offset)
			if keep {
				kept = append(kept, record.Offset)
			}
			return keep
		}, batch.NoHorizon)
		if whole.Buffer.Release(); err != nil {
			return found, gone, err
		}
		if len(thinned.Bytes) > room && (len(found) > 0 || !r.first) {
			thinned.Release()
			break
		}
		for _, offset := range offsets[:n] {
			if _, ok := slices.BinarySearch(kept, offset); !ok {
				gone = append(gone, offset)
			}
		}
		if len(kept) == 0 {
			thinned.Release()
		} else {
			r.batches, room = append(r.batches, entry.Entry{Payload: thinned.Bytes, Buffer: thinned}), room-len(thinned.Bytes)
		}
		found, offsets, missed = append(found, kept...), offsets[n:], missed+read
	}
	return found, gone, nil
}

var errNoBatch = errors.New("the partition has no batch at an offset that was scanned")

// batchAt returns the entry that covers an offset or follows it, for the caller to release, and the bytes read for it.
func (d *dispatcher) batchAt(ctx context.Context, r *reading, offset int64) (e entry.Entry, read int, err error) {
	if e, ok := d.m.batches.find(&d.batches, offset); ok {
		return e, 0, nil
	}
	entries, err := r.visible.Read(ctx, offset, 0, true)
	if len(entries) == 0 {
		return e, 0, errors.Join(err, errNoBatch)
	}
	if _, err := batch.Stored(entries[0].Payload); err != nil {
		entry.Release(entries)
		return e, 0, err
	}
	entry.Release(entries[1:])
	e = d.m.batches.add(&d.batches, entries[0])
	return e, len(e.Payload), nil
}
