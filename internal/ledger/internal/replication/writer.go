package replication

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// WriterDriver carries out a Writer's requests. It must not call the Writer back.
type WriterDriver interface {
	Sender
	// CommitFragment starts a metadata command, whose success is later fed to
	// FragmentCommitted. On any other outcome the driver calls Abort.
	CommitFragment(*metapb.Fragment)
	// Confirmed announces entries in order. The entry is valid during the call.
	Confirmed(*entry.Entry)
}

// Record is the content of one Data entry.
type Record struct {
	Payload []byte
	// Buffer is the memory behind Payload, or nil if it is not pooled.
	Buffer *buffer.Buffer
	// Positions is how many positions the record takes: one or more.
	Positions int64
	// MaxTime is the record's largest timestamp, or entry.NoTime.
	MaxTime int64
}

// Writer is the one writer of an open ledger. Once Err is set it confirms
// nothing more, and the fate of its pending entries is for recovery to decide.
type Writer struct {
	copies
	driver WriterDriver

	last, confirmed entry.Header
	pendingBytes    int

	// proposed is an ensemble whose fragment is being committed. Nothing is
	// confirmed meanwhile, as the fragment starts right after the LAC.
	proposed []entry.BookieID
	// suspects have failed an add since spares were last looked for.
	suspects Slots
	// mayBeBlocked is set when some pending entry has lost its quorum.
	mayBeBlocked bool
	lastFailure  error
	err          error
}

// NewWriter returns the writer of a ledger that its caller has just created.
func NewWriter(l *metapb.Ledger, driver WriterDriver) *Writer {
	return &Writer{
		copies: newCopies(QuorumsOf(l), l.LastFragment().Ensemble, driver),
		driver: driver, last: BeforeFirst(l), confirmed: BeforeFirst(l),
	}
}

// Last returns the header of the last entry appended.
func (w *Writer) Last() entry.Header { return w.last }

// LastConfirmed returns the header of the entry at the LAC.
func (w *Writer) LastConfirmed() entry.Header { return w.confirmed }

// Pending measures what is appended and not confirmed.
func (w *Writer) Pending() (entries, bytes int) { return w.entries.Len(), w.pendingBytes }

// Members returns the ensemble, and false while it is being changed.
func (w *Writer) Members() ([]entry.BookieID, bool) { return w.ensemble, w.proposed == nil }

// Drained reports whether the ledger can be closed at its LAC with no write lost.
func (w *Writer) Drained() bool { return w.entries.Len() == 0 && w.proposed == nil }

// Stuck reports whether some entry cannot be confirmed without a spare. The driver's Spare may ask.
func (w *Writer) Stuck() bool { return w.mayBeBlocked && w.blockers() != 0 }

// Err returns what ended the writer, or nil.
func (w *Writer) Err() error { return w.err }

// Append adds a Data entry, and holds its buffer for as long as it may be resent.
func (w *Writer) Append(r Record) {
	h := w.nextHeader(entry.Data)
	h.End += r.Positions
	h.Bytes += int64(len(r.Payload))
	h.MaxTime = max(h.MaxTime, r.MaxTime)
	w.add(entry.Entry{Header: h, Payload: r.Payload, Buffer: r.Buffer})
}

// AppendCheckpoint adds a checkpoint, in entries of at most partBytes.
func (w *Writer) AppendCheckpoint(state []byte, partBytes int) {
	first := w.last.ID + 1
	for ; len(state) > partBytes; state = state[partBytes:] {
		w.add(entry.Entry{Header: w.nextHeader(entry.CheckpointPart), Payload: state[:partBytes]})
	}
	h := w.nextHeader(entry.CheckpointEnd)
	h.Checkpoint = first
	w.add(entry.Entry{Header: h, Payload: state})
}

func (w *Writer) nextHeader(kind entry.Kind) entry.Header {
	h := w.last
	h.ID, h.LAC, h.Kind, h.First = h.ID+1, w.confirmed.ID, kind, h.End
	return h
}

func (w *Writer) add(e entry.Entry) {
	w.last = e.Header
	if w.err != nil {
		return
	}
	e.Buffer.Retain()
	w.pendingBytes += len(e.Payload)
	w.entries.Push(tracked{Entry: e})
	t := w.entries.At(w.entries.Len() - 1)
	w.send(t, ^Slots(0), w.failed)
	w.mayBeBlocked = w.mayBeBlocked || w.blocked(t)
	w.advance()
}

// Added feeds in the outcome of a Send.
func (w *Writer) Added(from entry.BookieID, id int64, err error) {
	if w.err != nil {
		return
	}
	if t := w.record(from, id, err); t != nil && w.blocked(t) {
		w.mayBeBlocked = true
	}
	if err != nil {
		w.failed(slotOf(w.ensemble, from), err)
	}
	w.advance()
}

// FragmentCommitted feeds in the success of a CommitFragment.
func (w *Writer) FragmentCommitted() {
	if w.err != nil {
		return
	}
	replaced := w.adopt(w.proposed)
	w.proposed = nil
	w.suspects &^= replaced
	w.sendAll(replaced, w.failed)
	w.mayBeBlocked = true
	w.advance()
}

// Abort ends the writer and lets go of its pending entries.
func (w *Writer) Abort(cause error) {
	if w.err == nil {
		w.err = cause
	}
	for w.entries.Len() > 0 {
		w.entries.Pop().Buffer.Release()
	}
	w.pendingBytes = 0
}

func (w *Writer) failed(member Slots, err error) {
	w.suspects |= member
	if !errors.Is(w.lastFailure, entry.ErrFenced) {
		w.lastFailure = err
	}
}

// advance acts on whatever the last input changed.
func (w *Writer) advance() {
	if errors.Is(w.lastFailure, entry.ErrFenced) {
		w.Abort(w.lastFailure)
		return
	}
	if w.proposed != nil {
		return
	}
	for w.entries.Len() > 0 && w.entries.At(0).acked.count() >= w.Ack {
		w.confirmFirst()
	}
	if w.suspects != 0 {
		w.proposed = w.withSpares(w.suspects)
		w.suspects = 0
	}
	if w.proposed != nil {
		w.driver.CommitFragment(&metapb.Fragment{
			FirstEntry: w.confirmed.ID + 1, FirstPosition: w.confirmed.End, Ensemble: w.proposed,
		})
		return
	}
	// With no spare a failed member is skipped, and repair makes up the copies.
	if w.Stuck() {
		w.Abort(fmt.Errorf("too few bookies took the entry: %w", w.lastFailure))
	}
	w.mayBeBlocked = false
}

func (w *Writer) confirmFirst() {
	e := &w.entries.At(0).Entry
	w.confirmed = e.Header
	w.pendingBytes -= len(e.Payload)
	w.driver.Confirmed(e)
	w.entries.Pop().Buffer.Release()
}
