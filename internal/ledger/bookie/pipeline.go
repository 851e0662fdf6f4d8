package bookie

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// laneCount lets one group be packed while another is written.
	laneCount = 2
	// maxGroupBytes and maxGroupWrites bound a group of several writes.
	maxGroupBytes  = 16<<20 - 64<<10
	maxGroupWrites = 8192
	// A group of packAheadBytes is packed while the one before is written, and is never spaced.
	packAheadBytes = 2 << 20
	// Spaced groups start this long apart, divided by the cores: their wake-ups then take about a tenth of those.
	spacingPerCore = 2 * time.Millisecond
	// idleMarkDelay is how long the last group may lack a later one that marks it as synced.
	idleMarkDelay = 100 * time.Millisecond

	// checkpointBytes of log start a checkpoint, and at maxReplayBytes writes wait for it.
	checkpointBytes = 128 << 20
	maxReplayBytes  = 4 * checkpointBytes
)

type writeKind uint8

const (
	entryWrite writeKind = iota
	// noteWrite stores the ticket's standing.
	noteWrite
	// heldWrite and refusedWrite only have a ticket to settle and a waiter to answer.
	heldWrite
	refusedWrite
	// markWrite has no ticket, and makes a group even if that is empty.
	markWrite
	// rollWrite is a markWrite that starts a new file.
	rollWrite
)

type write struct {
	entry  entry.Entry
	ticket decide.Ticket
	// waiter is nil only for a markWrite.
	waiter entry.AddWaiter
	kind   writeKind
}

func note(ledger uint64, ticket decide.Ticket, waiter entry.AddWaiter) write {
	return write{kind: noteWrite, entry: entry.Entry{Header: entry.Header{Ledger: ledger, ID: entry.None}}, ticket: ticket, waiter: waiter}
}

// stored returns the id of the entry that the write stores, or entry.None for a note.
func (w *write) stored() int64 {
	if w.kind == noteWrite {
		return entry.None
	}
	return w.entry.ID
}

// flight is a group on its way from the queue to its waiters.
type flight struct {
	writes []write
	// cost totals the writes' tickets.
	cost int64
	// records totals the positions that their entries cover.
	records int64
	turn    uint64
	order   []sortKey
	group   logfile.Builder
	// hasGroup is false if none of the writes needs the disk.
	hasGroup, roll bool
	file           logfile.Header
	err            error
}

// outcomeOf returns what one of the flight's writes has come to.
func (f *flight) outcomeOf(w *write) error {
	if w.kind == refusedWrite {
		return entry.ErrFull
	}
	return f.err
}

type sortKey struct {
	ledger uint64
	id     int64
	write  int
}

var flights = sync.Pool{New: func() any { return new(flight) }}

// pipeline is the state of the write path, guarded by Bookie.mu. The gate
// bounds all its queues together.
type pipeline struct {
	// unchecked waits for the checker, queue for a lane, and landed for the committer.
	unchecked []write
	queue     []*flight
	landed    []*flight

	// Lanes number the flights that they take, and write them in that order.
	taken, written uint64
	// A small group does not start before notBefore. A lane that waits for that is holding.
	spacing   decide.Spacing
	notBefore time.Time
	holding   bool
	// unmarked says that no group records the last one as synced.
	unmarked  bool
	idleTimer *time.Timer
	// These count the bytes of log since start-up that have come so far.
	appended, indexed, checkpointed int64
	checkpointing                   bool

	draining, drained                         bool
	laneWake, turnWake, commitWake, checkWake sync.Cond
}

func (b *Bookie) groupBytesLocked() int64 { return min(maxGroupBytes, b.gate.Space.FileBytes()/4) }

func (b *Bookie) enqueueLocked(w write) {
	cost := int64(w.ticket.Cost)
	n := len(b.queue)
	if n == 0 || len(b.queue[n-1].writes) >= maxGroupWrites || b.queue[n-1].cost+cost > b.groupBytesLocked() {
		b.queue = append(b.queue, flights.Get().(*flight))
	}
	f := b.queue[len(b.queue)-1]
	f.writes, f.cost = append(f.writes, w), f.cost+cost
	f.records += w.entry.End - w.entry.First
	b.publishRoomLocked()
	if b.mayTakeLocked() {
		b.laneWake.Signal()
	}
}

func (b *Bookie) publishRoomLocked() {
	room, free := b.gate.Space.HasRoom(), max(b.gate.Space.Room(decide.Ordinary), 0)
	if b.failure != nil {
		room, free = false, entry.DiskFailed
	}
	if room != b.hasRoom.Load() {
		b.hasRoom.Store(room)
	}
	b.freeBytes.Store(free)
}

// mayTakeLocked lets an idle disk have whatever is waiting, unless groups are
// being spaced. Behind a busy one the next group stays open to more writes,
// unless it is large enough that packing it should not keep the disk waiting.
func (b *Bookie) mayTakeLocked() bool {
	if len(b.queue) == 0 || b.appended-b.checkpointed > maxReplayBytes && b.refusalLocked() == nil {
		return false
	}
	return b.taken == b.written && !b.holding || b.nextIsLargeLocked()
}

func (b *Bookie) nextIsLargeLocked() bool {
	return len(b.queue) > 1 || b.queue[0].cost >= min(b.groupBytesLocked()/2, packAheadBytes)
}

