package raftmeta

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/rpc"
)

const (
	greetingTimeout = 2 * time.Second
	// A node that lacks a cluster or a leader greets the others ever less often, between these.
	firstGreetingDelay = 10 * time.Millisecond
	maxGreetingDelay   = 250 * time.Millisecond
	// idleGreetingDelay is for a node that lacks nothing, for the sake of those that do.
	idleGreetingDelay = 2 * time.Second
	// strangerGrace is how long the address of a server that is no member is kept.
	strangerGrace = time.Minute

	warningInterval = 10 * time.Second
)

func sampled(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, warningInterval, 1, 0)
	}))
}

func (p *peers) greeting() *peerpb.Greeting {
	g := &peerpb.Greeting{Sender: string(p.store.id), Membership: &peerpb.Membership{Servers: p.knownServers()}}
	if p.serving.Load() {
		g.Leader = string(p.store.liveLeader())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	g.Membership.Cluster, g.Membership.Origin, g.Membership.Founders = p.cluster, p.origin, p.founders
	if p.cluster == "" && p.mayFound() {
		g.Expect = int32(p.BootstrapExpect)
	}
	return g
}

// hear takes in a greeting, asked for or not, and reports whether it told of a new address.
func (p *peers) hear(g *peerpb.Greeting) bool {
	if ours, theirs := p.lineage(), lineageOf(g.Membership); ours.Cluster != "" && theirs.Cluster != "" && theirs != ours {
		if theirs.Supersedes(ours) {
			p.makeWayFor(g.Membership)
		}
		return false
	}
	moved := p.directory.Learn(g.Sender, g.Membership.GetServers())
	if p.serving.Load() {
		for _, id := range moved {
			p.store.transport.Reconnect(raft.ServerID(id))
		}
		if g.Membership.GetCluster() == p.clusterID() && g.Sender != "" && p.store.IsLeader() {
			p.attendTo(raft.ServerID(g.Sender), g.Leader == "")
		}
	}
	if len(moved) > 0 {
		pace.Nudge(p.lookAround)
	}
	return len(moved) > 0
}

// Greet implements peerpbconnect.PeerHandler.
func (p peerService) Greet(_ context.Context, req *connect.Request[peerpb.Greeting]) (*connect.Response[peerpb.Greeting], error) {
	if err := p.store.Err(); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	if !p.isSentElsewhere(req.Msg.Membership) {
		p.hear(req.Msg)
	}
	return connect.NewResponse(p.greeting()), nil
}

// isSentElsewhere keeps a cluster that only remembers this address from drawing
// in an empty node that has been told where to join.
func (p *peers) isSentElsewhere(caller *peerpb.Membership) bool {
	return p.clusterID() == "" && caller.GetCluster() != "" && !slices.Contains(caller.Founders, string(p.store.id)) &&
		slices.ContainsFunc(p.Join, func(address string) bool { return address != p.Address })
}

// survey is what one round of greetings found. It leaves out this node itself.
type survey struct {
	// answers are by sender.
	answers map[string]*peerpb.Greeting
	// failures are by address.
	failures map[string]error
	// news is set if an answer told of a new address.
	news bool
}

// greet greets all the addresses at once. It stops early at an answer that is enough.
func (p *peers) greet(ctx context.Context, addresses []string, enough func(*peerpb.Greeting) bool) survey {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	found := survey{answers: make(map[string]*peerpb.Greeting), failures: make(map[string]error)}
	ours := p.greeting()
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, address := range slices.Compact(slices.Sorted(slices.Values(addresses))) {
		if address == "" || address == p.Address {
			continue
		}
		calls.Go(func() {
			reply, err := p.greetOne(ctx, address, ours)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
				found.failures[address] = err
			case reply.Sender != ours.Sender:
				found.answers[reply.Sender] = reply
				found.news = p.hear(reply) || found.news
				if enough(reply) {
					cancel()
				}
			}
		})
	}
	calls.Wait()
	return found
}

