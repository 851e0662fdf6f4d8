package admin

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

var errOwnRemoval = errors.New("it could not report its own removal: send this to another node, with --api")

type (
	nodeRequest   = connect.Request[adminpb.NodeRequest]
	progressReply = connect.Response[adminpb.Progress]
)

func (s *service) DrainNode(ctx context.Context, req *nodeRequest) (*progressReply, error) {
	return s.withdraw(ctx, "drain", &metapb.SetNodeState{Id: req.Msg.Id, Draining: new(true)}, (*assess.Cluster).CheckDrain)
}

func (s *service) DecommissionNode(ctx context.Context, req *nodeRequest) (*progressReply, error) {
	check := func(cluster *assess.Cluster, node *metapb.Node) error {
		if err := cluster.CheckDecommission(node); err != nil || node.Id != s.Session.Node {
			return err
		}
		return errOwnRemoval
	}
	return s.withdraw(ctx, "decommission", &metapb.SetNodeState{Id: req.Msg.Id, Decommissioning: new(true)}, check)
}

// withdraw takes a node out of service if check allows. It checks again after
// the commit, and backs out, in case another node was withdrawn at the same time.
func (s *service) withdraw(ctx context.Context, verb string, change *metapb.SetNodeState, check func(*assess.Cluster, *metapb.Node) error) (*progressReply, error) {
	view, before, err := s.findNode(ctx, change.Id)
	if err != nil {
		return nil, err
	}
	cluster := s.inspect(ctx, view, true)
	if before.Decommissioning || before.Draining && change.Decommissioning == nil {
		return progressOf(cluster, change.Id), nil
	}
	refuse := func(why error) error {
		return fail(connect.CodeFailedPrecondition, "cannot %s node %d: %w", verb, change.Id, why)
	}
	if err := check(cluster, before); err != nil {
		return nil, refuse(err)
	}
	if cluster.View, err = s.setNodeState(ctx, change); err != nil {
		return nil, err
	}
	if after := cluster.View.Node(change.Id); after != nil {
		if why := check(cluster, after); why != nil {
			undo := &metapb.SetNodeState{Id: change.Id, Draining: &before.Draining, Decommissioning: new(false)}
			if _, err := s.setNodeState(ctx, undo); err != nil {
				return nil, err
			}
			return nil, refuse(why)
		}
	}
	s.Log.Info("operator asked to "+verb+" a node", zap.Int32("node", change.Id))
	return progressOf(cluster, change.Id), nil
}

func (s *service) UndrainNode(ctx context.Context, req *nodeRequest) (*progressReply, error) {
	view, node, err := s.findNode(ctx, req.Msg.Id)
	if err != nil {
		return nil, err
	}
	if node.Draining {
		if view, err = s.setNodeState(ctx, &metapb.SetNodeState{Id: node.Id, Draining: new(false)}); err != nil {
			return nil, err
		}
		s.Log.Info("operator asked to undrain a node", zap.Int32("node", node.Id))
	}
	return connect.NewResponse(assess.Holdings(view, node.Id)), nil
}

func (s *service) NodeProgress(ctx context.Context, req *nodeRequest) (*progressReply, error) {
	// It is polled, and changes nothing, so the local view will do.
	_, led := s.Meta.Leader()
	return progressOf(s.inspect(ctx, s.Meta.View(), led), req.Msg.Id), nil
}

func progressOf(cluster *assess.Cluster, id int32) *progressReply {
	progress := assess.Holdings(cluster.View, id)
	if !progress.Removed {
		progress.Warnings = cluster.Warnings(cluster.View.Node(id))
	}
	return connect.NewResponse(progress)
}

func (s *service) setNodeState(ctx context.Context, change *metapb.SetNodeState) (*raftmeta.View, error) {
	return s.propose(ctx, &metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: change}})
}

func (s *service) findNode(ctx context.Context, id int32) (*raftmeta.View, *metapb.Node, error) {
	view, err := s.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	node, err := nodeIn(view, id)
	return view, node, err
}

func nodeIn(view *raftmeta.View, id int32) (*metapb.Node, error) {
	if node := view.Node(id); node != nil {
		return node, nil
	}
	var ids []string
	for node := range view.Nodes() {
		ids = append(ids, strconv.Itoa(int(node.Id)))
	}
	return nil, fail(connect.CodeNotFound, "there is no node %d: the cluster has %s", id, strings.Join(ids, ", "))
}
