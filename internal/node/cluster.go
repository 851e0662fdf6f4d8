package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/certs"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/control"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/remote"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
)

const leaveTimeout = 2 * time.Second

// clusterLink is a node's two ways to the others.
type clusterLink struct {
	port       *rpc.Port
	dialer     *rpc.Dialer
	advertised config.Address
	// certificates is nil without TLS.
	certificates *certs.Source
}

// clusterPort reads what the node shows to the others.
func (n *Node) clusterPort(cfg *config.Config) (port rpc.Config, err error) {
	endpoint := cfg.ClusterEndpoint()
	port = rpc.Config{Listen: endpoint.Listen.String(), Optional: cfg.ClusterTLSOptional, Log: n.log.Named("cluster")}
	switch {
	case cfg.ClusterSecretFile != "":
		if port.Secret, err = rpc.ReadSecret(cfg.ClusterSecretFile); err != nil {
			return port, fmt.Errorf("--cluster-secret-file: %w", err)
		}
	case cfg.Auth:
		// The node is alone. A secret that nobody knows keeps local users from joining it.
		port.Secret = []byte(rand.Text())
	}
	if port.Optional {
		port.Log.Warn("the cluster port admits nodes with less protection than this one: remove --cluster-tls-optional once all have the same")
	}
	if cfg.ClusterTLSCertFile == "" {
		return port, nil
	}
	if port.Certificates, err = certs.Open(certs.Files{Cert: cfg.ClusterTLSCertFile, Key: cfg.ClusterTLSKeyFile, CA: cfg.ClusterTLSCAFile}, port.Log); err != nil {
		return port, fmt.Errorf("cannot use the --cluster-tls files: %w", err)
	}
	if err := port.Certificates.CheckAsPeer(endpoint.Advertise.Host); err != nil {
		return port, fmt.Errorf("other nodes would refuse %s (%w): it must come from an authority in --cluster-tls-ca-file, name %s, and serve for both serverAuth and clientAuth",
			cfg.ClusterTLSCertFile, err, endpoint.Advertise.Host)
	}
	return port, nil
}

func (n *Node) listenToCluster(cfg *config.Config) error {
	options, err := n.clusterPort(cfg)
	if err != nil {
		return err
	}
	endpoint := cfg.ClusterEndpoint()
	port, err := rpc.Listen(options)
	if err != nil {
		return explainClusterPort(err, options, endpoint.Listen)
	}
	endpoint.Advertise.Port = cmp.Or(endpoint.Advertise.Port, boundTo(port).Port)
	n.cluster = clusterLink{port: port, dialer: port.NewDialer(), advertised: endpoint.Advertise, certificates: options.Certificates}
	n.onStop("the cluster port", func(context.Context) error {
		n.cluster.dialer.Close()
		return port.Close()
	})
	return nil
}

func explainClusterPort(err error, options rpc.Config, listen config.Address) error {
	switch {
	case !errors.Is(err, rpc.ErrNeedsSecret):
		return explainBind(err, "--cluster-listen", listen)
	case options.Optional:
		return fmt.Errorf("the cluster port %s would be open to anyone: beyond loopback, --cluster-tls-optional needs --cluster-tls-cert-file", listen)
	}
	return fmt.Errorf("the cluster port %s would be open to anyone: give every node the same --cluster-secret-file, or keep --cluster-listen on loopback", listen)
}

func (n *Node) peering(cfg *config.Config) *raftmeta.Peering {
	peering := &raftmeta.Peering{
		Port: n.cluster.port, Dialer: n.cluster.dialer, Address: n.cluster.advertised.String(),
		Voter: cfg.Has(config.Meta), BootstrapExpect: cfg.BootstrapExpect,
	}
	for _, peer := range cfg.Join {
		peering.Join = append(peering.Join, peer.String())
	}
	return peering
}

