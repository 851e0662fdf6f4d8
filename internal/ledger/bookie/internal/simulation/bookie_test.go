package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
)

// bookie drives the real gate over a store, in the order that package bookie does.
type bookie struct {
	*process
	*store
	w    *world
	node int32

	gate *decide.Gate
	// queue waits for the disk, which has one group on its way at a time.
	queue             []write
	writing, dropping bool
}

type write struct {
	entry  entry.Entry
	ticket decide.Ticket
	action decide.Action
	done   func(error)
}

func note(ledger uint64, ticket decide.Ticket, done func(error)) write {
	return write{entry: entry.Entry{Header: entry.Header{Ledger: ledger}}, ticket: ticket, action: decide.WriteNote, done: done}
}

// stored returns the id of the entry that the write stores, or entry.None for a note.
func (w *write) stored() int64 {
	if w.action == decide.WriteNote {
		return entry.None
	}
	return w.entry.ID
}

// death is a way for a bookie to crash.
type death string

const (
	killed   death = "is killed"
	powerCut death = "loses power"
	wiped    death = "is wiped"
)

func newBookie(w *world, node int32) *bookie {
	b := &bookie{process: w.newProcess(fmt.Sprint("bookie", node)), w: w, node: node}
	b.viewChanged = b.dropReleased
	b.start()
	return b
}

func (b *bookie) start() {
	w := b.w
	if b.store == nil {
		w.incarnations = append(w.incarnations, b)
		b.store = newStore(w, entry.BookieID(len(w.incarnations)))
		b.name = fmt.Sprint("bookie", b.id)
		w.meta.register(&metapb.Node{Id: b.node, Bookie: b.id})
	}
	// A replica starts at its last snapshot, however old.
	b.up, b.view = true, oneOf(w, w.meta.views...)
	w.logf(b.process, "starts as node %d, with view #%d and floor #%d", b.node, b.view.Index(), b.floor)
	w.after(b.process, w.meta.lag(), func() { b.follow(w.meta.view()) })

	b.replay()
	b.gate = decide.NewGate(clusterID, b.id, b.floor, 0)
	b.gate.Space.Measure(decide.Measurement{Total: 1 << 40, Free: 1 << 40})
	for id, l := range b.held {
		b.gate.Restore(id, l.Standing, l.last, false)
	}
	b.queue, b.writing, b.dropping = nil, false, false
	w.checkAllCopies()
	b.dropReleased()
}

func (b *bookie) crash(how death, outage time.Duration) {
	if !b.up {
		return
	}
	b.w.logf(b.process, "%s", how)
	b.up, b.pausedUntil = false, 0
	b.life++
	switch how {
	case killed:
		b.disk = b.disk.Kill()
	case powerCut:
		b.disk = b.disk.Crash()
	case wiped:
		b.w.tally[diskWiped]++
		b.store = nil
	}
	b.w.after(nil, outage, b.start)
}

func (b *bookie) add(add entry.Add, reply func(error)) {
	ticket, err := b.gate.Admit(&add, b.view)
	if err != nil {
		reply(err)
		return
	}
	e := add.Entry
	wr := write{entry: e, ticket: ticket, action: decide.WriteEntry, done: func(err error) {
		if err == nil {
			b.w.acknowledged(b.id, &e, !add.Recovery)
		}
		reply(err)
	}}
	if !ticket.MayBeHeld {
		b.enqueue(wr)
		return
	}
	b.w.after(b.process, b.diskTime(), func() {
		wr.action = b.gate.Duplicate(e.Ledger, &wr.ticket, len(b.find(e.Ledger, e.ID, e.ID)) > 0, b.ledger(e.Ledger).AuthorizedAt)
		b.enqueue(wr)
	})
}

func (b *bookie) fence(target entry.Target, ledger uint64, reply func(lac int64, err error)) {
	w := b.w
	answer := func(err error) {
		reply(b.ledger(ledger).lac, err)
		if w.mishap(w.cutsAfterFence) {
			w.after(b.process, w.upTo(100*time.Microsecond), func() { b.crash(powerCut, w.upTo(time.Millisecond)) })
		}
	}
	ticket, durable, err := b.gate.Fence(target, ledger)
	if durable || err != nil {
		reply(b.ledger(ledger).lac, err)
		return
	}
	if w.sabotage == fenceAnsweredBeforeSync {
		answer(nil)
		b.enqueue(note(ledger, ticket, func(error) {}))
		return
	}
	b.enqueue(note(ledger, ticket, answer))
}

