package replication

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// race runs a writer against recoverers over a network that delays, reorders
// and loses requests and replies.
type race struct {
	t        *rapid.T
	ledger   *metapb.Ledger // the committed metadata
	bookies  map[entry.BookieID]*modelBookie
	inFlight []func()
	lossy    bool

	writer    *Writer
	confirmed int64
}

type modelBookie struct {
	entries map[int64]entry.Entry
	fenced  bool
}

func (r *race) chance(name string, in int) bool {
	return r.lossy && rapid.IntRange(0, in).Draw(r.t, name) == in/2
}

// call sends a request. One that times out may still be carried out, however late.
func (r *race) call(serve func() error, reply func(error)) {
	if r.chance("time-out", 12) {
		r.inFlight = append(r.inFlight, func() { reply(errTimeout) })
		if r.chance("lost", 1) {
			return
		}
		reply = func(error) {}
	}
	r.inFlight = append(r.inFlight, func() {
		err := serve()
		r.inFlight = append(r.inFlight, func() { reply(err) })
	})
}

func (r *race) deliverOne() {
	i := rapid.IntRange(0, len(r.inFlight)-1).Draw(r.t, "message")
	deliver := r.inFlight[i]
	r.inFlight = slices.Delete(r.inFlight, i, i+1)
	deliver()
}

func (r *race) add(to entry.BookieID, e entry.Entry, passFence bool, reply func(entry.BookieID, int64, error)) {
	r.call(func() error {
		if r.bookies[to].fenced && !passFence {
			return entry.ErrFenced
		}
		r.bookies[to].entries[e.ID] = e
		return nil
	}, func(err error) { reply(to, e.ID, err) })
}

func (r *race) Spare(exclude []entry.BookieID) (entry.BookieID, bool) {
	for id := entry.BookieID(1); r.bookies[id] != nil; id++ {
		if !slices.Contains(exclude, id) {
			return id, true
		}
	}
	return 0, false
}

func (r *race) Send(to entry.BookieID, e *entry.Entry) error {
	r.add(to, *e, false, r.writer.Added)
	return nil
}

func (r *race) Confirmed(e *entry.Entry) {
	if e.ID != r.confirmed+1 {
		r.t.Fatalf("confirmed %d after %d", e.ID, r.confirmed)
	}
	r.confirmed = e.ID
}

func (r *race) addFragment(f *metapb.Fragment) {
	if r.ledger.LastFragment().FirstEntry == f.FirstEntry {
		r.ledger.Fragments = r.ledger.Fragments[:len(r.ledger.Fragments)-1]
	}
	r.ledger.Fragments = append(r.ledger.Fragments, f)
}

func (r *race) CommitFragment(f *metapb.Fragment) {
	r.call(func() error {
		if r.ledger.State != metapb.Ledger_OPEN {
			return entry.ErrFenced
		}
		r.addFragment(f)
		return nil
	}, func(err error) {
		if err != nil {
			r.writer.Abort(err)
			return
		}
		r.writer.FragmentCommitted()
	})
}

type raceRecoverer struct {
	*race
	recovery *Recovery
}

func (r *race) startRecovery() {
	if r.ledger.State == metapb.Ledger_CLOSED {
		return
	}
	r.ledger.State = metapb.Ledger_IN_RECOVERY
	rr := &raceRecoverer{race: r}
	rr.recovery = StartRecovery(proto.CloneOf(r.ledger), rr)
}

func (r *raceRecoverer) closeIfEnded() {
	outcome, err := r.recovery.Result()
	if !r.recovery.Ended() || err != nil {
		return
	}
	r.inFlight = append(r.inFlight, func() {
		if r.ledger.State == metapb.Ledger_CLOSED {
			return
		}
		if outcome.Replacement != nil {
			r.addFragment(outcome.Replacement)
		}
		r.ledger.State, r.ledger.End = metapb.Ledger_CLOSED, EndAt(outcome.Last, 0)
	})
}

func (r *raceRecoverer) Send(to entry.BookieID, e *entry.Entry) error {
	r.add(to, *e, true, func(from entry.BookieID, id int64, err error) {
		r.recovery.Added(from, id, err)
		r.closeIfEnded()
	})
	return nil
}

func (r *raceRecoverer) Fence(on entry.BookieID) {
	lac := entry.None
	r.call(func() error {
		r.bookies[on].fenced = true
		for _, e := range r.bookies[on].entries {
			lac = max(lac, e.LAC)
		}
		return nil
	}, func(err error) { r.recovery.Fenced(on, lac, err) })
}

func (r *raceRecoverer) Read(from entry.BookieID, id int64) {
	var found []entry.Entry
	r.call(func() error {
		bookie := r.bookies[from]
		bookie.fenced = true
		for e, ok := bookie.entries[id]; ok && len(found) < 2; e, ok = bookie.entries[e.ID+1] {
			found = append(found, e)
		}
		if found == nil {
			return entry.ErrNoSuchEntry
		}
		return nil
	}, func(err error) {
		r.recovery.ReadDone(from, id, found, err)
		r.closeIfEnded()
	})
}

func newRace(t *rapid.T) *race {
	size := rapid.IntRange(1, 5).Draw(t, "E")
	write := rapid.Int32Range(1, int32(size)).Draw(t, "Qw")
	ack := rapid.Int32Range(1, write).Draw(t, "Qa")
	r := &race{t: t, bookies: map[entry.BookieID]*modelBookie{}, lossy: true, confirmed: entry.None}
	var ids []entry.BookieID
	for i := range size + rapid.IntRange(0, 3).Draw(t, "spares") {
		ids = append(ids, entry.BookieID(i+1))
		r.bookies[ids[i]] = &modelBookie{entries: map[int64]entry.Entry{}}
	}
	r.ledger = newLedger(write, ack, ids[:size]...)
	r.ledger.State = metapb.Ledger_OPEN
	r.writer = NewWriter(proto.CloneOf(r.ledger), r)
	return r
}

func (r *race) check() {
	end, q := r.ledger.End, QuorumsOf(r.ledger)
	if end == nil {
		r.t.Fatal("recovery did not end on a healed network")
	}
	if end.LastEntry < r.confirmed || end.Position != 100+end.LastEntry+1 {
		r.t.Fatalf("closed at entry %d and position %d, with entry %d confirmed", end.LastEntry, end.Position, r.confirmed)
	}
	for id := range end.LastEntry + 1 {
		held, ensemble := 0, r.ledger.Fragments[FragmentOf(r.ledger, id)].Ensemble
		for i := range q.writeSet(id).all() {
			if _, ok := r.bookies[ensemble[i]].entries[id]; ok {
				held++
			}
		}
		if held < min(q.Ack, Majority(q.Write)) {
			r.t.Fatalf("entry %d has %d copies in its fragment %v", id, held, ensemble)
		}
	}
}

func TestNoConfirmedEntryIsLostWhileRecoverersRaceTheWriter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			r := newRace(t)
			takeover := rapid.IntRange(0, 150).Draw(t, "takeover")
			for step := range 250 {
				switch {
				case step == takeover || (step > takeover && r.chance("another recoverer", 60)):
					r.startRecovery()
				case len(r.inFlight) == 0 || r.chance("append", 6):
					r.writer.Append(Record{Positions: 1})
				default:
					r.deliverOne()
				}
			}
			r.lossy = false
			for r.startRecovery(); len(r.inFlight) > 0; {
				r.deliverOne()
			}
			r.check()
		}
	})
}
