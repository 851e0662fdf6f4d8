package share

import (
	"time"

	"github.com/quiremq/quire/internal/pace"
)

// A member counts in the sharing out of keys for presence after a fetch, and while it holds records.
const presence = time.Second

// watch has a fetch woken whenever there may be more to deliver, until stop is called.
func (d *dispatcher) watch(member string, wake chan<- struct{}) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watchers[wake], d.fetchedAt[member] = member, time.Now()
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.watchers, wake)
		d.fetchedAt[member], d.usedAt = time.Now(), time.Now()
		if len(d.fetchedAt) > 2*d.m.cfg.Settings.Values().ShareGroupMaxSize {
			d.membersLocked()
		}
	}
}

// membersLocked counts those among whom the keys are shared out, and forgets the others.
func (d *dispatcher) membersLocked() int {
	now := time.Now()
	for _, member := range d.watchers {
		d.fetchedAt[member] = now
	}
	for member, at := range d.fetchedAt {
		if now.Sub(at) > presence && (d.window == nil || !d.window.Holds(member)) {
			delete(d.fetchedAt, member)
		}
	}
	return len(d.fetchedAt)
}

func (d *dispatcher) wakeLocked() {
	for wake := range d.watchers {
		pace.Nudge(wake)
	}
}
