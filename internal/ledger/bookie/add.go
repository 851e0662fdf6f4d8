package bookie

import (
	"context"

	"github.com/quiremq/quire/internal/entry"
)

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
