package node

import (
	"context"

	"github.com/quiremq/quire/internal/admin"
	"github.com/quiremq/quire/internal/diagnose"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/schema/rest"
	"github.com/quiremq/quire/internal/web"
)

func (n *Node) mountAdmin(p *parts) {
	cfg := admin.Config{
		Web: n.health.server, Guard: n.security.guard, Port: n.cluster.port, Dialer: n.cluster.dialer,
		Meta: p.meta, Session: p.session, Settings: p.settings, Subscriptions: p.subscriptions, OpenBytes: n.openBytes(p), Log: n.log.Named("admin"),
		Quotas: p.quotas,
	}
	cfg.Process = admin.Process{
		Started: n.started, LogLevel: n.logLevel, Traffic: &n.traffic,
		Diagnosis: diagnose.Sources{Options: p.cfg, Metrics: n.health.metrics, Log: &n.recentLog},
	}
	cfg.Schemas, cfg.RecordBytes = p.schemas, p.budget.records()
	if p.kafka != nil {
		cfg.Kafka = p.kafka.Answer
	}
	if p.bookie != nil {
		cfg.Bookie = p.bookie
	}
	if p.ledgers != nil {
		cfg.Ledgers, cfg.Serve, cfg.Offloads = p.ledgers, p.serveChain, p.cfg.OffloadURL != ""
	}
	n.startMonitor(p, cfg)
	admin.Mount(cfg)
	n.health.server.Handle("GET "+diagnose.ProfilesPath, web.ForSuperusers("profile").Costly(), diagnose.Profiles())
	n.awaitCatchUp(admin.NewCatchUp(cfg))
	rest.Mount(n.health.server, p.schemas)
	n.health.server.Admit(p.meta.View)
}

// serveChain returns once a partition or shard that is this node's in the view has loaded.
func (p *parts) serveChain(ctx context.Context, view *raftmeta.View, chain *metapb.Chain) error {
	topic := view.Topic(chain.ID().Topic)
	if topic.Namespace == raftmeta.SystemNamespace {
		if topic.Name == raftmeta.TransactionShardsTopic {
			return p.transactions.AwaitShard(ctx, view, chain)
		}
		return p.groups.AwaitShard(ctx, view, chain)
	}
	partition, _, err := p.partitions.Partition(view, topic, chain.Index)
	if err == nil {
		_, err = partition.Earliest(ctx)
	}
	return err
}
