package bookie

import (
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

// checkReadBytes is how far the checker reads ahead, as recovery adds come in runs.
const checkReadBytes = 256 << 10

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
