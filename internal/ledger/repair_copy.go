package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
)

const (
	// A batch is small, so that it adds little to the wait of a producer's add.
	copyBatchBytes   = 512 << 10
	copyBatchEntries = 2048
	// entryCopyCost is about what an entry takes on a disk beside its payload.
	entryCopyCost = 128
)

// copy sends each bookie its entries. One that fails drops out, and the others go on.
func (m *mending) copy(ctx context.Context, copies map[entry.BookieID]repair.Spans) (failures error) {
	var wanted repair.Spans
	for _, spans := range copies {
		wanted = wanted.With(spans)
	}
	for next := int64(0); len(copies) > 0; {
		var batch []entry.Entry
		var err error
		if batch, next, err = m.fetch(ctx, wanted, next); err != nil || len(batch) == 0 {
			return errors.Join(failures, err)
		}
		refusals, err := m.send(ctx, batch, copies)
		if err == nil {
			m.countCopied(batch, copies, refusals)
		}
		if entry.Release(batch); err != nil {
			return err
		}
		for id, refusal := range refusals {
			failures = errors.Join(failures, fmt.Errorf("copy to bookie %x: %w", id, refusal))
		}
		maps.DeleteFunc(copies, func(id entry.BookieID, _ repair.Spans) bool { return refusals[id] != nil })
	}
	return failures
}

func (m *mending) countCopied(batch []entry.Entry, copies map[entry.BookieID]repair.Spans, refusals map[entry.BookieID]error) {
	for id, spans := range copies {
		for i := range batch {
			if refusals[id] == nil && spans.Has(batch[i].ID) {
				m.totals.repaired.Add(int64(len(batch[i].Payload)))
			}
		}
	}
}

// fetch reads a batch of the wanted entries from next on, and returns where to go on.
func (m *mending) fetch(ctx context.Context, wanted repair.Spans, next int64) (batch []entry.Entry, _ int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r := m.newReader(m.ledger, m.ledger.End.LastEntry)
	for room := copyBatchBytes; room > 0 && len(batch) < copyBatchEntries; {
		span, ok := wanted.From(next)
		if !ok {
			break
		}
		read := entry.Read{Seek: entry.ByID, Key: span.First, Last: min(span.Last, span.First+copyBatchEntries-1), MaxBytes: room}
		found, err := r.ask(ctx, r.inOrder(m.held.Holders(span.First)), read, func(e *entry.Entry) bool { return e.ID == span.First })
		// An entry that turns out damaged is left for the next survey to show.
		if err != nil && !errors.Is(err, entry.ErrDamaged) {
			entry.Release(batch)
			return nil, 0, err
		}
		batch, next, room = append(batch, found...), span.First+max(int64(len(found)), 1), room-entry.PayloadBytes(found)
	}
	return batch, next, nil
}

type copyOutcome struct {
	to  entry.BookieID
	err error
}

// copyWaiter's channel has room for all the outcomes of a batch.
type copyWaiter struct {
	to       entry.BookieID
	outcomes chan<- copyOutcome
}

func (w copyWaiter) Added(_ int64, err error) { w.outcomes <- copyOutcome{w.to, err} }

// send waits until each bookie has synced its part of a batch, and returns the refusals.
func (m *mending) send(ctx context.Context, batch []entry.Entry, copies map[entry.BookieID]repair.Spans) (map[entry.BookieID]error, error) {
	var cost int64
	for _, spans := range copies {
		for i := range batch {
			if spans.Has(batch[i].ID) {
				cost += int64(len(batch[i].Payload)) + entryCopyCost
			}
		}
	}
	if err := m.repairs.rate.Wait(ctx, cost); err != nil {
		return nil, err
	}

	refusals, outcomes, sent := map[entry.BookieID]error{}, make(chan copyOutcome, len(batch)*len(copies)), 0
	for id, spans := range copies {
		bookie, target, err := m.reach(id, m.ledger)
		if err == nil && !bookie.HasRoom() {
			err = entry.ErrFull // What is left is for the writes already on their way.
		}
		for i := 0; i < len(batch) && err == nil; i++ {
			if spans.Has(batch[i].ID) {
				if err = bookie.Add(entry.Add{Target: target, Entry: batch[i], Recovery: true}, copyWaiter{id, outcomes}); err == nil {
					sent++
				}
			}
		}
		if err != nil {
			refusals[id] = err
		}
	}
	for range sent {
		select {
		case o := <-outcomes:
			if o.err != nil {
				refusals[o.to] = o.err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return refusals, nil
}

// verify reads copies through, so that their bookies record any damage.
func (m *mending) verify(ctx context.Context, kept map[entry.BookieID]repair.Spans) error {
	for id, spans := range kept {
		if err := m.failures[id]; err != nil {
			return err
		}
		for span, ok := spans.From(0); ok; span, ok = spans.From(span.First) {
			call, cancel := context.WithTimeout(ctx, callTimeout)
			found, err := m.read(call, id, m.ledger, entry.Read{Seek: entry.ByID, Key: span.First, Last: span.Last, MaxBytes: copyBatchBytes})
			cancel()
			cost := int64(entry.PayloadBytes(found) + len(found)*entryCopyCost)
			if entry.Release(found); err != nil && !errors.Is(err, entry.ErrDamaged) {
				return err
			}
			if err := m.repairs.rate.Wait(ctx, cost); err != nil {
				return err
			}
			span.First += max(int64(len(found)), 1)
		}
	}
	return nil
}