// greetOne also reaches a node of another generation, so that the earlier of the two makes way.
func (p *peers) greetOne(ctx context.Context, address string, ours *peerpb.Greeting) (*peerpb.Greeting, error) {
	reply, err := p.client(address).Greet(ctx, connect.NewRequest(ours))
	if err == nil {
		return reply.Msg, nil
	}
	if !errors.Is(err, rpc.ErrWrongCluster) {
		return nil, err
	}
	reply, again := peerAt(p.stranger, address).Greet(ctx, connect.NewRequest(ours))
	if again != nil {
		return nil, again
	}
	if a, b := lineageOf(ours.Membership), lineageOf(reply.Msg.Membership); !a.Supersedes(b) && !b.Supersedes(a) {
		return nil, err
	}
	reply.Msg.Leader = ""
	return reply.Msg, nil
}

// isMisfit reports whether a greeting failed in a way that only an operator can mend.
func isMisfit(err error) bool {
	return errors.Is(err, rpc.ErrWrongCluster) || errors.Is(err, rpc.ErrSecret) || errors.Is(err, rpc.ErrCertificate) ||
		errors.Is(err, rpc.ErrProtocol) || errors.Is(err, rpc.ErrNeedsSecret)
}

// trouble returns the failures that match, by address, or nil.
func (s survey) trouble(match func(error) bool) error {
	var matching []error
	for _, address := range slices.Sorted(maps.Keys(s.failures)) {
		if match(s.failures[address]) {
			matching = append(matching, s.failures[address])
		}
	}
	return errors.Join(matching...)
}

// contacts returns the addresses worth greeting for a node that has no leader:
// those of Join and of the voters, or of all while it knows no member.
func (p *peers) contacts() []string {
	addresses := slices.Clone(p.Join)
	members := p.members()
	for _, voter := range members.voters() {
		addresses = append(addresses, p.addressOf(voter))
	}
	if len(members) == 0 {
		for _, known := range p.directory.Servers() {
			addresses = append(addresses, known.Address)
		}
	}
	return addresses
}

// keepInTouch spreads addresses for as long as the store runs. While the node
// hears from no leader it looks for one, which adds it if it is no member.
func (p *peers) keepInTouch() {
	s := p.store
	delay, led := firstGreetingDelay, time.Now()
	var rumoured raft.ServerID
	for s.Err() == nil {
		leader := s.liveLeader()
		var found survey
		if leader != "" {
			found = p.greet(s.running, slices.Concat(p.Join, p.leftBehind(), []string{p.addressOf(leader)}), func(*peerpb.Greeting) bool { return false })
			delay, led = firstGreetingDelay, time.Now()
		} else {
			found = p.greet(s.running, append(p.contacts(), p.directory.Address(string(rumoured))), func(g *peerpb.Greeting) bool {
				if named := raft.ServerID(g.Leader); named != "" && named != rumoured {
					rumoured = named
					return true
				}
				return g.Leader == g.Sender
			})
			if time.Since(led) > warningInterval {
				p.warnings.Warn("the metadata has no leader that this node can reach, so it cannot change: start a majority of the meta nodes",
					zap.Duration("for", time.Since(led).Round(time.Second)), zap.Strings("unreachable", slices.Sorted(maps.Keys(found.failures))))
			}
		}
		if err := found.trouble(isMisfit); err != nil {
			p.warnings.Warn("a node does not fit this cluster", zap.Error(err))
		}
		pause := idleGreetingDelay
		if err := p.tidy(); err != nil || leader == "" {
			pause, delay = delay, min(2*delay, maxGreetingDelay)
		}
		select {
		case <-time.After(pause):
		case <-p.lookAround:
		case <-s.Done():
		}
	}
}

// tidy forgets the servers that are gone, and stores the addresses of the rest.
// The log store reports a write that fails.
func (p *peers) tidy() error {
	if members := p.members(); len(members) > 0 {
		p.directory.Forget(func(id string) bool { return members.has(raft.ServerID(id)) }, strangerGrace)
		p.store.transport.Forget(members.has)
	}
	return p.saveAddresses()
}
