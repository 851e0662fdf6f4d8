package node

import (
	"context"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/control"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/kafkacompat"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/monitor"
	"github.com/quiremq/quire/internal/objectstore"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/schema"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subscription"
	"github.com/quiremq/quire/internal/txn"
)

// parts are what a starting node has so far. Those of a role that it lacks stay nil.
type parts struct {
	cfg      *config.Config
	settings *settings.Broker
	budget   budgets

	dir     *dataDir
	meta    *raftmeta.Store
	bookie  *bookie.Bookie
	session raftmeta.Session
	bookies func(entry.BookieID) entry.Bookie
	ledgers *ledger.Client

	controller *control.Controller
	monitor    *monitor.Monitor

	connectionLimits func() protocol.ConnectionLimits

	partitions   *partition.Manager
	groups       *groupcoord.Coordinator
	transactions *txn.Coordinator
	kafka        *kafkacompat.Broker

	subscriptions *subscription.Cluster
	schemas       *schema.Registry
	quotas        *quota.Manager
	// objects is nil unless this is a broker with an object store. objectsAnswer says that it did at the start.
	objects       objectstore.Store
	objectsAnswer bool
}

// start binds the ports first: that is the likeliest failure, and leaves no trace on disk.
func (n *Node) start(ctx context.Context, cfg *config.Config, options *Options) (*parts, error) {
	p := &parts{cfg: cfg, budget: budgetsFor(cfg.Memory, machineMemory()), monitor: monitor.New()}
	var err error
	if p.settings, err = cfg.Settings(); err != nil {
		return nil, err
	}
	if err := n.readSecurity(p, options.Audit); err != nil {
		return nil, err
	}
	if err := n.listen(ctx, cfg); err != nil {
		return nil, err
	}
	if err := n.openObjectStore(ctx, p); err != nil {
		return nil, err
	}
	if err := n.openStores(ctx, p, options); err != nil {
		return nil, err
	}
	n.watch(p)
	n.runUntilStop("the trimming of buffers", trimBuffers)
	n.serveEntries(p)
	if err := n.register(ctx, p, options.formerID); err != nil {
		return nil, err
	}
	p.subscriptions = subscription.NewCluster(p.meta, p.session.Node, n.cluster.dialer)
	p.schemas = schema.New(schema.Config{Meta: p.meta, Guard: n.security.guard, CacheBytes: p.budget.schemas()})
	p.quotas = quota.New(quota.Config{View: p.meta.View, Metrics: n.health.metrics, Log: n.log.Named("kafka")})
	if cfg.Has(config.Broker) {
		p.bookies = n.reachBookies(p)
	}
	p.controller = n.startControl(p)
	if err := n.ensureSuperuser(ctx, p); err != nil {
		return nil, err
	}
	if cfg.Has(config.Broker) {
		if err := n.startBroker(ctx, p); err != nil {
			return nil, err
		}
	}
	n.mountAdmin(p)
	n.handOverOnStop(p.controller)
	return p, nil
}

func (n *Node) register(ctx context.Context, p *parts, formerID *int32) error {
	self := &metapb.Node{Broker: p.cfg.Has(config.Broker), Rack: p.cfg.Rack}
	if p.bookie != nil {
		self.Bookie = p.bookie.ID()
	}
	for _, l := range n.listeners {
		self.Listeners = append(self.Listeners, &metapb.Listener{Name: l.name, Host: l.advertised.Host, Port: int32(l.advertised.Port)})
	}
	var err error
	if self.Id, err = p.nodeID(self.Bookie, formerID); err != nil {
		return err
	}
	if p.session, err = p.meta.Register(ctx, self); err != nil {
		return fmt.Errorf("registering with the cluster: %w", err)
	}
	if p.cfg.Diskless() && p.cfg.NodeID == nil {
		n.leaveOnStop(p)
	}
	p.settings.Follow(p.session.Node, func() *metapb.BrokerSettings { return p.meta.View().BrokerSettings() })
	p.settings.FollowObjectStore(func() bool { return p.cfg.OffloadURL != "" || p.meta.View().ObjectStore() != 0 })
	view := p.meta.View()
	if err := p.keepIdentity(view); err != nil {
		return err
	}
	n.followUpgrade(p, view.Level())
	return nil
}

func (p *parts) keepIdentity(view *raftmeta.View) error {
	if p.dir == nil {
		return nil
	}
	return p.dir.keepIdentity(view, p.session.Node)
}

// nodeID returns the id to register under, which may be for the cluster to give.
func (p *parts) nodeID(bookieID uint64, formerID *int32) (int32, error) {
	if p.dir != nil && p.dir.identity.Version != 0 {
		return p.dir.identity.Node, nil
	}
	if bookieID != 0 {
		if known := p.meta.View().NodeOfBookie(bookieID); known != nil {
			return known.Id, p.dir.checkNodeID(known.Id)
		}
	}
	switch {
	case p.cfg.NodeID != nil:
		return int32(*p.cfg.NodeID), nil
	// Under another id, a broker that rejoins after a restore would leave its old self listed as down.
	case formerID != nil:
		return *formerID, nil
	// After a restore, a new node without --join may have others beside it.
	case len(p.cfg.Join) == 0 && len(slices.Collect(p.meta.View().Nodes())) <= 1:
		return loneNodeID, nil
	default:
		return raftmeta.AnyNodeID, nil
	}
}
