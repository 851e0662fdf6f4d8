package admin

import (
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

type (
	offloadRequest = connect.Request[adminpb.OffloadRequest]
	offloadReply   = connect.Response[adminpb.Offload]
)

func (s *service) OffloadTopic(ctx context.Context, req *offloadRequest) (*offloadReply, error) {
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	topic, err := ownTopic(view, scopeOf(ctx).namespace, req.Msg.Topic)
	if err != nil {
		return nil, err
	}
	if why := s.whyNoUploads(topic); why != "" {
		return nil, fail(connect.CodeFailedPrecondition, "cannot offload %q: %s", topic.Name, why)
	}
	view, err = s.propose(ctx, &metapb.Command{Kind: &metapb.Command_OffloadTopic{
		OffloadTopic: &metapb.OffloadTopic{TopicId: topic.Id, Before: view.NextLedgerID(), Evict: req.Msg.Evict},
	}})
	if err != nil {
		return nil, err
	}
	if topic = view.Topic(topic.ID()); topic == nil {
		return nil, fail(connect.CodeAborted, "%q was deleted at the same moment", req.Msg.Topic)
	}
	return connect.NewResponse(s.offloadOf(ctx, view, true, topic, req.Msg.Evict)), nil
}

func (s *service) OffloadProgress(ctx context.Context, req *offloadRequest) (*offloadReply, error) {
	// A view that lags would show an earlier offload, and that it is done.
	view, led := s.newest(ctx)
	topic, err := ownTopic(view, scopeOf(ctx).namespace, req.Msg.Topic)
	if err != nil {
		return nil, err
	}
	if assess.OffloadBound(topic, req.Msg.Evict) == 0 {
		return nil, fail(connect.CodeFailedPrecondition, "no such offload of %q was asked for since it was created: run quire topic offload", topic.Name)
	}
	offload := s.offloadOf(ctx, view, led, topic, req.Msg.Evict)
	if why := s.whyNoUploads(topic); why != "" && !offload.Done {
		return nil, fail(connect.CodeFailedPrecondition, "the offload of %q has stopped: %s", topic.Name, why)
	}
	return connect.NewResponse(offload), nil
}

func (s *service) whyNoUploads(topic *metapb.Topic) string {
	switch tiering := s.Settings.Topic(topic).Tiering; {
	case !s.Settings.HasObjectStore():
		return "the cluster has no object store: start its brokers with --offload-url"
	case !tiering.Enabled:
		return "it is not tiered: run quire topic alter with --set " + settings.RemoteStorage + "=true"
	case tiering.CopyDisabled:
		return "its uploads are turned off: run quire topic alter with --set " + settings.CopyDisabled + "=false"
	default:
		return ""
	}
}

func (s *service) offloadOf(ctx context.Context, view *raftmeta.View, led bool, topic *metapb.Topic, evict bool) *adminpb.Offload {
	offload, waiting := assess.Offload(view, topic, evict)
	if !offload.Done {
		// A cause may name the store, which is no tenant's to know.
		offload.Warnings = s.inspect(ctx, view, led).OffloadWarnings(waiting, scopeOf(ctx).seesCluster())
	}
	return offload
}
