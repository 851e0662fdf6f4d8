package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/groupcoord"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/kafkacompat"
	"github.com/quiremq/quire/ledger"
	"github.com/quiremq/quire/ledger/bookie"
	"github.com/quiremq/quire/protocol"
	"github.com/quiremq/quire/raftmeta"
)

const bookieCheckInterval = 500 * time.Millisecond

// stores are what a node keeps on disk.
type stores struct {
	identity identity
	meta     *raftmeta.Store
	bookie   *bookie.Bookie
}

// start binds the ports first: that is the likeliest failure, and leaves no trace on disk.
func (n *Node) start(ctx context.Context, cfg *config.Config, bookieFS disk.FS) (identity, error) {
	brokerSettings, err := cfg.Settings()
	if err != nil {
		return identity{}, err
	}
	if err := n.listen(ctx, cfg); err != nil {
		return identity{}, err
	}
	budget := budgetsFor(cfg.Memory, machineMemory())
	stored, err := n.openStores(ctx, cfg, bookieFS, budget)
	if err != nil {
		return identity{}, err
	}
	n.watch(stored)
	session, err := n.register(ctx, stored, cfg.Rack)
	if err != nil {
		return identity{}, err
	}
	if err := createGroupShards(ctx, stored.meta, brokerSettings.Values().GroupShards); err != nil {
		return identity{}, err
	}
	n.serveKafka(n.startBroker(stored, session, brokerSettings, budget), brokerSettings.Values(), budget)
	return stored.identity, nil
}

func (n *Node) openStores(ctx context.Context, cfg *config.Config, bookieFS disk.FS, budget budgets) (stores, error) {
	dir, err := openDataDir(cfg.DataDir, bookieFS, cfg.NodeID)
	if err != nil {
		return stores{}, err
	}
	n.onStop("the data directory", func(context.Context) error { return dir.close() })

	meta, err := raftmeta.Open(ctx, raftmeta.Config{Dir: dir.raftPath(), Log: n.log.Named("meta")})
	if err != nil {
		return stores{}, fmt.Errorf("opening the metadata: %w", err)
	}
	n.onStop("the metadata store", func(context.Context) error { return meta.Close() })
	if err := dir.bind(meta.View()); err != nil {
		return stores{}, err
	}

	store, err := bookie.Open(bookie.Config{
		FS:           bookieFS,
		Dir:          dir.bookiePath(),
		Cluster:      dir.identity.Cluster,
		Metadata:     func() bookie.MetadataView { return meta.View() },
		MaxDiskBytes: int64(cfg.MaxDiskBytes),
		MemoryBytes:  budget.bookie,
		Log:          n.log.Named("bookie"),
	})
	if err != nil {
		return stores{}, fmt.Errorf("opening the bookie: %w", err)
	}
	n.onStop("the bookie", func(context.Context) error { return store.Close() })
	return stores{identity: dir.identity, meta: meta, bookie: store}, dir.checkAge(meta.View(), store)
}

// watch tells the bookie of metadata changes, and fails the node when either store fails.
func (n *Node) watch(stored stores) {
	stop := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		ticker := time.NewTicker(bookieCheckInterval)
		defer ticker.Stop()
		for changed := stored.meta.Changed(); ; {
			select {
			case <-changed:
				changed = stored.meta.Changed()
				stored.bookie.MetadataChanged()
			case <-ticker.C:
				if err := stored.bookie.Err(); err != nil {
					n.fail(fmt.Errorf("the bookie can no longer write (%w): check the disk, then start again", err))
					return
				}
			case <-stored.meta.Done():
				n.fail(stored.meta.Err())
				return
			case <-stop:
				return
			}
		}
	})
	n.onStop("the watcher", func(context.Context) error {
		close(stop)
		watching.Wait()
		return nil
	})
}

func (n *Node) register(ctx context.Context, stored stores, rack string) (raftmeta.Session, error) {
	self := &metapb.Node{Id: stored.identity.Node, Broker: true, Bookie: stored.bookie.ID(), Rack: rack}
	for _, l := range n.listeners {
		self.Listeners = append(self.Listeners, &metapb.Listener{Name: l.name, Host: l.advertised.Host, Port: int32(l.advertised.Port)})
	}
	session, err := stored.meta.Register(ctx, self)
	if err != nil {
		return session, fmt.Errorf("registering as node %d: %w", self.Id, err)
	}
	return session, nil
}

// createGroupShards fixes the number of shards for good, as groups hash onto them.
func createGroupShards(ctx context.Context, meta *raftmeta.Store, shards int32) error {
	if meta.View().TopicByName(raftmeta.SystemNamespace, raftmeta.GroupShardsTopic) != nil {
		return nil
	}
	_, err := meta.CreateTopic(ctx, raftmeta.TopicSpec{
		Namespace: raftmeta.SystemNamespace, Name: raftmeta.GroupShardsTopic, Partitions: shards,
	})
	if err != nil && !errors.Is(err, raftmeta.ErrExists) {
		return fmt.Errorf("creating the group coordinator's shards: %w", err)
	}
	return nil
}

func (n *Node) startBroker(stored stores, session raftmeta.Session, brokerSettings *settings.Broker, budget budgets) *kafkacompat.Broker {
	ledgers := ledger.NewClient(ledger.Config{
		Meta:    stored.meta,
		Session: session,
		Bookies: func(id entry.BookieID) entry.Bookie {
			if id != stored.bookie.ID() {
				return nil
			}
			return stored.bookie
		},
		CacheBytes: budget.tailCache,
		Log:        n.log.Named("ledger"),
	})
	n.onStop("the ledger client", func(context.Context) error {
		ledgers.Close()
		return nil
	})

	partitions := partition.NewManager(partition.Config{
		Meta: stored.meta, Session: session, Ledgers: ledgers, Settings: brokerSettings, Log: n.log.Named("partition"),
	})
	n.onStop("the partitions", partitions.Close)

	groups := groupcoord.New(groupcoord.Config{
		Meta: stored.meta, Session: session, Ledgers: ledgers, Settings: brokerSettings, Log: n.log.Named("groups"),
	})
	n.onStop("the group coordinator", groups.Close)

	return kafkacompat.New(kafkacompat.Config{
		Meta: stored.meta, Session: session, Partitions: partitions, Groups: groups,
		Settings: brokerSettings, FetchBudgetBytes: budget.fetches, Log: n.log.Named("kafka"),
	})
}

func (n *Node) serveKafka(broker *kafkacompat.Broker, values *settings.BrokerValues, budget budgets) {
	server := protocol.NewServer(protocol.Config{
		Mux:            broker.Mux(),
		MaxFrameBytes:  values.MaxFrameBytes,
		BudgetBytes:    budget.requests,
		MaxConnections: n.connectionLimit(values.MaxConnections),
		IdleTimeout:    values.ConnectionsMaxIdle,
		Log:            n.log.Named("kafka"),
	})
	var accepting sync.WaitGroup
	for _, l := range n.listeners {
		for _, socket := range l.sockets {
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
