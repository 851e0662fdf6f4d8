package simulation

import (
	"bytes"
	"cmp"
	"math/bits"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// invariant names what a run found broken.
type invariant string

const (
	confirmedLost   invariant = "a confirmed entry lies beyond its ledger's end"
	confirmableLost invariant = "an entry that its writer could confirm lies beyond its ledger's end"
	confirmedEarly  invariant = "an entry is confirmed out of order or without its ack quorum"
	tooFewCopies    invariant = "an entry has too few copies where the metadata says"
	twoValues       invariant = "a position or an entry has two values"
	brokenChain     invariant = "a chain's ledgers do not cover its positions"
	falseDenial     invariant = "a bookie denies an entry that it acknowledged"
	staleOwner      invariant = "a deposed owner passes its check"
	noProgress      invariant = "there is no progress after healing"
	unexpectedError invariant = "something failed that no fault explains"
)

type violation struct {
	broken invariant
	detail string
}

func (v *violation) String() string { return string(v.broken) + ": " + v.detail }

// oracle sees everything that happens, and takes no part in it.
type oracle struct {
	ledgers []*history // by id
	// positions has, for each chain, the entry that each position was given to for good.
	positions map[int32][]*copies
}

// history is all that has become of a ledger.
type history struct {
	entries   []*copies
	confirmed int64
	// end outlives the ledger.
	end *metapb.LedgerEnd
	// fenced is the ledger as recovery found it, or nil.
	fenced     *metapb.Ledger
	recoverers int
}

// copies is an entry as its writer sent it, and sets of bookies.
type copies struct {
	entry.Entry
	// A wiped bookie stays in held: the plan keeps those below what the quorums tolerate.
	acknowledged, acknowledgedToWriter, held bookieSet
}

type bookieSet uint64

func setOf(ids ...entry.BookieID) (s bookieSet) {
	for _, id := range ids {
		s |= 1 << id
	}
	return s
}

func (s bookieSet) count() int { return bits.OnesCount64(uint64(s)) }

// writeSet works out where an entry belongs, without the code under test.
func writeSet(l *metapb.Ledger, id int64) []entry.BookieID {
	var ensemble []entry.BookieID
	for _, f := range l.Fragments {
		if f.FirstEntry <= id {
			ensemble = f.Ensemble
		}
	}
	members := make([]entry.BookieID, l.WriteQuorum)
	for i := range members {
		members[i] = ensemble[(int(id)+i)%len(ensemble)]
	}
	return members
}

func (w *world) history(ledger uint64) *history {
	o := &w.oracle
	for uint64(len(o.ledgers)) <= ledger {
		o.ledgers = append(o.ledgers, &history{confirmed: entry.None})
	}
	return o.ledgers[ledger]
}

// appended notes an entry that a writer sends, perhaps again.
func (w *world) appended(e *entry.Entry) {
	if h := w.history(e.Ledger); e.ID == int64(len(h.entries)) {
		h.entries = append(h.entries, &copies{Entry: *e})
	}
	w.checkValue(e)
}

func (w *world) checkValue(e *entry.Entry) {
	if sent := w.history(e.Ledger).entries[e.ID]; sent.Header != e.Header || !bytes.Equal(sent.Payload, e.Payload) {
		w.fail(twoValues, "%+v was first sent as %+v", *e, sent.Entry)
	}
}

func (w *world) checkRead(found []entry.Entry) {
	for i := range found {
		w.checkValue(&found[i])
	}
}

func (w *world) stored(on entry.BookieID, ledger uint64, first, last int64) {
	for _, c := range w.history(ledger).entries[first : last+1] {
		c.held |= setOf(on)
	}
}

func (w *world) forgotten(by entry.BookieID, ledger uint64) {
	for _, c := range w.history(ledger).entries {
		c.held &^= setOf(by)
	}
}

func (w *world) acknowledged(by entry.BookieID, e *entry.Entry, toWriter bool) {
	w.checkValue(e)
	h := w.history(e.Ledger)
	h.entries[e.ID].acknowledged |= setOf(by)
	if toWriter {
		h.entries[e.ID].acknowledgedToWriter |= setOf(by)
		w.checkNextIsUnconfirmable(h)
	}
}

// checkNextIsUnconfirmable does not wait for the acks of the entry after a
// recovered end to reach a writer that is still listening.
func (w *world) checkNextIsUnconfirmable(h *history) {
	if h.end == nil || h.fenced == nil || h.end.LastEntry+1 >= int64(len(h.entries)) {
		return
	}
	next := h.entries[h.end.LastEntry+1]
	members := writeSet(h.fenced, next.ID)
	if acks := (next.acknowledgedToWriter & setOf(members...)).count(); acks >= int(h.fenced.AckQuorum) {
		w.fail(confirmableLost, "L%d is closed at %d, and %d of bookies %v acknowledged the next", next.Ledger, h.end.LastEntry, acks, members)
	}
}

// denied checks a denial that recovery may act on. Once a ledger is closed, repair
// may give it back to a bookie that has dropped it.
func (w *world) denied(by entry.BookieID, ledger uint64, id int64) {
	if h := w.history(ledger); h.end == nil && id < int64(len(h.entries)) && h.entries[id].acknowledged&setOf(by) != 0 {
		w.fail(falseDenial, "bookie%d, L%d:%d", by, ledger, id)
	}
}

// confirmed checks what a writer, which knows its ledger as l, has told its client.
func (w *world) confirmed(l *metapb.Ledger, e *entry.Entry) {
	w.tally[entryConfirmed]++
	h := w.history(l.Id)
	c, members := h.entries[e.ID], writeSet(l, e.ID)
	switch acks := (c.acknowledgedToWriter & setOf(members...)).count(); {
	case h.end != nil && e.ID > h.end.LastEntry:
		w.fail(confirmedLost, "L%d:%d is confirmed after the ledger was closed at %d", l.Id, e.ID, h.end.LastEntry)
	case e.ID != h.confirmed+1 || acks < int(l.AckQuorum):
		w.fail(confirmedEarly, "L%d:%d follows %d, and %d of bookies %v have it", l.Id, e.ID, h.confirmed, acks, members)
	}
	h.confirmed = e.ID
	w.assign(l.Index, c)
}

// assign gives an entry its positions for good.
func (w *world) assign(chain int32, c *copies) {
	if w.oracle.positions == nil {
		w.oracle.positions = map[int32][]*copies{}
	}
	positions := w.oracle.positions[chain]
	for p := c.First; p < c.End; p++ {
		switch {
		case p == int64(len(positions)):
			positions = append(positions, c)
		case p > int64(len(positions)):
			w.fail(brokenChain, "L%d:%d is at position %d, after only %d", c.Ledger, c.ID, p, len(positions))
		case positions[p] != c:
			w.fail(twoValues, "position %d holds L%d:%d and L%d:%d", p, positions[p].Ledger, positions[p].ID, c.Ledger, c.ID)
		}
	}
	w.oracle.positions[chain] = positions
}

// checkCommand checks the step from one view of the metadata to the next.
func (w *world) checkCommand(command *metapb.Command, before, after *raftmeta.View) {
	for chain := range before.Chains() {
		if was := before.Ledger(chain.LastLedger()); was != nil && was.End == nil {
			if is := after.Ledger(was.Id); is == nil {
				// Closed without a checkpoint, it was removed at once.
				w.closed(was, cmp.Or(command.GetRollLedger().GetClose(), command.GetFinishRecovery().GetEnd()))
			} else if is.End != nil {
				w.closed(is, is.End)
			}
		}
		for _, id := range after.Chain(chain.ID()).Ledgers {
			if l := after.Ledger(id); l != before.Ledger(id) {
				w.checkCopies(l)
			}
		}
		w.checkChain(after.Chain(chain.ID()), after)
	}
}

func (w *world) closed(l *metapb.Ledger, end *metapb.LedgerEnd) {
	h := w.history(l.Id)
	if h.end = end; end.LastEntry < h.confirmed {
		w.fail(confirmedLost, "L%d is closed at %d, after %d was confirmed", l.Id, end.LastEntry, h.confirmed)
		return
	}
	w.checkNextIsUnconfirmable(h)
	if end.LastEntry > h.confirmed {
		w.tally[unconfirmedRecovered]++
	}
	for _, c := range h.entries[:end.LastEntry+1] {
		w.assign(l.Index, c)
	}
}

// checkChain demands ledgers without a gap from the chain's start to its end, with ends that never change.
func (w *world) checkChain(chain *metapb.Chain, view *raftmeta.View) {
	covered := chain.Start
	for i, id := range chain.Ledgers {
		l, h := view.Ledger(id), w.history(id)
		switch {
		case l.FirstPosition() > covered || i > 0 && l.FirstPosition() != covered:
			w.fail(brokenChain, "L%d starts at %d, not %d", id, l.FirstPosition(), covered)
		case l.End == nil && i == len(chain.Ledgers)-1 && h.end == nil:
			return
		case l.End == nil || h.end == nil || l.End.LastEntry != h.end.LastEntry || l.End.Position != h.entries[h.end.LastEntry].End:
			w.fail(brokenChain, "L%d ends at {%v}, and was closed at {%v}", id, l.End, h.end)
		}
		covered = l.End.GetPosition()
	}
	if given := int64(len(w.oracle.positions[chain.Index])); covered != given || chain.ClosedEnd != given {
		w.fail(brokenChain, "chain %d ends at %d and its ledgers at %d, but %d positions were given out", chain.Index, chain.ClosedEnd, covered, given)
	}
}

// checkCopies demands that every entry which may be read is on enough disks of its write set.
func (w *world) checkCopies(l *metapb.Ledger) {
	if l == nil {
		return
	}
	h := w.history(l.Id)
	last, want := h.confirmed, w.safeCopies
	if l.End != nil && !l.Short {
		want = int(l.WriteQuorum)
	}
	if l.End != nil {
		last = l.End.LastEntry
	}
	for _, c := range h.entries[:last+1] {
		members := writeSet(l, c.ID)
		if n := (c.held & setOf(members...)).count(); n < want {
			w.fail(tooFewCopies, "L%d:%d is on %d of bookies %v, not %d", l.Id, c.ID, n, members, want)
		}
	}
}

func (w *world) checkAllCopies() {
	view := w.meta.view()
	for chain := range view.Chains() {
		for _, id := range chain.Ledgers {
			w.checkCopies(view.Ledger(id))
		}
	}
}
