package raftmeta

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/raftmeta/internal/directory"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb/peerpbconnect"
	"github.com/quiremq/quire/internal/raftmeta/internal/transport"
	"github.com/quiremq/quire/internal/rpc"
)

// Peering says how a store reaches the others of its cluster.
type Peering struct {
	// Port and Dialer stay the caller's, to close after the store. Open tells both the cluster's id.
	Port   *rpc.Port
	Dialer *rpc.Dialer
	// Address is where others reach Port.
	Address string
	// Voter is set for the meta role. Other nodes follow the log without a vote.
	Voter bool
	// Join has addresses of other nodes, and may have this one's. With any, an
	// empty node never forms a cluster alone.
	Join []string
	// BootstrapExpect, unless 0, has that many empty voters form a cluster once they see each other.
	BootstrapExpect int
	// Served is what the rest of the node's disk has been part of. An empty node joins nothing else.
	Served Lineage
	// ServedLevel is the highest level that this has had.
	ServedLevel uint32
}

// foundsAlone reports whether an empty node makes a cluster of its own.
func (p *Peering) foundsAlone() bool {
	return p == nil || p.Voter && len(p.Join) == 0 && p.BootstrapExpect <= 1
}

// mayFound reports whether an empty node may form a cluster with others.
func (p *Peering) mayFound() bool { return p.Voter && p.BootstrapExpect > 0 && p.Served.Cluster == "" }

func (p *Peering) check() error {
	switch {
	case p == nil:
		return nil
	case p.Port == nil || p.Dialer == nil || p.Address == "":
		return errors.New("raftmeta: Peering needs a Port, a Dialer and an Address")
	case p.BootstrapExpect < 0:
		return errors.New("raftmeta: BootstrapExpect must not be negative")
	}
	return nil
}

// peers is a store's side of all that goes on between nodes outside Raft.
type peers struct {
	Peering
	store     *Store
	dir       string
	directory *directory.Directory
	// stranger names no cluster, and so reaches the other generations of this one.
	stranger *rpc.Dialer
	// succeeding is held while the server makes way for a later generation.
	succeeding sync.Mutex
	// serving is set once the store's Raft runs. Until then only forming is answered.
	serving atomic.Bool
	// warnings repeats no message within a while.
	warnings *zap.Logger
	// saved is the membership on disk. Once serving, only keepInTouch uses it.
	saved *peerpb.Membership
	// lookAround has keepInTouch run now, and reconsider the leader's reconcile.
	lookAround, reconsider chan struct{}
	// changing is held for each change of Raft's configuration.
	changing chan struct{}

	mu sync.Mutex
	// cluster, origin and founders are set once.
	cluster      string
	origin       uint64
	founders     []string
	pledgedTo    string
	pledgedUntil time.Time
	// applicants are the servers that have asked this one, as leader, to add them.
	applicants []raft.ServerID
}

func newPeers(s *Store, peering Peering, stored storage) *peers {
	p := &peers{
		Peering:    peering,
		store:      s,
		dir:        stored.dir,
		stranger:   peering.Port.NewDialer(),
		directory:  directory.New(string(s.id), peering.Address, stored.membership.Servers),
		warnings:   sampled(s.logger),
		saved:      stored.membership,
		lookAround: make(chan struct{}, 1),
		reconsider: make(chan struct{}, 1),
		changing:   make(chan struct{}, 1),
	}
	if !stored.created {
		p.pledgedUntil = time.Now().Add(pledgeLease) // The earlier process may have given one.
	}
	if stored.membership.Cluster != "" {
		p.belongLocked(stored.membership)
	}
	context.AfterFunc(s.running, p.stranger.Close)
	peering.Port.Handle(peerpbconnect.NewPeerHandler(peerService{p}, rpc.Limits()))
	return p
}

func (p *peers) belongLocked(to *peerpb.Membership) {
	p.cluster, p.origin, p.founders = to.Cluster, to.Origin, to.Founders
	// Each generation is a cluster of its own to the network, so no command or entry passes between two.
	name := lineageOf(to).String()
	p.Port.SetCluster(name)
	p.Dialer.SetCluster(name)
}

func (p *peers) lineage() Lineage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Lineage{Cluster: p.cluster, Origin: p.origin}
}

func (p *peers) clusterID() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cluster
}

func (p *peers) client(address string) peerpbconnect.PeerClient { return peerAt(p.Dialer, address) }

func peerAt(dialer *rpc.Dialer, address string) peerpbconnect.PeerClient {
	return peerpbconnect.NewPeerClient(dialer.HTTPClient(), rpc.URL(address), rpc.Limits())
}

// addressOf falls back on the log, which may be out of date. It returns "" if neither knows.
func (p *peers) addressOf(id raft.ServerID) string {
	if address := p.directory.Address(string(id)); address != "" {
		return address
	}
	return p.store.View().NodeOfServer(string(id)).GetAddress()
}

func (p *peers) network() *transport.Network {
	return &transport.Network{
		Listener: p.Port.Accept(rpc.Raft, string(p.store.id)),
		Dial: func(ctx context.Context, id raft.ServerID) (net.Conn, error) {
			address := p.addressOf(id)
			if address == "" {
				return nil, errors.New("its address is not known")
			}
			return p.Dialer.Dial(ctx, address, rpc.Raft, string(id))
		},
	}
}

// members returns Raft's configuration, which is empty until the node has joined.
func (p *peers) members() servers {
	if !p.serving.Load() {
		return nil
	}
	return p.store.servers()
}

// knownServers returns this server and the members, or all while it knows no members.
func (p *peers) knownServers() []*peerpb.Server {
	members := p.members()
	return slices.DeleteFunc(p.directory.Servers(), func(known *peerpb.Server) bool {
		id := raft.ServerID(known.Id)
		return len(members) > 0 && id != p.store.id && !members.has(id)
	})
}

// saveAddresses stores the members' addresses if they have changed. A node that
// is alone has nobody to find again, and writes nothing.
func (p *peers) saveAddresses() error {
	next := &peerpb.Membership{Cluster: p.saved.Cluster, Origin: p.saved.Origin, Founders: p.saved.Founders, Servers: p.knownServers()}
	if max(len(next.Servers), len(p.saved.Servers)) <= 1 || proto.Equal(next, p.saved) {
		return nil
	}
	if err := writeMembership(p.store.log, next); err != nil {
		return fmt.Errorf("storing the other nodes' addresses: %w", err)
	}
	p.saved = next
	return nil
}

// peerService answers the other stores.
type peerService struct{ *peers }

// leading returns the error that tells a caller to look for the leader elsewhere, or nil.
func (p peerService) leading() error {
	if p.serving.Load() && p.store.IsLeader() {
		return nil
	}
	return connect.NewError(connect.CodeFailedPrecondition, raft.ErrNotLeader)
}
