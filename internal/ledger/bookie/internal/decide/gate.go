// Package decide holds a bookie's decisions as step functions: what to admit,
// when a fence holds, what may be a duplicate, what to drop, what damage means
// and which files to clean. It has no goroutine, clock, lock or I/O.
//
// Its driver writes what is admitted in the order of admission, and reports
// each outcome once, after the write is synced and readable or has failed.
package decide

import (
	"fmt"
	"math"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	// MaxQueuedBytes bounds what is admitted and not settled, as does maxQueuedWrites.
	MaxQueuedBytes  = 512 << 20
	maxQueuedWrites = 1 << 20
	// urgentWrites is room beyond that for fences and the cleaner.
	urgentWrites = 1 << 18

	// nobody is in no ensemble, so a ledger is released from it as soon as it
	// is closed or deleted.
	nobody entry.BookieID = 0
)

var (
	errQueueFull = fmt.Errorf("%w: too many writes are waiting", entry.ErrUnavailable)
	errViewLags  = fmt.Errorf("%w: its metadata has not caught up", entry.ErrUnavailable)
	// ErrDropped is the answer about a ledger that this bookie no longer has a part in.
	ErrDropped = fmt.Errorf("%w: the ledger was deleted here", entry.ErrUnavailable)
)

// View is one immutable state of the cluster's metadata.
type View interface {
	// Index is the Raft index of the last command in the view.
	Index() uint64
	ClusterID() string
	// Released reports whether the ledger was created and is now absent, or is
	// closed and does not name the bookie. No ledger names bookie 0.
	Released(ledger uint64, bookie entry.BookieID) bool
	// Uncertain reports whether commands that a restore has lost may have released the ledger.
	Uncertain(ledger uint64) bool
}

type ledger struct {
	logfile.Standing
	// last is the highest entry that is synced.
	last int64
	// unsettled counts the admitted writes. They keep the ledger from being dropped.
	unsettled int32
	// Standing.Fenced holds from a fence's admission, and fenceSynced from its sync.
	fenceSynced, damaged, dropping bool
}

// Gate decides what reaches the log.
type Gate struct {
	Space Space

	cluster string
	bookie  entry.BookieID
	// floor is the newest view that dropped a ledger. An older one may not know
	// that it was deleted.
	floor uint64
	// suspectThrough bounds the ledgers that may have lost entries or a fence unnoticed.
	suspectThrough uint64
	ledgers        map[uint64]ledger
	queuedBytes    int64
	queuedWrites   int
	// lookAgain says that a ledger may be droppable even if the view has not changed.
	lookAgain bool
}

// NewGate returns a gate that knows no ledger.
func NewGate(cluster string, bookie entry.BookieID, floor, suspectThrough uint64) *Gate {
	return &Gate{cluster: cluster, bookie: bookie, floor: floor, suspectThrough: suspectThrough, ledgers: map[uint64]ledger{}}
}

// Restore tells the gate of a ledger on the disk.
func (g *Gate) Restore(id uint64, standing logfile.Standing, last int64, damaged bool) {
	g.ledgers[id] = ledger{Standing: standing, last: last, fenceSynced: standing.Fenced, damaged: damaged}
}

// Ticket is the permission to write, to be handed back to Settle.
type Ticket struct {
	// Standing must be stored with the write.
	logfile.Standing
	// Cost is the write's estimated size on disk.
	Cost int32
	// MayBeHeld says that the driver must look for a good copy, and ask Duplicate.
	MayBeHeld bool
	// class is what such an add counts as if there is none.
	class Class
}

// CheckTarget refuses a request that is meant for someone else or names no ledger.
func (g *Gate) CheckTarget(target entry.Target, id uint64) error {
	if target.Bookie != g.bookie || target.Cluster != g.cluster {
		return entry.ErrWrongBookie
	}
	if id == 0 {
		return fmt.Errorf("ledger id %d is not valid", id)
	}
	return nil
}

