package replication

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// ErrUndecided ends an attempt at recovery for which too few bookies gave a
// definite answer. The ledger must stay in recovery, to be tried again.
var ErrUndecided = errors.New("too few bookies answered to recover the ledger")

// RecoveryDriver carries out a Recovery's requests. It must not call the
// Recovery back. Its Send passes fences.
type RecoveryDriver interface {
	Sender
	// Fence starts a fence, whose outcome is later fed to Fenced.
	Fence(on entry.BookieID)
	// Read starts a read of the entries from id on, which fences too. Its
	// outcome is later fed to ReadDone, and must stay valid until recovery ends.
	Read(from entry.BookieID, id int64)
}

// Outcome is how a recovered ledger must be closed.
type Outcome struct {
	Last entry.Header
	// Replacement, if set, must be committed together with the close.
	Replacement *metapb.Fragment
}

type recoveryPhase uint8

const (
	fencing recoveryPhase = iota
	// readingOn looks for the first absent entry.
	readingOn
	// readingLast fetches a confirmed entry for its header, when none follows it.
	readingLast
	writingBack
	ended
)

// Recovery is one attempt to find the end of a ledger whose writer may be alive.
type Recovery struct {
	copies
	driver RecoveryDriver
	ledger *metapb.Ledger
	phase  recoveryPhase

	// next is the entry being asked for; while fencing, the first not known to be confirmed.
	next int64
	// The round of requests under way: who is asked, who has yet to answer,
	// and who has fenced or has denied holding the entry.
	asked             []entry.BookieID
	awaited, definite Slots
	// writtenBack counts the leading entries that have their majority.
	writtenBack int

	lastFailure error
	outcome     Outcome
	err         error
}

// StartRecovery fences a ledger, given as of the command that put it in recovery.
func StartRecovery(l *metapb.Ledger, driver RecoveryDriver) *Recovery {
	last := l.LastFragment()
	r := &Recovery{
		copies: newCopies(QuorumsOf(l), last.Ensemble, driver),
		driver: driver, ledger: l, next: last.FirstEntry, asked: last.Ensemble,
	}
	for i, bookie := range last.Ensemble {
		r.awaited |= Slot(i)
		driver.Fence(bookie)
	}
	return r
}

// Ended reports whether Result is final.
func (r *Recovery) Ended() bool { return r.phase == ended }

// Result returns the outcome of an attempt that has ended.
func (r *Recovery) Result() (Outcome, error) { return r.outcome, r.err }

// Fenced feeds in the outcome of a Fence.
func (r *Recovery) Fenced(on entry.BookieID, lac int64, err error) {
	if r.phase != fencing {
		return
	}
	r.answered(on, err == nil, err)
	if err == nil {
		r.next = max(r.next, lac+1)
	}
	if fenced, _ := r.coverage(r.definite); fenced >= r.veto() {
		r.read(readingOn, r.next)
	} else if r.awaited == 0 {
		r.giveUp()
	}
}

// ReadDone feeds in the outcome of a Read.
func (r *Recovery) ReadDone(from entry.BookieID, id int64, found []entry.Entry, err error) {
	if (r.phase != readingOn && r.phase != readingLast) || id != r.next {
		return
	}
	if err == nil && (len(found) == 0 || found[0].ID != id) {
		err = fmt.Errorf("bookie %x answered with another entry than %d", from, id)
	}
	switch {
	case err == nil && r.phase == readingLast:
		r.finish(found[0].Header)
	case err == nil:
		for ; len(found) > 0 && found[0].ID == id; found, id = found[1:], id+1 {
			r.entries.Push(tracked{Entry: found[0]})
		}
		r.read(readingOn, id)
	default:
		r.answered(from, errors.Is(err, entry.ErrNoSuchEntry), err)
		if r.phase == readingOn && r.definite.count() >= r.veto() {
			r.foundEnd()
		} else if r.awaited == 0 {
			r.giveUp()
		}
	}
}

// Added feeds in the outcome of a Send.
func (r *Recovery) Added(from entry.BookieID, id int64, err error) {
	if r.phase != writingBack {
		return
	}
	t := r.record(from, id, err)
	switch {
	case t == nil:
	case err != nil:
		r.lastFailure = err
		if r.blocked(t) {
			r.replaceBlockers()
		}
	default:
		r.finishIfWrittenBack()
	}
}

func (r *Recovery) answered(by entry.BookieID, definite bool, err error) {
	slot := slotOf(r.asked, by) & r.awaited
	r.awaited &^= slot
	if definite {
		r.definite |= slot
	}
	if err != nil && (!definite || r.lastFailure == nil) {
		r.lastFailure = err
	}
}

func (r *Recovery) read(phase recoveryPhase, id int64) {
	r.phase, r.next = phase, id
	r.asked = r.ledger.Fragments[FragmentOf(r.ledger, id)].Ensemble
	r.awaited, r.definite = r.writeSet(id), 0
	for i := range r.awaited.all() {
		r.driver.Read(r.asked[i], id)
	}
}

// foundEnd goes on from the proof that the entry at next was never confirmed.
func (r *Recovery) foundEnd() {
	switch {
	case r.entries.Len() > 0:
		r.phase, r.Ack = writingBack, Majority(r.Write)
		r.sendAll(^Slots(0), r.refused)
		r.replaceBlockers()
	case r.next == 0:
		r.finish(BeforeFirst(r.ledger))
	default:
		r.read(readingLast, r.next-1)
	}
}

func (r *Recovery) refused(_ Slots, err error) { r.lastFailure = err }

// replaceBlockers writes back to spares where a majority is otherwise out of reach.
func (r *Recovery) replaceBlockers() {
	for blocking := r.blockers(); blocking != 0; blocking = r.blockers() {
		ensemble := r.withSpares(blocking)
		if ensemble == nil {
			r.giveUp()
			return
		}
		first := r.entries.At(0)
		r.outcome.Replacement = &metapb.Fragment{FirstEntry: first.ID, FirstPosition: first.First, Ensemble: ensemble}
		r.writtenBack = 0
		r.sendAll(r.adopt(ensemble), r.refused)
	}
}

func (r *Recovery) finishIfWrittenBack() {
	for ; r.writtenBack < r.entries.Len(); r.writtenBack++ {
		if r.entries.At(r.writtenBack).acked.count() < r.Ack {
			return
		}
	}
	r.finish(r.entries.At(r.entries.Len() - 1).Header)
}

func (r *Recovery) finish(last entry.Header) { r.phase, r.outcome.Last = ended, last }

func (r *Recovery) giveUp() {
	r.phase, r.err = ended, fmt.Errorf("%w: %w", ErrUndecided, r.lastFailure)
}
