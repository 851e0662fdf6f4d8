package raftmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/rpc"
)

// An empty node greets every node that it knows of. If one has a cluster, it
// joins that. Otherwise the empty voter with the lowest id founds one, once it
// holds a pledge from each of the other founders. The founding is one write:
// the cluster's id and its founders. Every founder that hears of it writes the
// same first entry to its log, so the cluster outlives the one that began it.

// pledgeLease is how long a pledge keeps a node from every other founder. Two
// can compete only if there are more empty nodes than expected.
const pledgeLease = 3 * time.Second

// enter returns once the node belongs to a cluster.
func (p *peers) enter(ctx context.Context) error {
	if p.clusterID() != "" {
		return cmp.Or(p.checkNeighbours(ctx), p.store.Err())
	}
	if p.foundsAlone() {
		return p.settle(newCluster(string(p.store.id)))
	}
	if len(p.Join) == 0 && !p.Voter {
		return errors.New("a node without the meta role cannot form a cluster: give --join the address of one")
	}
	began := time.Now()
	for delay := firstGreetingDelay; ; delay = min(2*delay, maxGreetingDelay) {
		found := p.greet(ctx, p.contacts(), func(g *peerpb.Greeting) bool { return p.mayJoin(g.Membership) })
		if cluster := p.choose(ctx, found); cluster != nil {
			return p.settle(cluster)
		}
		if len(found.answers) == 0 && len(found.failures) > 0 && found.trouble(func(err error) bool { return !isMisfit(err) }) == nil {
			return fmt.Errorf("cannot join the cluster: %w", found.trouble(isMisfit))
		}
		if time.Since(began) > greetingTimeout {
			p.warnings.Info("waiting for a cluster to join or form", zap.Int("bootstrap_expect", p.BootstrapExpect),
				zap.Int("empty_meta_nodes", len(p.candidates(found))), zap.Error(found.trouble(func(error) bool { return true })))
		}
		select {
		case <-time.After(delay):
		case <-p.lookAround:
		case <-ctx.Done():
			return fmt.Errorf("waiting for a cluster to join or form: %w", ctx.Err())
		}
	}
}

// checkNeighbours refuses a node whose Join leads only to another cluster.
func (p *peers) checkNeighbours(ctx context.Context) error {
	if len(p.Join) == 0 {
		return nil
	}
	cluster := p.clusterID()
	isOurs := func(g *peerpb.Greeting) bool { return g.Membership.GetCluster() == cluster }
	found := p.greet(ctx, p.contacts(), isOurs)
	foreign := found.trouble(func(err error) bool { return errors.Is(err, rpc.ErrWrongCluster) })
	if foreign == nil || slices.ContainsFunc(slices.Collect(maps.Values(found.answers)), isOurs) {
		return nil
	}
	return fmt.Errorf("the data directory belongs to cluster %s, and --join leads to another (%w): correct --join, or join with an empty --data-dir", cluster, foreign)
}

func (p *peers) mayJoin(m *peerpb.Membership) bool {
	return m.GetCluster() != "" && p.Served.MayFollow(lineageOf(m))
}

// choose returns the cluster to join or to found, or nil if there is none yet.
func (p *peers) choose(ctx context.Context, found survey) *peerpb.Membership {
	for _, g := range found.answers {
		if p.mayJoin(g.Membership) {
			return g.Membership
		}
	}
	candidates := p.candidates(found)
	// A node that has not been greeted yet may have a cluster.
	if found.news || len(candidates) < max(p.BootstrapExpect, 1) || candidates[0] != string(p.store.id) {
		return nil
	}
	founders := candidates[:p.BootstrapExpect]
	if !p.collectPledges(ctx, founders) {
		return nil
	}
	return newCluster(founders...)
}

// candidates returns the empty voters that would form a cluster with this node, by id.
func (p *peers) candidates(found survey) []string {
	if !p.mayFound() {
		return nil
	}
	ids := []string{string(p.store.id)}
	for id, g := range found.answers {
		if int(g.Expect) == p.BootstrapExpect {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// collectPledges reports whether all founders, of which this node is the
// first, are pledged to it with time to spare.
func (p *peers) collectPledges(ctx context.Context, founders []string) bool {
	ctx, cancel := context.WithTimeout(ctx, pledgeLease/2)
	defer cancel()
	if !p.pledge(founders[0]) {
		return false
	}
	for _, id := range founders[1:] {
		request := connect.NewRequest(&peerpb.PledgeRequest{Founder: founders[0], Recipient: id})
		if reply, err := p.client(p.directory.Address(id)).Pledge(ctx, request); err != nil || !reply.Msg.Granted {
			return false
		}
	}
	return ctx.Err() == nil
}

func (p *peers) pledge(founder string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cluster != "" || founder == "" || founder != p.pledgedTo && time.Now().Before(p.pledgedUntil) {
		return false
	}
	p.pledgedTo, p.pledgedUntil = founder, time.Now().Add(pledgeLease)
	return true
}

// Pledge implements peerpbconnect.PeerHandler.
func (p peerService) Pledge(_ context.Context, req *connect.Request[peerpb.PledgeRequest]) (*connect.Response[peerpb.PledgeReply], error) {
	granted := p.store.Err() == nil && req.Msg.Recipient == string(p.store.id) && p.pledge(req.Msg.Founder)
	return connect.NewResponse(&peerpb.PledgeReply{Granted: granted}), nil
}

// settle binds the node to a cluster for good. It holds the lock while it
// writes, so that nobody is told meanwhile that the node is empty.
func (p *peers) settle(in *peerpb.Membership) error {
	membership := &peerpb.Membership{Cluster: in.Cluster, Origin: in.Origin, Founders: in.Founders, Servers: p.directory.Servers()}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := writeMembership(p.store.log, membership); err != nil {
		return err
	}
	p.saved = membership
	p.belongLocked(membership)
	p.store.logger.Info("entered a cluster", zap.String("cluster", in.Cluster), zap.Bool("founder", slices.Contains(in.Founders, string(p.store.id))))
	return nil
}

func newCluster(founders ...string) *peerpb.Membership {
	return &peerpb.Membership{Cluster: randomID().String(), Founders: founders}
}
