package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// After a check the node rests for catchUpRestFactor times as long as that took, within these bounds.
	shortestCatchUpRest = 200 * time.Millisecond
	longestCatchUpRest  = 5 * time.Second
	catchUpRestFactor   = 4
	catchUpLogInterval  = 10 * time.Second
)

// awaitCatchUp checks in the background until the node has caught up, and then never again:
// what befalls other nodes later must not make this one look unready.
func (n *Node) awaitCatchUp(catchUp *admin.CatchUp) {
	n.runUntilStop("the wait to catch up", func(ctx context.Context) { n.checkUntilCaughtUp(ctx, catchUp) })
}

func (n *Node) checkUntilCaughtUp(ctx context.Context, catchUp *admin.CatchUp) {
	began := time.Now()
	for loggedAt := began; ; {
		checkedAt := time.Now()
		err := catchUp.Check(ctx)
		if err == nil {
			n.health.behind.Store(nil)
			if loggedAt != began {
				n.log.Info("caught up", zap.Duration("took", time.Since(began).Round(time.Millisecond)))
			}
			return
		}
		if !n.security.guard.Enforcing() { // With --auth, the route stays as terse as it began.
			n.health.behind.Store(new(fmt.Errorf("%w: %w", errCatchingUp, err)))
		}
		if time.Since(loggedAt) >= catchUpLogInterval {
			loggedAt = time.Now()
			n.log.Info("catching up", zap.String("reason", err.Error()))
		}
		if !pace.Sleep(ctx, min(max(catchUpRestFactor*time.Since(checkedAt), shortestCatchUpRest), longestCatchUpRest)) {
			return
		}
	}
}

var errCatchingUp = errors.New("catching up")

func (h *healthServer) whyNotCaughtUp() error {
	if err := h.whyNotReady(); err != nil {
		return err
	}
	if behind := h.behind.Load(); behind != nil {
		return *behind
	}
	return nil
}
