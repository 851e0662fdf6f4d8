package simulation

import (
	"errors"
	"fmt"
	"time"
)

const requestTimeout = 15 * time.Millisecond

var errTimeout = errors.New("timed out")

// link is the state of one direction between two processes.
type link struct {
	// Messages are lost until cutUntil, and held back until stalledUntil.
	cutUntil, stalledUntil time.Duration
}

// verb is a kind of request.
type verb uint8

const (
	adding verb = iota
	writingBack
	fencing
	reading
	checking
	surveying
	proposing
	verbs
)

func (v verb) String() string {
	return [verbs]string{"add", "write-back", "fence", "read", "check", "survey", "command"}[v]
}

// weather is the odds that a message is lost, and that it is slow.
type weather struct{ loss, slow float64 }

// request names a call.
type request struct {
	verb   verb
	ledger uint64
	entry  int64
}

func (r request) String() string {
	switch {
	case r.ledger == 0:
		return r.verb.String()
	case r.entry < 0:
		return fmt.Sprintf("%s L%d", r.verb, r.ledger)
	}
	return fmt.Sprintf("%s L%d:%d", r.verb, r.ledger, r.entry)
}

// transit returns how long a message takes, or false if it is lost. Each is
// delayed on its own, which reorders them.
func (w *world) transit(from, to *process, v verb) (time.Duration, bool) {
	delay := 20*time.Microsecond + w.upTo(200*time.Microsecond)
	if !w.storming {
		return delay, true
	}
	l := from.links[to.index]
	if l.cutUntil > w.now || w.mishap(w.weather[v].loss) {
		return 0, false
	}
	if w.mishap(w.weather[v].slow) {
		delay += w.upTo(oneOf(w, requestTimeout/8, requestTimeout/2, 2*requestTimeout))
	}
	return delay + max(0, l.stalledUntil-w.now), true
}

// call sends a request, which serve answers at most once. Unless the caller
// crashes, done gets that answer or a time-out. A request may be served after
// its time-out, and by a later life of the receiver.
func call[T any](w *world, from, to *process, r request, serve func(reply func(T, error)), done func(T, error)) {
	life, answered := from.life, false
	finish := func(answer T, err error) {
		if answered || from.life != life {
			return
		}
		answered = true
		if w.trace != nil {
			w.logf(from, "%v at %s: %s", r, to.name, outcome(err))
		}
		done(answer, err)
	}
	w.after(from, requestTimeout, func() { finish(*new(T), errTimeout) })
	w.deliver(from, to, r, func() {
		if w.trace != nil {
			w.logf(to, "gets %v from %s", r, from.name)
		}
		serve(func(answer T, err error) { w.deliver(to, from, r, func() { finish(answer, err) }) })
	})
}

func (w *world) deliver(from, to *process, r request, receive func()) {
	delay, arrives := w.transit(from, to, r.verb)
	if !arrives {
		w.tally[messageLost]++
		w.logf(from, "loses %v on the way to %s", r, to.name)
		return
	}
	w.after(nil, delay, func() {
		switch {
		case !to.up:
		case to.pausedUntil > w.now:
			w.after(to, 0, receive)
		default:
			receive()
		}
	})
}

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return err.Error()
}