func (g *Gate) lookUp(id uint64) (l ledger, known bool) {
	if l, known = g.ledgers[id]; !known {
		l.last = entry.None
	}
	return l, known
}

// Admit decides on an add. A duplicate of an unsynced add is written like any
// other, so that its answer waits for a sync.
func (g *Gate) Admit(add *entry.Add, view View) (Ticket, error) {
	e := &add.Entry
	if err := g.CheckTarget(add.Target, e.Ledger); err != nil {
		return Ticket{}, err
	}
	if e.ID < 0 || e.ID == math.MaxInt64 || len(e.Payload) > entry.MaxPayloadBytes {
		return Ticket{}, fmt.Errorf("cannot store entry %d of %d bytes: ids start at 0, and payloads end at %d bytes", e.ID, len(e.Payload), entry.MaxPayloadBytes)
	}
	l, known := g.lookUp(e.Ledger)
	var err error
	switch {
	case !add.Recovery:
		err = g.checkOpen(add.Target, e.Ledger, l, view)
		l.Vetted = true
	case l.dropping:
		err = ErrDropped
	case !known:
		err = g.checkNotReleased(add.Target, e.Ledger, g.bookie, view, entry.ErrFenced)
	}
	if err != nil {
		return Ticket{}, err
	}
	class := Ordinary
	if add.Reserved {
		class = Reserved
	}
	ifWritten := class
	if add.Recovery && e.ID <= l.last {
		class = duplicate
	}
	l.AuthorizedAt = max(l.AuthorizedAt, add.AuthorizedAt)
	ticket, err := g.issue(e.Ledger, l, class, logfile.RecordOverhead+len(e.Payload))
	ticket.MayBeHeld, ticket.class = class == duplicate, ifWritten
	return ticket, err
}

// CheckUnfenced returns nil only if the ledger's writer may go on.
func (g *Gate) CheckUnfenced(target entry.Target, id uint64, view View) error {
	if err := g.CheckTarget(target, id); err != nil {
		return err
	}
	l, _ := g.lookUp(id)
	// Damage of known extent cannot hide a fence.
	l.damaged = false
	return g.checkOpen(target, id, l, view)
}

func (g *Gate) checkOpen(target entry.Target, id uint64, l ledger, view View) error {
	switch {
	case l.Fenced || l.dropping:
		return entry.ErrFenced
	case l.damaged || id <= g.suspectThrough:
		return entry.ErrDamaged
	case l.Vetted:
		return nil
	}
	// The ledger may have been dropped here, fence and all, and since then even
	// have come back through repair. If so it is closed or deleted.
	return g.checkNotReleased(target, id, nobody, view, entry.ErrFenced)
}

func (g *Gate) checkNotReleased(target entry.Target, id uint64, from entry.BookieID, view View, refusal error) error {
	if !g.trusts(view) {
		return errViewLags
	}
	if view.Index() >= target.AuthorizedAt && view.Released(id, from) {
		return refusal
	}
	return nil
}

func (g *Gate) trusts(view View) bool {
	return view != nil && view.ClusterID() == g.cluster && view.Index() >= g.floor
}

// Fence refuses ordinary adds from now on. Unless the fence is durable already,
// the caller must write a note with the ticket before it answers.
func (g *Gate) Fence(target entry.Target, id uint64) (ticket Ticket, durable bool, err error) {
	if err := g.CheckTarget(target, id); err != nil {
		return Ticket{}, false, err
	}
	l, known := g.lookUp(id)
	if l.dropping {
		return Ticket{}, false, ErrDropped
	}
	if l.fenceSynced {
		return Ticket{}, true, nil
	}
	g.lookAgain = g.lookAgain || !known
	l.Fenced, l.AuthorizedAt = true, max(l.AuthorizedAt, target.AuthorizedAt)
	ticket, err = g.issue(id, l, Fencing, 0)
	return ticket, false, err
}

