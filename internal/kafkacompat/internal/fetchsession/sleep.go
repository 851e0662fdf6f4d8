package fetchsession

import (
	"sync"
	"time"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/pace"
)

// sweepInterval is the longest that partitions sleep through polls. Being read
// is what keeps their next records in the broker's cache.
const sweepInterval = 10 * time.Second

// Log is a partition that this broker owns.
type Log interface {
	// Sleep has s woken at the log's next change, unless it reports false.
	Sleep(s ledger.Sleeper, highWatermark int64) bool
	CancelSleep(s ledger.Sleeper)
}

// alarm collects the partitions that their logs have woken. It has a lock of its
// own, since a log holds its own while it calls.
type alarm struct {
	mu    sync.Mutex
	woken []*partition
	// bell belongs to the latest poll.
	bell chan struct{}
}

func (p *partition) Wake() { p.session.alarm.ring(p) }

func (a *alarm) ring(p *partition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p != nil {
		a.woken = append(a.woken, p)
	}
	pace.Nudge(a.bell)
}

func (a *alarm) newBell() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bell = make(chan struct{}, 1)
	return a.bell
}

// take returns the partitions woken since the last call, and silences the bell.
func (a *alarm) take() (woken []*partition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-a.bell:
	default:
	}
	woken, a.woken = a.woken, nil
	return woken
}

func (s *session) wakeLocked(p *partition) {
	if !p.awake && !p.forgotten {
		p.awake, s.awake = true, append(s.awake, p)
	}
}

// wakeChangedLocked wakes what may have changed. That is everything after a
// change of the metadata, which has the logs' starts and owners.
func (s *session) wakeChangedLocked(version uint64, all bool, now time.Time) {
	for _, p := range s.alarm.take() {
		s.wakeLocked(p)
	}
	if all || version != s.sweptVersion || now.Sub(s.sweptAt) > sweepInterval {
		s.sweptVersion, s.sweptAt = version, now
		for _, p := range s.partitions {
			s.wakeLocked(p)
		}
	}
}

// trySleep is for a partition whose client has all of its records.
func (p *partition) trySleep(log Log) {
	if log != p.sleptOn {
		p.leaveLog()
	}
	if log != nil && log.Sleep(p, p.highWatermark) {
		p.awake, p.sleptOn = false, log
	}
}

func (p *partition) leaveLog() {
	if p.sleptOn != nil {
		p.sleptOn.CancelSleep(p)
		p.sleptOn = nil
	}
}
