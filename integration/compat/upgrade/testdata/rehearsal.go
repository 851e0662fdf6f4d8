package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

// rehearse is a careless feature: it proposes its new command without looking at the cluster's level.
func (n *Node) rehearse(p *parts) {
	n.runUntilStop("the rehearsal", func(ctx context.Context) {
		for pace.Sleep(ctx, 200*time.Millisecond) {
			_, err := p.meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_Rehearse{Rehearse: &metapb.Rehearse{}}})
			if err == nil {
				n.log.Info("the new command was applied")
				return
			}
			if raftmeta.IsRefusal(err) {
				n.log.Info("the new command was refused", zap.Error(err))
			}
		}
	})
}
