package bookie

import "github.com/quiremq/quire/internal/pace"

// runCommitter makes landed flights readable and answers their waiters. The
// lanes never wait for it, so a slow waiter does not hold up the disk.
func (b *Bookie) runCommitter() {
	var landed []*flight
	for {
		b.mu.Lock()
		for len(b.landed) == 0 && !b.drained {
			b.commitWake.Wait()
		}
		landed, b.landed = b.landed, landed[:0]
		b.mu.Unlock()
		if len(landed) == 0 {
			return
		}
		for _, f := range landed {
			b.commit(f)
		}
		clear(landed)
	}
}

func (b *Bookie) commit(f *flight) {
	var indexed int64
	if f.hasGroup && f.err == nil {
		repaired, err := b.catalog.Apply(f.file, &f.group.Group)
		if indexed = f.group.Size; err != nil {
			b.failOn(err)
			f.err = unavailable(err)
		}
		for _, ledger := range repaired {
			b.publishDamage(ledger)
		}
	}

	b.mu.Lock()
	for i := range f.writes {
		if w := &f.writes[i]; w.kind < markWrite {
			b.gate.Settle(w.entry.Ledger, w.ticket, w.stored(), f.outcomeOf(w) == nil)
		}
	}
	b.indexed += indexed
	if b.indexed-b.checkpointed >= checkpointBytes && !b.checkpointing {
		pace.Nudge(b.sweepWanted)
	}
	b.mu.Unlock()

	for i := range f.writes {
		if w := &f.writes[i]; w.waiter != nil {
			w.waiter.Added(w.entry.ID, f.outcomeOf(w))
		}
	}
	clear(f.writes)
	f.writes, f.cost, f.records = f.writes[:0], 0, 0
	flights.Put(f)
}

// publishDamage tells the gate whether the catalog counts a ledger as damaged.
func (b *Bookie) publishDamage(ledger uint64) {
	b.damageMu.Lock()
	defer b.damageMu.Unlock()
	_, damage := b.catalog.Ledger(ledger)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gate.SetDamaged(ledger, damage != nil)
}
