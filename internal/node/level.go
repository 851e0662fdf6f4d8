package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/version"
)

const levelRetryDelay = 10 * time.Second

// followUpgrade runs while the cluster is at an earlier level than this build. It notes each rise in
// the data directory, so that an older release refuses that before it opens any store in it.
func (n *Node) followUpgrade(p *parts, level uint32) {
	if level >= version.Level {
		return
	}
	n.log.Info("the cluster can still go back to an older release: once all nodes run this one, see quire cluster upgrade finalize",
		zap.Uint32("cluster_level", level), zap.Int("newest_level", version.Level))
	n.runUntilStop("the wait for the upgrade", func(ctx context.Context) {
		for level < version.Level && ctx.Err() == nil {
			changed := p.meta.Changed()
			if view := p.meta.View(); view.Level() == level {
				select {
				case <-changed:
				case <-ctx.Done():
				}
			} else if err := p.keepIdentity(view); err != nil {
				n.log.Warn("cannot note the upgrade in the data directory", zap.Error(err))
				pace.Sleep(ctx, levelRetryDelay)
			} else {
				level = view.Level()
				n.log.Info("the upgrade is finalized", zap.Uint32("cluster_level", level))
			}
		}
	})
}
