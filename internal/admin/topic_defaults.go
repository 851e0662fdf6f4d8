package admin

import (
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// brokerSettings returns the settings that topics are subject to. A node that is no broker
// may have been started without them, delete.topic.enable included, and so goes by a broker's.
func (s *service) brokerSettings(ctx context.Context, view *raftmeta.View) (*settings.Broker, error) {
	if s.Ledgers != nil {
		return s.Settings, nil
	}
	for node := range view.Nodes() {
		if !node.Broker || node.Down {
			continue
		}
		if theirs, err := s.settingsOfBroker(ctx, node); err == nil {
			return theirs, nil
		}
	}
	return nil, fail(connect.CodeUnavailable, "node %d is no broker, and none has told it the topics' defaults, so nothing was changed: see quire cluster status", s.Session.Node)
}

func (s *service) settingsOfBroker(ctx context.Context, node *metapb.Node) (*settings.Broker, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	reply, err := s.peer(node).GivenSettings(ctx, connect.NewRequest(&adminpb.GivenSettingsRequest{}))
	if err != nil {
		return nil, err
	}
	theirs, err := settings.NewBroker(reply.Msg.Settings)
	if err != nil {
		return nil, err
	}
	theirs.Follow(node.Id, func() *metapb.BrokerSettings { return s.Meta.View().BrokerSettings() })
	theirs.FollowObjectStore(s.Settings.HasObjectStore)
	return theirs, nil
}

// settingsToShow falls back on this node's own, so that topics can be looked at while no broker is up.
func (s *service) settingsToShow(ctx context.Context, view *raftmeta.View) *settings.Broker {
	if theirs, err := s.brokerSettings(ctx, view); err == nil {
		return theirs
	}
	return s.Settings
}

func (p *peerService) GivenSettings(context.Context, *connect.Request[adminpb.GivenSettingsRequest]) (*connect.Response[adminpb.GivenSettingsResponse], error) {
	return connect.NewResponse(&adminpb.GivenSettingsResponse{Settings: p.cfg.Settings.Given()}), nil
}