// Vouch keeps views older than the target's from dropping a ledger. It returns a
// ticket for a note unless the authority that is stored does so already.
func (g *Gate) Vouch(target entry.Target, id, storedAuthority uint64) (ticket Ticket, needed bool, err error) {
	l, known := g.lookUp(id)
	if l.dropping {
		return Ticket{}, false, ErrDropped
	}
	if !known || storedAuthority >= target.AuthorizedAt {
		return Ticket{}, false, nil
	}
	l.AuthorizedAt = max(l.AuthorizedAt, target.AuthorizedAt)
	ticket, err = g.issue(id, l, Fencing, 0)
	return ticket, err == nil, err
}

// Carry admits the cleaner's copy of a record, or with no bytes of a note. It
// returns ErrDropped if the ledger needs neither any more.
func (g *Gate) Carry(id uint64, recordBytes int) (Ticket, error) {
	l, known := g.lookUp(id)
	if !known || l.dropping {
		return Ticket{}, ErrDropped
	}
	return g.issue(id, l, Cleaning, recordBytes)
}

func (g *Gate) issue(id uint64, l ledger, class Class, recordBytes int) (Ticket, error) {
	cost := int64(recordBytes + logfile.ItemOverhead)
	if g.queuedWrites >= maxQueuedWrites+urgentWrites ||
		class < Fencing && (g.queuedWrites >= maxQueuedWrites || g.queuedBytes+cost > MaxQueuedBytes) {
		return Ticket{}, errQueueFull
	}
	if !g.Space.claim(class, cost) {
		return Ticket{}, entry.ErrFull
	}
	g.queuedWrites++
	g.queuedBytes += cost
	l.unsettled++
	g.ledgers[id] = l
	return Ticket{Standing: l.Standing, Cost: int32(cost)}, nil
}

// Action is what becomes of an add that may be a duplicate.
type Action uint8

// The actions.
const (
	Acknowledge Action = iota
	WriteNote
	WriteEntry
	RefuseAsFull
)

// Duplicate decides on an add whose ticket says MayBeHeld, given whether a good
// copy is synced and the authority that is stored for its ledger.
func (g *Gate) Duplicate(id uint64, ticket *Ticket, held bool, storedAuthority uint64) Action {
	switch {
	case !held && g.Space.Room(ticket.class) < 0:
		return RefuseAsFull
	case !held:
		return WriteEntry
	case storedAuthority < ticket.AuthorizedAt:
		// Else an older view could drop the copy after a restart. The note
		// replaces the ledger's last, so it must know of any fence since admission.
		ticket.Standing = g.ledgers[id].Standing
		return WriteNote
	}
	return Acknowledge
}

// Settle takes a ticket back. stored is the entry's id, or entry.None for a
// note; it counts only if synced.
func (g *Gate) Settle(id uint64, ticket Ticket, stored int64, synced bool) {
	g.queuedWrites--
	g.queuedBytes -= int64(ticket.Cost)
	l := g.ledgers[id]
	l.unsettled--
	if synced {
		l.last = max(l.last, stored)
		l.fenceSynced = l.fenceSynced || stored == entry.None && ticket.Fenced
	}
	g.ledgers[id] = l
}

// SetDamaged starts or ends the refusal of a ledger's ordinary adds.
func (g *Gate) SetDamaged(id uint64, damaged bool) {
	if l, known := g.ledgers[id]; known {
		l.damaged = damaged
		g.ledgers[id] = l
	}
}

// Absent returns the answer to a read that matched nothing and met no damage:
// entry.ErrNoSuchEntry only if that is certain.
func (g *Gate) Absent(target entry.Target, id uint64, view View) error {
	l, _ := g.lookUp(id)
	switch {
	case id <= g.suspectThrough:
		return entry.ErrDamaged
	case l.dropping:
		return ErrDropped
	case !l.Vetted:
		if err := g.checkNotReleased(target, id, g.bookie, view, ErrDropped); err != nil {
			return err
		}
		if g.floor != 0 && view.Uncertain(id) { // It may have been here, and been dropped.
			return entry.ErrDamaged
		}
	}
	return entry.ErrNoSuchEntry
}
