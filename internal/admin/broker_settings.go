package admin

import (
	"context"
	"errors"
	"maps"
	"slices"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

var settingSources = map[settings.Source]string{
	settings.FromTopic: "topic", settings.FromThisBroker: "node", settings.FromCluster: "cluster", settings.FromStart: "start", settings.FromDefault: "default",
}

func listOf(entries []settings.Entry) *adminpb.SettingList {
	list := new(adminpb.SettingList)
	for _, e := range entries {
		described := &adminpb.Setting{Name: e.Name, Source: settingSources[e.Source], Help: e.Doc}
		update(&described.Value, e.Value)
		list.Settings = append(list.Settings, described)
	}
	return list
}

func (s *service) ListSettings(ctx context.Context, req *connect.Request[adminpb.SettingsRequest]) (*connect.Response[adminpb.SettingList], error) {
	return answer(s.settingsOf(ctx, req.Msg.Node))
}

// settingsOf asks the node, as only that knows what it was started with.
func (s *service) settingsOf(ctx context.Context, id *int32) (*adminpb.SettingList, error) {
	if id == nil {
		return listOf(s.Settings.DescribeDynamic(false)), nil
	}
	node, err := nodeIn(s.Meta.View(), *id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	reply, err := s.peer(node).Settings(ctx, connect.NewRequest(&adminpb.NodeRequest{Id: node.Id}))
	if err != nil {
		return nil, errNoAnswer(node.Id, err)
	}
	return reply.Msg, nil
}

func (p *peerService) Settings(_ context.Context, req *connect.Request[adminpb.NodeRequest]) (*connect.Response[adminpb.SettingList], error) {
	return answer(listOf(p.cfg.Settings.DescribeDynamic(true)), p.checkAddressee(req.Msg.Id))
}

func (s *service) ChangeSettings(ctx context.Context, req *connect.Request[adminpb.ChangeSettingsRequest]) (*connect.Response[adminpb.SettingList], error) {
	change := req.Msg
	if len(change.Set)+len(change.Unset) == 0 {
		return nil, fail(connect.CodeInvalidArgument, "name a setting to set or to unset")
	}
	if change.ValidateOnly {
		return answer(s.previewSettings(ctx, change))
	}
	var stored map[string]string
	err := s.commit(ctx, func(ctx context.Context) error {
		// The command is bound to the revision that it was planned from, so after another's change it is planned again.
		for {
			set, err := s.planSettings(s.Meta.View(), change)
			if err != nil {
				return err
			}
			stored = set.Values
			if _, err = s.Meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_SetBrokerSettings{SetBrokerSettings: set}}); !errors.Is(err, raftmeta.ErrConflict) {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	s.Log.Info("altered settings", zap.Int32p("node", change.Node), zap.Reflect("set", change.Set), zap.Strings("unset", change.Unset))
	list, err := s.settingsOf(ctx, change.Node)
	if err != nil { // The change is made all the same, and the node obeys it once it is back.
		list = new(adminpb.SettingList)
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			list.Settings = append(list.Settings, &adminpb.Setting{Name: name, Value: stored[name], Source: settingSources[settings.FromThisBroker]})
		}
	}
	return connect.NewResponse(list), nil
}

func (s *service) previewSettings(ctx context.Context, change *adminpb.ChangeSettingsRequest) (*adminpb.SettingList, error) {
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	set, err := s.planSettings(view, change)
	if err != nil {
		return nil, err
	}
	losses, err := s.lossesOfSettings(ctx, view, set)
	return &adminpb.SettingList{Losses: losses}, err
}

func (s *service) planSettings(view *raftmeta.View, change *adminpb.ChangeSettingsRequest) (*metapb.SetBrokerSettings, error) {
	stored, values := view.BrokerSettings(), map[string]string{}
	if change.Node == nil {
		maps.Copy(values, stored.GetDefaults())
	} else if _, err := nodeIn(view, *change.Node); err != nil {
		return nil, err
	} else {
		maps.Copy(values, stored.Of(*change.Node))
	}
	for _, name := range change.Unset {
		if _, both := change.Set[name]; both {
			return nil, fail(connect.CodeInvalidArgument, "%s is both set and unset: choose one", name)
		}
		// What another release stored may be unknown here, and must be able to go.
		if _, present := values[name]; !present {
			if err := settings.CheckDynamicName(name); err != nil {
				return nil, connect.NewError(connect.CodeInvalidArgument, err)
			}
		}
	}
	maps.DeleteFunc(values, func(name, _ string) bool { return slices.Contains(change.Unset, name) })
	var err error
	for name, value := range change.Set {
		if values[name], err = settings.WithoutUnits(name, value); err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, err)
		}
	}
	if values, err = s.Settings.CheckDynamic(stored, change.Node, values); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return &metapb.SetBrokerSettings{Revision: stored.GetRevision(), Node: change.Node, Values: values}, nil
}