// holdLocked lets go of the lock until a small group may start, and reports whether it did.
func (b *Bookie) holdLocked() bool {
	wait := time.Until(b.notBefore)
	if wait <= 0 || b.nextIsLargeLocked() {
		return false
	}
	b.notBefore, b.holding = time.Time{}, true
	b.mu.Unlock()
	pace.Nap(wait)
	b.mu.Lock()
	b.holding = false
	return true
}

func (b *Bookie) runLane() {
	for f := b.take(); f != nil; f = b.take() {
		f.pack()
		sizing := b.awaitTurn(f)
		f.err = b.write(f, sizing)
		b.land(f)
	}
}

func (b *Bookie) take() *flight {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ready := false; !ready; ready = !b.holdLocked() {
		for !b.mayTakeLocked() {
			if b.draining && len(b.queue) == 0 {
				b.laneWake.Broadcast()
				return nil
			}
			b.laneWake.Wait()
		}
	}
	f := b.queue[0]
	b.queue = slices.Delete(b.queue, 0, 1)
	f.turn = b.taken
	b.taken++
	b.notBefore = b.spacing.Started(time.Now(), len(f.writes), f.records)
	if b.mayTakeLocked() {
		b.laneWake.Signal()
	}
	return f
}

// pack copies the writes into a group in ledger order, and lets go of their payloads.
func (f *flight) pack() {
	f.group.Reset()
	f.order, f.hasGroup, f.roll = f.order[:0], false, false
	for i := range f.writes {
		w := &f.writes[i]
		if w.kind == entryWrite || w.kind == noteWrite {
			f.order = append(f.order, sortKey{w.entry.Ledger, w.stored(), i})
		}
		f.hasGroup, f.roll = f.hasGroup || w.kind != heldWrite && w.kind != refusedWrite, f.roll || w.kind == rollWrite
	}
	if !f.hasGroup {
		return
	}
	slices.SortFunc(f.order, func(a, b sortKey) int {
		if a.ledger != b.ledger {
			return cmp.Compare(a.ledger, b.ledger)
		}
		return cmp.Compare(a.id, b.id)
	})
	for _, key := range f.order {
		if w := &f.writes[key.write]; w.kind == noteWrite {
			f.group.Note(key.ledger, w.ticket.Standing)
		} else {
			f.group.Add(&w.entry, w.ticket.Standing)
		}
	}
	f.group.Pack()
	for i := range f.writes {
		f.writes[i].entry.Buffer.Release()
	}
}

func (b *Bookie) awaitTurn(f *flight) logdir.Sizing {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.written != f.turn {
		b.turnWake.Wait()
	}
	return logdir.Sizing{FileBytes: b.gate.Space.FileBytes(), AheadBytes: b.gate.Space.AheadBytes()}
}

func (b *Bookie) write(f *flight, sizing logdir.Sizing) (err error) {
	if !f.hasGroup {
		return nil
	}
	defer f.group.Release()
	began := time.Now()
	if f.roll {
		err = b.writer.Seal()
	}
	if err == nil {
		f.file, err = b.writer.Append(&f.group, sizing)
	}
	switch {
	case errors.Is(err, entry.ErrFull):
		// Something else has taken the space since it was measured.
		b.failOn(b.measure())
	case err != nil:
		b.fail(err)
		err = unavailable(err)
	case b.config.Synced != nil:
		b.config.Synced(time.Since(began), len(f.group.Items), f.group.Size)
	}
	return err
}

// land passes the turn on, and the flight to the committer.
func (b *Bookie) land(f *flight) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var size int64
	if f.hasGroup && f.err == nil {
		size = f.group.Size
		if b.unmarked = len(f.group.Items) > 0; b.unmarked {
			b.idleTimer.Reset(idleMarkDelay)
		}
	}
	b.appended += size
	b.gate.Space.Wrote(f.cost, size)
	b.publishRoomLocked()
	b.written++
	b.landed = append(b.landed, f)
	b.turnWake.Signal()
	b.commitWake.Signal()
}

// markIfIdle writes an empty group, so that later damage to the last real one
// is not taken for a torn write.
func (b *Bookie) markIfIdle() {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !b.unmarked || b.draining:
	case len(b.queue) == 0 && b.taken == b.written:
		b.enqueueLocked(write{kind: markWrite})
	default:
		// What is on its way may write nothing.
		b.idleTimer.Reset(idleMarkDelay)
	}
}

// roll continues the log in a new file.
func (b *Bookie) roll() error {
	done := make(outcome, 1)
	b.mu.Lock()
	b.enqueueLocked(write{kind: rollWrite, waiter: done})
	b.mu.Unlock()
	return <-done
}

// drain ends the pipeline, to which nothing more may be added, with an empty group.
func (b *Bookie) drain() {
	b.mu.Lock()
	b.queue = append(b.queue, &flight{writes: []write{{kind: markWrite}}})
	b.draining = true
	b.laneWake.Broadcast()
	b.mu.Unlock()
	b.lanes.Wait()

	b.mu.Lock()
	b.idleTimer.Stop()
	b.drained = true
	b.commitWake.Signal()
	b.mu.Unlock()
	b.committer.Wait()
}
