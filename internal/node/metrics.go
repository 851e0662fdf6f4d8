package node

import (
	"context"

	"github.com/quiremq/quire/internal/admin"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/certs"
	"github.com/quiremq/quire/internal/monitor"
)

// startMonitor follows all the parts that it watches, so it stops before them.
func (n *Node) startMonitor(p *parts, api admin.Config) {
	watched := monitor.Parts{
		Node: p.session.Node, Meta: p.meta, Settings: p.settings, Bookie: p.bookie, Certificates: map[string]*certs.Source{}, Log: n.log.Named("monitor"),
		Status: func(ctx context.Context) *adminpb.StatusResponse { return admin.Status(ctx, api) },
	}
	for port, source := range map[string]*certs.Source{"client": n.security.certificates, "cluster": n.cluster.certificates} {
		if source != nil {
			watched.Certificates[port] = source
		}
	}
	if p.ledgers != nil {
		watched.Broker = &monitor.Broker{
			Traffic: &n.traffic, ConnectionLimit: func() int { return p.connectionLimits().Total },
			Ledgers: p.ledgers, HasObjectStore: p.objects != nil, Groups: p.groups, Subscriptions: p.subscriptions,
		}
	}
	p.monitor.Watch(n.health.metrics, watched)
	n.runUntilStop("the monitor", p.monitor.Run)
}