func (b *bookie) read(read entry.Read, reply func([]entry.Entry, error)) {
	if read.Fence {
		read.Fence = false
		b.fence(read.Target, read.Ledger, func(_ int64, err error) {
			if err != nil {
				reply(nil, err)
			} else {
				b.read(read, reply)
			}
		})
		return
	}
	if err := b.gate.CheckTarget(read.Target, read.Ledger); err != nil {
		reply(nil, err)
		return
	}
	if found := b.find(read.Ledger, read.Key, read.Last); len(found) > 0 {
		reply(found, nil)
		return
	}
	err := b.gate.Absent(read.Target, read.Ledger, b.view)
	if errors.Is(err, entry.ErrNoSuchEntry) {
		b.w.denied(b.id, read.Ledger, read.Key)
	}
	reply(nil, err)
}

func (b *bookie) holdings(target entry.Target, ledger uint64, reply func([]entry.Span, error)) {
	if err := b.gate.CheckTarget(target, ledger); err != nil {
		reply(nil, err)
		return
	}
	answer := func(err error) {
		var held repair.Spans
		for _, run := range b.ledger(ledger).runs {
			held = append(held, entry.Span{First: run.First, Last: run.Last()})
		}
		reply(held.With(nil), err)
	}
	if ticket, needed, err := b.gate.Vouch(target, ledger, b.ledger(ledger).AuthorizedAt); needed {
		b.enqueue(note(ledger, ticket, answer))
	} else {
		answer(err)
	}
}

func (b *bookie) diskTime() time.Duration {
	if b.w.mishap(b.w.slowSyncs) {
		return b.w.upTo(requestTimeout / 2)
	}
	return b.w.upTo(200 * time.Microsecond)
}

func (b *bookie) enqueue(wr write) {
	b.queue = append(b.queue, wr)
	b.writeGroup()
}

// writeGroup takes all that is waiting to the disk, and answers it after the sync.
func (b *bookie) writeGroup() {
	if b.writing || len(b.queue) == 0 {
		return
	}
	writes := b.queue
	b.queue, b.writing = nil, true
	group := b.append(writes)
	b.w.after(b.process, b.diskTime(), func() {
		b.sync(group)
		if b.w.trace != nil {
			b.w.logf(b.process, "has synced%s", describe(group))
		}
		for i := range writes {
			wr := &writes[i]
			b.gate.Space.Wrote(int64(wr.ticket.Cost), 0)
			b.gate.Settle(wr.entry.Ledger, wr.ticket, wr.stored(), true)
		}
		for i := range writes {
			writes[i].done(nil)
		}
		b.writing = false
		b.writeGroup()
		if b.gate.LookAgain() {
			b.dropReleased()
		}
	})
}

func describe(g *logfile.Group) (text string) {
	for _, it := range g.Items {
		if it.Count == 0 {
			text += fmt.Sprintf(" L%d%+v", it.Ledger, it.Standing)
		} else {
			text += fmt.Sprintf(" L%d:%d-%d", it.Ledger, it.First, it.Last())
		}
	}
	return text
}

// ledgers lists what is stored, in order.
func (b *bookie) ledgers() []uint64 {
	ids := make([]uint64, 0, len(b.held))
	for id := range b.held {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}

// dropReleased takes the steps of a drop, with time for a crash between them.
func (b *bookie) dropReleased() {
	if b.dropping {
		return
	}
	w, view := b.w, b.view
	condemned := b.gate.Condemn(view, b.gate.Ledgers())
	if len(condemned) == 0 {
		return
	}
	slices.Sort(condemned)
	b.dropping = true
	w.after(b.process, b.diskTime(), func() {
		w.logf(b.process, "drops ledgers %v in view #%d", condemned, view.Index())
		w.tally[ledgerDropped]++
		b.floor = view.Index()
		durably := b.drop(condemned)
		w.after(b.process, w.upTo(requestTimeout), durably)
		b.gate.Forget(condemned)
		for _, id := range condemned {
			w.checkCopies(w.meta.view().Ledger(id))
		}
		b.dropping = false
		b.dropReleased()
	})
}
