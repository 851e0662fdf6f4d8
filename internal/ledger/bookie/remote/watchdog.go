package remote

import (
	"fmt"
	"time"
)

// patience is how long a client waits for a bookie.
type patience struct {
	// tick is the interval between pings.
	tick time.Duration
	// silence is for a bookie that sends nothing. One that is busy answers pings.
	silence time.Duration
	// stall is for a bookie that is heard from, and leaves its oldest add unanswered.
	stall time.Duration
	// call is for any other request, which then fails alone.
	call time.Duration
}

var defaultPatience = patience{
	tick: 250 * time.Millisecond, silence: 1500 * time.Millisecond, stall: 10 * time.Second, call: 20 * time.Second,
}

// timePerMiB is what a large add gets on top, to cross a slow network.
const timePerMiB = 100 * time.Millisecond

// sighting is what happened on a link during one tick.
type sighting struct {
	heardOnAdds, heardOnCalls bool
	// oldestAdd is the tag of the oldest unanswered add. With none, its bytes are 0.
	oldestAdd      uint64
	oldestAddBytes int64
}

// watchdog decides when to give a bookie up. It counts ticks and reads no clock,
// so a node that was itself stopped or starved does not blame its peers.
type watchdog struct {
	patience                     patience
	silent, callsSilent, stalled time.Duration
	oldestAdd                    uint64
}

func (w *watchdog) step(seen sighting) error {
	count := func(elapsed *time.Duration, reset bool) {
		if *elapsed += w.patience.tick; reset {
			*elapsed = 0
		}
	}
	count(&w.silent, seen.heardOnAdds || seen.heardOnCalls)
	count(&w.callsSilent, seen.heardOnCalls)
	count(&w.stalled, seen.oldestAddBytes == 0 || seen.oldestAdd != w.oldestAdd)
	w.oldestAdd = seen.oldestAdd
	switch {
	case w.silent >= w.patience.silence:
		return fmt.Errorf("it has been silent for %v", w.silent)
	case w.callsSilent >= w.patience.stall:
		return fmt.Errorf("one of its connections has been silent for %v", w.callsSilent)
	case w.stalled >= w.patience.stall+time.Duration(seen.oldestAddBytes>>20)*timePerMiB:
		return fmt.Errorf("it has left a write unanswered for %v", w.stalled)
	}
	return nil
}
