package protocol

import (
	"time"

	"github.com/quiremq/quire/internal/pace"
)

// alarm tells a connection's collector that a deadline may have passed. Most
// requests are done long before theirs, and later ones have later deadlines, so
// the timer is left to run: it is set about once in each time-out, not per request.
type alarm struct {
	timer *time.Timer
	rang  chan struct{}
	due   time.Time // zero unless the timer runs, or its ring is yet to be taken
}

// await reports whether done was closed before the deadline, which may be zero for none.
func (a *alarm) await(done <-chan struct{}, deadline time.Time) bool {
	for {
		if !deadline.IsZero() && (a.due.IsZero() || deadline.Before(a.due)) {
			a.set(deadline)
		}
		select {
		case <-done:
			return true
		case <-a.rang:
			if a.due = (time.Time{}); !deadline.IsZero() && !time.Now().Before(deadline) {
				return false
			}
		}
	}
}

func (a *alarm) set(due time.Time) {
	a.due = due
	if a.timer != nil {
		a.timer.Reset(time.Until(due))
		return
	}
	rang := make(chan struct{}, 1)
	a.rang, a.timer = rang, time.AfterFunc(time.Until(due), func() {
		pace.Nudge(rang)
	})
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// holdOverdue keeps the frame of a request that was answered at its deadline, and
// its place among those in flight, until the work that reads the frame has ended.
func (q *replyQueue) holdOverdue(request started) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.overdue++
	go func() {
		<-request.done
		request.frame.Release()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.overdue--
		q.progress.Signal()
	}()
}
