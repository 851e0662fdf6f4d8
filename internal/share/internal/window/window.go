// Package window decides which of a partition's records go to which member of a
// share group. It has no goroutine, clock or I/O: a driver reads the records that
// it asks for, and stores the changes that come out.
//
// Invariants:
//   - An offset from the start on is open, done with, or has not been delivered yet.
//   - A record that is done with never opens again.
//   - Under key_shared only the oldest record of a key that is still wanted is handed out.
//   - Delivery stops at a distance from the start, which bounds all state.
//
// Start with Window.set, below. shared.go and keyed.go hand records out, and acknowledge.go takes them back.
package window

import (
	"slices"

	"github.com/quiremq/quire/internal/runs"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

// holeLot is the size of the lots into which a takeover cuts records that were never delivered.
const holeLot = 500

const (
	available = subpb.State_AVAILABLE
	acquired  = subpb.State_ACQUIRED
	done      = subpb.State_DONE
	rejected  = subpb.State_REJECTED
	exhausted = subpb.State_EXHAUSTED
)

// Env is the world as of one call.
type Env struct {
	NowMs int64
	*settings.Group
}

// Window is a subscription's state in one partition. It is not safe for concurrent use.
type Window struct {
	start int64
	// end is the first offset that has not been looked at.
	end int64
	// floor is where the records begin that are still to be had.
	floor int64
	open  runs.Map[standing]
	done  runs.Map[struct{}]
	// keys is nil unless the subscription is key_shared.
	keys *keyIndex

	held        map[string]int64
	locks       int64
	deadLetters int64
	// expiry is no later than the earliest end of a lock, or 0.
	expiry int64

	changes     runs.Map[subpb.Mark]
	storedStart int64
}

// standing is an open record's.
type standing struct {
	subpb.Mark
	lot lot
}

// lot is records that were first handed out together. They go out together again, until they keep failing.
type lot struct{ first, size int64 }

type run = runs.Run[standing]

// New resumes from stored progress. If that has no start, the window starts at initial.
func New(env Env, keyed bool, stored *subpb.Progress, initial int64) *Window {
	w := &Window{start: stored.Start, storedStart: stored.Start, held: make(map[string]int64)}
	if w.start < 0 {
		w.start = initial
	}
	w.end = w.start
	if keyed {
		w.keys = newKeyIndex()
	}
	for _, r := range stored.Ranges {
		s := standing{r.Mark(), lot{r.First, r.Last - r.First + 1}}
		if s.State == acquired && keyed {
			s.LockEndsAtMs = min(s.LockEndsAtMs, env.NowMs+env.LockDuration.Milliseconds())
		} else if s.State == acquired {
			s.Mark = subpb.Mark{State: available, Deliveries: s.Deliveries}
		}
		if !keyed {
			for ; w.end < r.First; w.end = min(w.end+holeLot, r.First) {
				w.addLot(w.end, min(w.end+holeLot, r.First)-1)
			}
			w.end = max(w.end, r.Last+1)
		}
		w.set(r.First, r.Last, s)
	}
	w.changes = runs.Map[subpb.Mark]{}
	return w
}

// Keyed reports whether the subscription is key_shared.
func (w *Window) Keyed() bool { return w.keys != nil }

// End is the first offset that has not been looked at.
func (w *Window) End() int64 { return w.end }

// Holds reports whether a member has records to acknowledge.
func (w *Window) Holds(member string) bool { return w.held[member] > 0 }

// HasReady reports whether records before End can be delivered.
func (w *Window) HasReady() bool {
	if w.Keyed() {
		return w.keys.ready.Len() > 0
	}
	return w.open.Offsets() > w.locks+w.deadLetters
}

// AtRest reports whether nothing would be lost or left undone with the window.
func (w *Window) AtRest() bool { return w.locks+w.deadLetters == 0 && !w.Changed() }

// Changed reports whether there is something to store.
func (w *Window) Changed() bool { return w.changes.Offsets() > 0 || w.start != w.storedStart }

// TakeChanges returns what must be stored, or nil.
func (w *Window) TakeChanges() *subpb.Progress {
	if !w.Changed() {
		return nil
	}
	change := subpb.ProgressOf(w.start, &w.changes)
	w.changes, w.storedStart = runs.Map[subpb.Mark]{}, w.start
	return change
}

// set is the only way in which records change their state.
func (w *Window) set(first, last int64, s standing) {
	if first = max(first, w.start); first > last {
		return
	}
	for r := range w.open.Between(first, last) {
		w.count(r, -1)
	}
	if s.State == done {
		s = standing{Mark: subpb.Mark{State: done}}
		w.open.Clear(first, last)
		w.done.Set(first, last, struct{}{})
	} else {
		w.open.Set(first, last, s)
		w.count(run{First: first, Last: last, Value: s}, 1)
	}
	if s.State == acquired && (w.expiry == 0 || s.LockEndsAtMs < w.expiry) {
		w.expiry = s.LockEndsAtMs
	}
	// As in Kafka, the locks of a shared subscription end with the partition's owner.
	if w.Keyed() || s.State != acquired && s.Mark != (subpb.Mark{}) {
		w.changes.Set(first, last, s.Mark)
	}
	if w.Keyed() {
		w.followKeys(first, last)
	}
	if r, ok := w.done.From(w.start); ok && r.First <= w.start {
		w.done.Clear(r.First, r.Last)
		w.start, w.end = r.Last+1, max(w.end, r.Last+1)
	}
}

func (w *Window) finish(first, last int64) {
	w.set(first, last, standing{Mark: subpb.Mark{State: done}})
}

func (w *Window) count(r run, sign int64) {
	switch n := sign * r.Len(); r.Value.State {
	case acquired:
		w.locks += n
		if w.held[r.Value.Holder] += n; w.held[r.Value.Holder] == 0 {
			delete(w.held, r.Value.Holder)
		}
	case rejected, exhausted:
		w.deadLetters += n
	}
}

// openRuns returns a copy, so that the caller may change the window as it goes through them.
func (w *Window) openRuns(first, last int64, picks func(standing) bool) []run {
	return slices.DeleteFunc(slices.Collect(w.open.Between(first, last)), func(r run) bool { return !picks(r.Value) })
}

// PassOver is done with offsets that have no record to deliver. It spares those that are in hand.
func (w *Window) PassOver(first, last int64) {
	for _, r := range w.openRuns(first, last, func(s standing) bool { return s.State != available }) {
		w.finish(first, r.First-1)
		first = r.Last + 1
	}
	w.finish(first, last)
}

// SkipTo gives up the records before an offset, which retention or a quota has taken.
// Under key_shared those in flight stay so, or their keys' next records would overtake them.
func (w *Window) SkipTo(offset int64) (moved bool) {
	if offset <= max(w.start, w.floor) {
		return false
	}
	w.floor = offset
	if !w.Keyed() {
		for _, r := range w.openRuns(w.start, offset-1, isAcquired) {
			w.finish(r.First, r.Last)
		}
	}
	w.PassOver(w.start, offset-1)
	w.end = max(w.end, offset)
	return true
}

func isAcquired(s standing) bool { return s.State == acquired }
