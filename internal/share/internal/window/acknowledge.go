package window

import (
	"errors"
	"fmt"
	"math"

	"github.com/quiremq/quire/internal/subpb"
)

// Verdict is what a member says of a record. The values are Kafka's.
type Verdict int8

// Gap says that an offset has no record.
const (
	Gap Verdict = iota
	Accept
	Release
	Reject
	Renew
)

// Acknowledgement has one verdict for all its offsets, or one for each.
type Acknowledgement struct {
	First, Last int64
	Verdicts    []Verdict
}

// The refusals of an acknowledgement.
var (
	ErrMalformed = errors.New("the acknowledgement is invalid")
	ErrNotHeld   = errors.New("the member does not hold the record")
)

// Check refuses acknowledgements that are out of order or incomplete, or have a verdict above highest.
func Check(acks []Acknowledgement, highest Verdict) error {
	previous := int64(-1)
	for _, a := range acks {
		if a.First > a.Last || a.First < previous || a.Last == math.MaxInt64 {
			return fmt.Errorf("%w: its offsets are out of order", ErrMalformed)
		}
		if n := int64(len(a.Verdicts)); n != 1 && n != a.Last-a.First+1 {
			return fmt.Errorf("%w: it has %d types for the offsets from %d to %d", ErrMalformed, n, a.First, a.Last)
		}
		for _, v := range a.Verdicts {
			if v < Gap || v > highest {
				return fmt.Errorf("%w: the request cannot carry type %d", ErrMalformed, v)
			}
		}
		previous = a.Last
	}
	return nil
}

// Acknowledge takes all of a member's acknowledgements or none. They have passed Check.
func (w *Window) Acknowledge(env Env, member string, acks []Acknowledgement) error {
	for i, a := range acks {
		if i > 0 && a.First == acks[i-1].Last && a.First >= w.start {
			return fmt.Errorf("%w: offset %d is acknowledged twice", ErrNotHeld, a.First)
		}
		if err := w.checkHeld(env, member, a); err != nil {
			return err
		}
	}
	for _, a := range acks {
		for first, i := a.First, 0; i < len(a.Verdicts); i++ {
			last := a.First + int64(i)
			if i+1 == len(a.Verdicts) {
				last = a.Last
			} else if a.Verdicts[i+1] == a.Verdicts[i] {
				continue
			}
			for _, r := range w.openRuns(first, last, isAcquired) {
				w.judge(env, r, a.Verdicts[i])
			}
			first = last + 1
		}
	}
	return nil
}

// checkHeld lets offsets before the start pass: they are done with, however that came about.
func (w *Window) checkHeld(env Env, member string, a Acknowledgement) error {
	first := max(a.First, w.start)
	if a.Last < first {
		return nil
	}
	held := int64(0)
	for r := range w.open.Between(first, a.Last) {
		if r.Value.State == acquired && r.Value.Holder == member {
			held += r.Len()
		}
	}
	switch end := max(w.end, w.open.End(), w.done.End()); {
	case a.Last >= end && end > w.start:
		return fmt.Errorf("%w: offset %d has not been delivered", ErrMalformed, a.Last)
	case held <= a.Last-first:
		return fmt.Errorf("%w: of the offsets from %d to %d it holds %d, as a lock may have ended", ErrNotHeld, first, a.Last, held)
	}
	for _, v := range a.Verdicts {
		if v == Renew && !env.RenewLocks {
			return fmt.Errorf("%w for longer: share.renew.acknowledge.enable is false", ErrNotHeld)
		}
	}
	return nil
}

func (w *Window) judge(env Env, r run, v Verdict) {
	s := standing{subpb.Mark{State: done, Deliveries: r.Value.Deliveries}, r.Value.lot}
	switch spent := s.Deliveries >= env.DeliveryLimit; {
	case v == Renew:
		s = r.Value
		s.LockEndsAtMs = lockEnd(env)
	case v == Release && !spent:
		s.State = available
	case env.DeadLetterTopic == "":
	case v == Release:
		s.State = exhausted
	case v == Reject:
		s.State = rejected
	}
	w.reopen(r, s)
}

// reopen is set, except that a record that has been skipped meanwhile is not offered again.
func (w *Window) reopen(r run, s standing) {
	if w.set(r.First, r.Last, s); s.State == available && r.First < w.floor {
		w.PassOver(r.First, min(r.Last, w.floor-1))
	}
}

// ReleaseAll releases what a member holds.
func (w *Window) ReleaseAll(env Env, member string) {
	for _, r := range w.openRuns(0, math.MaxInt64, func(s standing) bool { return s.State == acquired && s.Holder == member }) {
		w.judge(env, r, Release)
	}
}

// TakeBack undoes grants that their member will never hear of.
func (w *Window) TakeBack(member string, grants []Grant) {
	for _, g := range grants {
		unchanged := func(s standing) bool {
			return s.State == acquired && s.Holder == member && s.Deliveries == g.Deliveries
		}
		for _, r := range w.openRuns(g.First, g.Last, unchanged) {
			w.reopen(r, standing{subpb.Mark{State: available, Deliveries: g.Deliveries - 1}, r.Value.lot})
		}
	}
}

// NextExpiry returns when Expire is next due, or 0.
func (w *Window) NextExpiry() int64 { return w.expiry }

// Expire releases the records whose locks have ended.
func (w *Window) Expire(env Env) {
	w.expiry = 0
	for _, r := range w.openRuns(0, math.MaxInt64, isAcquired) {
		if end := r.Value.LockEndsAtMs; end <= env.NowMs {
			w.judge(env, r, Release)
		} else if w.expiry == 0 || end < w.expiry {
			w.expiry = end
		}
	}
}

// DeadLetters is records that must be written to the dead-letter topic.
type DeadLetters struct {
	Grant
	// Rejected is false if they have reached the delivery limit.
	Rejected bool
}

// NextDeadLetters returns the oldest that wait, up to that many runs.
func (w *Window) NextDeadLetters(most int) (letters []DeadLetters) {
	if w.deadLetters == 0 {
		return nil
	}
	for r := range w.open.All() {
		if s := r.Value; len(letters) < most && (s.State == rejected || s.State == exhausted) {
			letters = append(letters, DeadLetters{Grant{r.First, r.Last, s.Deliveries}, s.State == rejected})
		}
	}
	return letters
}

// HasDeadLetters reports whether any wait.
func (w *Window) HasDeadLetters() bool { return w.deadLetters > 0 }

// Bury is done with the dead letters up to an offset, of those that NextDeadLetters gave.
func (w *Window) Bury(letters []DeadLetters, last int64) {
	for _, l := range letters {
		w.finish(l.First, min(l.Last, last))
	}
}
