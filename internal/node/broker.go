package node

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/kafkacompat"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/shard"
	"github.com/quiremq/quire/internal/txn"
)

func (n *Node) startBroker(ctx context.Context, p *parts) error {
	if err := shard.Create(ctx, p.meta, raftmeta.GroupShardsTopic, p.settings.Values().GroupShards); err != nil {
		return err
	}
	p.ledgers = ledger.NewClient(ledger.Config{
		Meta:        p.meta,
		Session:     p.session,
		Bookies:     p.bookies,
		CacheBytes:  p.budget.tailCache,
		Log:         n.log.Named("ledger"),
		Objects:     p.objects,
		ObjectBytes: p.budget.objects,

		Policy:               partition.Policies(p.settings),
		RepairBytesPerSecond: func() int64 { return p.settings.Values().RepairBytesPerSecond },
		RepairGrace:          p.settings.Values().RepairGrace,
		AuditInterval:        p.settings.Values().AuditInterval,
	})
	n.onStop("the ledger client", func(context.Context) error {
		p.ledgers.Close()
		return nil
	})

	if err := n.checkObjectStore(ctx, p); err != nil {
		return err
	}

	p.partitions = partition.NewManager(partition.Config{
		Meta: p.meta, Session: p.session, Ledgers: p.ledgers, Settings: p.settings, Log: n.log.Named("partition"),
		CompactionBytes: p.budget.compaction, Subscriptions: p.subscriptions, Metrics: n.health.metrics, ProducerBytes: p.budget.producers(),
		OpenBytes: n.openBytes(p),
	})
	n.closeLedgersOnStop("the partitions", p.controller, p.partitions.Close)

	p.groups = groupcoord.New(groupcoord.Config{
		Meta: p.meta, Session: p.session, Ledgers: p.ledgers, Settings: p.settings, Guard: n.security.guard, Log: n.log.Named("groups"),
		StoredBytes: p.budget.groups(), MemberBytes: p.budget.members(),
	})
	n.closeLedgersOnStop("the group coordinator", p.controller, p.groups.Close)
	p.subscriptions.Serve(n.cluster.port, p.groups, p.partitions)

	p.transactions = txn.New(txn.Config{
		Meta: p.meta, Session: p.session, Ledgers: p.ledgers, Partitions: p.partitions, Groups: p.groups,
		Port: n.cluster.port, Dialer: n.cluster.dialer, Settings: p.settings, Log: n.log.Named("transactions"), RoomBytes: p.budget.transactions(),
	})
	n.closeLedgersOnStop("the transaction coordinator", p.controller, p.transactions.Close)

	broker := kafkacompat.New(kafkacompat.Config{
		Meta: p.meta, Session: p.session, Partitions: p.partitions, Groups: p.groups, Transactions: p.transactions,
		Settings: p.settings, FetchBudgetBytes: p.budget.fetches, RecodeBudgetBytes: p.budget.recoded, Log: n.log.Named("kafka"),
		LogLevel: n.logLevel, LogDir: n.logDir(p), Subscriptions: p.subscriptions, ListingBytes: p.budget.listing(), ShareDispatchers: p.budget.dispatchers(),
		Traffic: &n.traffic,
		Guard:   n.security.guard, Logins: n.security.logins, Mechanisms: n.mechanisms(p.cfg), Schemas: p.schemas, Quotas: p.quotas,
	})
	n.onStop("the share groups' dispatchers", func(context.Context) error {
		broker.Close()
		return nil
	})
	p.kafka = broker
	n.serveKafka(broker, p)
	return nil
}

// mechanisms has those of each listener that demands a login.
func (n *Node) mechanisms(cfg *config.Config) map[string][]string {
	all := map[string][]string{}
	for _, l := range n.listeners {
		for _, m := range cfg.Of(l.name).Mechanisms {
			all[l.name] = append(all[l.name], string(m))
		}
	}
	return all
}

func (n *Node) serveKafka(broker *kafkacompat.Broker, p *parts) {
	values := p.settings.Values()
	p.connectionLimits = connectionLimits(p.settings, min(n.connectionsThatFit(), p.budget.connections()))
	server := protocol.NewServer(protocol.Config{
		Mux:           broker.Mux(),
		Arrive:        broker.Arrive,
		Open:          broker.Open,
		Prepare:       broker.Prepare,
		MemoryBytes:   p.budget.whole,
		MaxFrameBytes: values.MaxFrameBytes,
		BudgetBytes:   p.budget.requests,
		Connections:   p.connectionLimits,
		IdleTimeout:   values.ConnectionsMaxIdle,
		Log:           n.log.Named("kafka"),
	})
	var accepting sync.WaitGroup
	for _, l := range n.listeners {
		for _, socket := range l.sockets {
			if speaks := p.cfg.Of(l.name).Protocol; speaks.UsesTLS() {
				socket = n.security.secured(protocol.LimitLoginBytes(socket), p.cfg.ClientCertificates(!speaks.UsesSASL()))
			}
			accepting.Go(func() {
				if err := server.Serve(l.name, socket); err != nil {
					n.fail(fmt.Errorf("accepting clients on %s: %w", socket.Addr(), err))
				}
			})
		}
	}
	n.onStop("the Kafka server", func(ctx context.Context) error {
		// A client that will not take its replies does not make the stop unclean.
		if err := server.Shutdown(ctx); err != nil {
			n.log.Warn("closed connections whose replies were not all sent", zap.Error(err))
		}
		accepting.Wait()
		return nil
	})
}
