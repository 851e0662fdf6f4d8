package bookie

import (
	"context"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

// checkReadBytes is how far the checker reads ahead, as recovery adds come in runs.
const checkReadBytes = 256 << 10

// Add implements entry.Bookie. A payload without a Buffer must not change until
// the waiter is called. Waiters are called one at a time.
func (b *Bookie) Add(add entry.Add, waiter entry.AddWaiter) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refusalLocked(); err != nil {
		return err
	}
	ticket, err := b.gate.Admit(&add, b.config.Metadata())
	if err != nil {
		return err
	}
	b.adds++
	add.Entry.Buffer.Retain()
	w := write{kind: entryWrite, entry: add.Entry, ticket: ticket, waiter: waiter}
	if ticket.MayBeHeld {
		b.unchecked = append(b.unchecked, w)
		b.checkWake.Signal()
	} else {
		b.enqueueLocked(w)
	}
	return nil
}

// Fence implements entry.Bookie.
func (b *Bookie) Fence(ctx context.Context, target entry.Target, ledger uint64) (int64, error) {
	synced, err := b.startFence(target, ledger)
	if synced != nil {
		select {
		case err = <-synced:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return entry.None, err
	}
	l, _ := b.catalog.Ledger(ledger)
	return l.LAC, nil
}

// startFence returns nil and no error if the fence is durable already.
func (b *Bookie) startFence(target entry.Target, ledger uint64) (outcome, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refusalLocked(); err != nil {
		return nil, err
	}
	ticket, durable, err := b.gate.Fence(target, ledger)
	if durable || err != nil {
		return nil, err
	}
	synced := make(outcome, 1)
	b.enqueueLocked(note(ledger, ticket, synced))
	return synced, nil
}

// CheckUnfenced implements entry.Bookie.
func (b *Bookie) CheckUnfenced(_ context.Context, target entry.Target, ledger uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refusalLocked(); err != nil {
		return err
	}
	return b.gate.CheckUnfenced(target, ledger, b.config.Metadata())
}

// outcome is a waiter with room for all the answers that it will get.
type outcome chan error

func (o outcome) Added(_ int64, err error) { o <- err }

// runChecker answers the recovery adds of which there is a good, synced copy,
// and queues the others.
func (b *Bookie) runChecker() {
	for {
		b.mu.Lock()
		for len(b.unchecked) == 0 && !b.closing {
			b.checkWake.Wait()
		}
		writes := b.unchecked
		b.unchecked = nil
		b.mu.Unlock()
		if len(writes) == 0 {
			return
		}
		var held []entry.Entry
		for _, w := range writes {
			e := &w.entry
			if !covers(held, e) {
				entry.Release(held)
				// Whatever keeps the copy from being read, a new one is the answer.
				held, _ = b.find(&entry.Read{Ledger: e.Ledger, Seek: entry.ByID, Key: e.ID, Last: maxID, MaxBytes: checkReadBytes})
			}
			b.resolve(w, covers(held, e))
		}
		entry.Release(held)
	}
}

func covers(run []entry.Entry, e *entry.Entry) bool {
	return len(run) > 0 && run[0].Ledger == e.Ledger && run[0].ID <= e.ID && e.ID <= run[len(run)-1].ID
}

func (b *Bookie) resolve(w write, held bool) {
	e := &w.entry
	stored, damage := b.catalog.Ledger(e.Ledger)
	// Only a write ends recorded damage, even if the entry now reads well.
	held = held && !damage.Touches(decide.Span{First: e.ID, Last: e.ID})
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.gate.Duplicate(e.Ledger, &w.ticket, held, stored.AuthorizedAt) {
	case decide.WriteEntry:
	case decide.WriteNote:
		w.kind = noteWrite
	case decide.Acknowledge:
		w.kind = heldWrite
	case decide.RefuseAsFull:
		w.kind = refusedWrite
	}
	if w.kind != entryWrite {
		e.Buffer.Release()
		e.Payload, e.Buffer = nil, nil
	}
	b.enqueueLocked(w)
}
