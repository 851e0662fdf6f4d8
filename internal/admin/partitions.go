package admin

import (
	"context"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// located is a partition or a shard in a current view.
type located struct {
	view  *raftmeta.View
	chain *metapb.Chain
	name  string
}

func (s *service) locate(ctx context.Context, p *adminpb.Partition) (located, error) {
	view, err := s.current(ctx)
	if err != nil {
		return located{}, err
	}
	topic, err := topicOrCoordinator(view, scopeOf(ctx).namespace, p.GetTopic(), p.GetCoordinator())
	if err != nil {
		return located{}, err
	}
	if err := checkIndex(topic, p.Index); err != nil {
		return located{}, err
	}
	return located{view, view.Chain(metapb.ChainID{Topic: topic.ID(), Index: p.Index}), assess.ChainName(topic, p.Index)}, nil
}

func topicOrCoordinator(view *raftmeta.View, namespace, name string, coordinator bool) (*metapb.Topic, error) {
	if coordinator {
		namespace = raftmeta.SystemNamespace
	}
	topic := view.OwnTopic(namespace, name)
	switch {
	case view.AliasNamed(namespace, name) != nil:
		return nil, errAlias(name)
	case topic == nil && coordinator:
		return nil, fail(connect.CodeNotFound, "there is no coordinator %q: the one for consumer groups is %q, and once there has been a transaction there is %q",
			name, raftmeta.GroupShardsTopic, raftmeta.TransactionShardsTopic)
	case topic == nil:
		return nil, fail(connect.CodeNotFound, "there is no topic %q: check the name and --namespace, or add --coordinator for a shard", name)
	}
	return topic, nil
}

func checkIndex(topic *metapb.Topic, index int32) error {
	if index < 0 || index >= topic.Partitions {
		return fail(connect.CodeNotFound, "there is no %s: the numbers run from 0 to %d", assess.ChainName(topic, index), topic.Partitions-1)
	}
	return nil
}

func (l located) request() *adminpb.OwnerRequest {
	return &adminpb.OwnerRequest{TopicId: l.chain.TopicId, Index: l.chain.Index, ViewIndex: l.view.Index()}
}

func (s *service) MovePartition(ctx context.Context, req *connect.Request[adminpb.MovePartitionRequest]) (*connect.Response[adminpb.MovePartitionResponse], error) {
	at, err := s.locate(ctx, req.Msg.Partition)
	if err != nil {
		return nil, err
	}
	target, err := nodeIn(at.view, req.Msg.To)
	if err != nil {
		return nil, err
	}
	if why := whyNoOwner(target); why != "" {
		return nil, fail(connect.CodeFailedPrecondition, "cannot move %s: node %d %s", at.name, target.Id, why)
	}

	id, from := at.chain.ID(), at.chain.Owner
	if from != target.Id || at.chain.Pinned != req.Msg.Pin || len(at.chain.Replicas) > 0 {
		move := &metapb.MoveChains_Move{Claim: id.Claim(at.chain.Epoch), To: target.Id, Pin: req.Msg.Pin, ForgetReplicas: true}
		at.view, err = s.propose(ctx, &metapb.Command{Kind: &metapb.Command_MoveChains{
			MoveChains: &metapb.MoveChains{Moves: []*metapb.MoveChains_Move{move}},
		}})
		if err != nil {
			return nil, err
		}
		if at.chain = at.view.Chain(id); at.chain == nil || at.chain.Owner != target.Id || at.chain.Pinned != req.Msg.Pin {
			return nil, fail(connect.CodeAborted, "%s was moved or deleted at the same moment: try again", at.name)
		}
		s.Log.Info("operator moved a chain", zap.String("chain", at.name), zap.Int32("from", from), zap.Int32("to", target.Id))
	}
	if _, err := s.peer(target).Serve(ctx, connect.NewRequest(at.request())); err != nil {
		return nil, fail(connect.CodeOf(err), "%s was given to node %d, which does not serve it yet (%s): see quire cluster status", at.name, target.Id, message(err))
	}
	return connect.NewResponse(&adminpb.MovePartitionResponse{From: from, To: target.Id, Epoch: at.chain.Epoch, Pinned: at.chain.Pinned}), nil
}

func whyNoOwner(node *metapb.Node) string {
	switch {
	case !node.Broker:
		return "is not a broker: choose one that is, from quire cluster status"
	case node.Down:
		return "is down: start it, or choose another"
	case node.Stopping:
		return "is stopping: choose another"
	case node.CutOff:
		return "cannot reach its bookies: choose another"
	case node.Draining:
		return "is drained: choose another, or run quire node undrain first"
	default:
		return ""
	}
}

func (s *service) RecoverPartition(ctx context.Context, req *connect.Request[adminpb.RecoverPartitionRequest]) (*connect.Response[adminpb.RecoverPartitionResponse], error) {
	at, err := s.locate(ctx, req.Msg.Partition)
	if err != nil {
		return nil, err
	}
	owner := at.view.Node(at.chain.Owner)
	if owner.Down {
		return nil, fail(connect.CodeUnavailable, "the owner of %s, node %d, is down: start it or another broker, and try again", at.name, owner.Id)
	}
	reply, err := s.peer(owner).Recover(ctx, connect.NewRequest(&adminpb.OwnerRecoverRequest{Chain: at.request(), Accept: req.Msg.Accept}))
	if err != nil {
		return nil, fail(connect.CodeOf(err), "recovering %s on node %d: %s", at.name, owner.Id, message(err))
	}
	return connect.NewResponse(reply.Msg), nil
}
