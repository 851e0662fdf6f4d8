package kafkacompat

import (
	"time"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
)

// spreadStepBytes are stored between two pauses. Less would only cost more syncs.
const spreadStepBytes = 256 << 10

// spreader stores the batches of a tenant that is over its rate a few at a time. Others'
// writes would else queue behind all of a large request, and wait for its sync.
type spreader struct {
	began time.Time
	span  time.Duration
	// Of all the request's bytes, so many had been started at the last pause, and have been by now.
	all, paused, started int
}

func newSpreader(terms *quota.Terms, call *protocol.Call, now time.Time) spreader {
	if terms == nil || call.Frame == nil || len(call.Frame.Bytes) <= spreadStepBytes {
		return spreader{}
	}
	return spreader{began: now, span: terms.Spread(len(call.Frame.Bytes)), all: len(call.Frame.Bytes)}
}

// before returns when a batch of that size may be started.
func (s *spreader) before(pr *production, bytes int) {
	if s.span > 0 && s.started-s.paused >= spreadStepBytes {
		pr.askCoordinator()
		s.paused = s.started
		pace.Sleep(pr.ctx, time.Until(s.began.Add(s.span*time.Duration(s.started)/time.Duration(s.all))))
	}
	s.started += bytes
}