// serveEntries opens the node's bookie to other brokers.
func (n *Node) serveEntries(p *parts) {
	if p.bookie == nil {
		return
	}
	server := remote.Serve(n.cluster.port.Accept(rpc.Entries, remote.Recipient(p.bookie.ID())), p.bookie,
		remote.ServerConfig{BudgetBytes: p.budget.entries, Log: n.log.Named("bookie")})
	n.onStop("the bookie's server", func(context.Context) error {
		server.Close()
		return nil
	})
}

// reachBookies returns a broker's way to any bookie. Its own is a direct call.
func (n *Node) reachBookies(p *parts) func(entry.BookieID) entry.Bookie {
	pool := remote.NewPool(remote.PoolConfig{
		Dialer:     n.cluster.dialer,
		Address:    func(id entry.BookieID) string { return p.meta.View().NodeOfBookie(id).GetAddress() },
		QueueBytes: p.budget.bookieQueue,
		Log:        n.log.Named("ledger"),
	})
	n.onStop("the connections to bookies", func(context.Context) error {
		pool.Close()
		return nil
	})
	return func(id entry.BookieID) entry.Bookie {
		if p.bookie != nil && id == p.bookie.ID() {
			return p.bookie
		}
		return pool.Get(id)
	}
}

// startControl starts the heartbeats, and fails the node if it ceases to be a member.
func (n *Node) startControl(p *parts) *control.Controller {
	var reaches func(entry.BookieID) bool
	if p.bookies != nil {
		reaches = func(id entry.BookieID) bool { return p.bookies(id) != nil }
	}
	controller := control.Start(control.Config{
		Meta: p.meta, Session: p.session, Port: n.cluster.port, Dialer: n.cluster.dialer, Log: n.log.Named("control"),
		Timeout: p.settings.Values().NodeTimeout, Settle: p.settings.Values().RebalanceDelay, Reaches: reaches,
		KeepOwners: !p.settings.Values().RestorePreferredOwners,
	})
	n.runUntilStop("the controller", func(ctx context.Context) {
		defer controller.Close()
		select {
		case <-controller.Done():
			n.fail(controller.Err())
		case <-ctx.Done():
		}
	})
	return controller
}

// handOverOnStop must be the last part of a start, so that it is the first of a stop.
func (n *Node) handOverOnStop(controller *control.Controller) {
	n.onStop("the hand-over", func(ctx context.Context) error {
		if n.Err() != nil {
			return nil
		}
		if err := controller.HandOver(ctx); err != nil {
			n.log.Warn("stopping without a full hand-over; the others will take over as after a crash", zap.Error(err))
		}
		return nil
	})
}

// leaveOnStop is for a broker without a disk whose id the cluster gave. No later process will have that id,
// so the node would be missed until the leader forgets it. That is what happens if it still owns chains.
func (n *Node) leaveOnStop(p *parts) {
	n.onStop("the membership", func(ctx context.Context) error {
		if _, led := p.meta.Leader(); !led || n.Err() != nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
		defer cancel()
		leave := &metapb.RemoveNode{Id: p.session.Node, Session: p.session.Token}
		if _, err := p.meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_RemoveNode{RemoveNode: leave}}); err != nil {
			n.log.Info("this node may be listed as down for a while", zap.Error(err))
		}
		return nil
	})
}

// closeLedgersOnStop stops a part that has ledgers open. When a whole cluster
// stops, the last nodes have no leader to close them with. That loses nothing,
// as the next owner recovers them, so it is neither waited out nor a failure.
func (n *Node) closeLedgersOnStop(what string, controller *control.Controller, step func(context.Context) error) {
	n.onStop(what, func(ctx context.Context) error {
		ctx, release := controller.WhileLed(ctx)
		defer release()
		err := step(ctx)
		if err != nil && errors.Is(context.Cause(ctx), control.ErrNoLeader) {
			n.log.Warn("leaving open ledgers to their next owner, as the metadata has no leader", zap.String("of", what))
			return nil
		}
		return err
	})
}
