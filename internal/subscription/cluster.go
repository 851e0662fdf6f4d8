// Package subscription reaches subscriptions wherever they are: their cursors at
// the groups' coordinators, and their backlogs at the partitions' owners. Any node
// can ask, and every broker answers.
//
// It keeps no state of a subscription. cursors.go asks coordinators and owners.go asks owners; the
// peer_ files answer them, by a direct call on the same node. Only the errors in refusals.go keep
// their identity across the network.
package subscription

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
	"github.com/quiremq/quire/internal/shard"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/internal/subpb/subpbconnect"
)

type service = subpbconnect.SubscriptionServiceClient

// Cluster is safe for concurrent use.
type Cluster struct {
	meta   *raftmeta.Store
	node   int32
	dialer *rpc.Dialer
	local  atomic.Pointer[peer]

	mu      sync.Mutex
	remotes map[int32]remote
}

type remote struct {
	address string
	service
}

// NewCluster returns the cluster as a node sees it.
func NewCluster(meta *raftmeta.Store, node int32, dialer *rpc.Dialer) *Cluster {
	return &Cluster{meta: meta, node: node, dialer: dialer, remotes: make(map[int32]remote)}
}

// Serve has this node answer for its groups and partitions.
func (c *Cluster) Serve(port *rpc.Port, groups *groupcoord.Coordinator, partitions *partition.Manager) {
	p := &peer{meta: c.meta, groups: groups, partitions: partitions}
	c.local.Store(p)
	port.Handle(subpbconnect.NewSubscriptionServiceHandler(p, rpc.Limits(), connect.WithInterceptors(nameRefusals)))
}

// at returns a node's service, which for this one involves no network.
func (c *Cluster) at(node *metapb.Node) service {
	if local := c.local.Load(); local != nil && node.Id == c.node {
		return local
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.remotes[node.Id]
	if r.service == nil || r.address != node.Address {
		r = remote{node.Address, subpbconnect.NewSubscriptionServiceClient(
			c.dialer.HTTPClient(), rpc.URL(node.Address), rpc.Limits(), connect.WithInterceptors(recogniseRefusals))}
		c.remotes[node.Id] = r
	}
	return r.service
}

type method[Req, Resp any] func(service, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error)

func call[Req, Resp any](ctx context.Context, to service, m method[Req, Resp], req *Req) (*Resp, error) {
	resp, err := m(to, ctx, connect.NewRequest(req))
	if err != nil {
		return nil, err
	}
	return resp.Msg, nil
}

func askCoordinator[Req, Resp any](ctx context.Context, c *Cluster, group *subpb.Group, m method[Req, Resp], req *Req) (*Resp, error) {
	node, err := shard.Locate(c.meta.View(), raftmeta.GroupShardsTopic, group.Namespace, string(group.Name))
	if err != nil {
		return nil, err
	}
	return call(ctx, c.at(node), m, req)
}

// askCoordinators asks the owners of all shards at once, and returns the answers that it gets.
func askCoordinators[Req, Resp any](ctx context.Context, c *Cluster, m method[Req, Resp], req *Req) (answers []*Resp, shards int, err error) {
	view := c.meta.View()
	topic := view.TopicByName(raftmeta.SystemNamespace, raftmeta.GroupShardsTopic)
	if topic == nil {
		return nil, 0, groupcoord.ErrUnavailable
	}
	owners := make(map[int32]*metapb.Node)
	for chain := range view.ChainsOf(topic.ID()) {
		if owners[chain.Owner] = view.Node(chain.Owner); owners[chain.Owner] == nil || owners[chain.Owner].Down {
			return nil, 0, fmt.Errorf("%w: node %d is down", groupcoord.ErrUnavailable, chain.Owner)
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, node := range owners {
		asking.Go(func() {
			answer, failure := call(ctx, c.at(node), m, req)
			mu.Lock()
			defer mu.Unlock()
			if failure != nil {
				err = fmt.Errorf("ask node %d: %w", node.Id, failure)
			} else {
				answers = append(answers, answer)
			}
		})
	}
	asking.Wait()
	return answers, int(topic.Partitions), err
}

// checkCoverage fails if a shard has moved in such a way that nobody answered for it.
func checkCoverage[Resp interface{ GetShards() []int32 }](answers []Resp, shards int) error {
	covered := make(map[int32]bool, shards)
	for _, answer := range answers {
		for _, index := range answer.GetShards() {
			covered[index] = true
		}
	}
	if len(covered) < shards {
		return fmt.Errorf("%w: shards are moving", groupcoord.ErrUnavailable)
	}
	return nil
}

// GroupOf encodes a group's id.
func GroupOf(id groupcoord.GroupID) *subpb.Group {
	return &subpb.Group{Namespace: id.Namespace, Name: []byte(id.Name)}
}

func groupID(g *subpb.Group) groupcoord.GroupID {
	return groupcoord.GroupID{Namespace: g.GetNamespace(), Name: string(g.GetName())}
}
