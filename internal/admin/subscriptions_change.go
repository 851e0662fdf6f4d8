package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

func topicIn(view *raftmeta.View, namespace, name string) (*metapb.Topic, error) {
	if topic := view.TopicByName(namespace, name); topic != nil {
		return topic, nil
	}
	return nil, errNoTopic(namespace, name)
}

func (s *service) CreateSubscription(ctx context.Context, req *connect.Request[adminpb.CreateSubscriptionRequest]) (*connect.Response[adminpb.SubscriptionDetails], error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	in, name := scopeOf(ctx), req.Msg.Subscription
	if name.GetName() == "" {
		return nil, explain(groupcoord.ErrInvalidGroupID, name)
	}
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	topic, err := topicIn(view, in.namespace, name.Topic)
	if err != nil {
		return nil, err
	}
	cursors, err := s.resolve(ctx, topic, nil, req.Msg.Position)
	if err != nil {
		return nil, err
	}
	// The type is the group's, and creating one subscription must not change another's.
	switch d, err := s.Subscriptions.Describe(ctx, in.group(name.Name)); {
	case req.Msg.Type == "":
	case errors.Is(err, groupcoord.ErrGroupNotFound):
		if err := s.setType(ctx, view, name.Name, req.Msg.Type); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, explain(err, name)
	case d.Type != req.Msg.Type:
		return nil, fail(connect.CodeFailedPrecondition, "%q exists as %s: leave the type out, or see quire subscription set-type", name.Name, d.Type)
	}
	if err := s.Subscriptions.Seek(ctx, &subpb.SeekRequest{Group: in.group(name.Name), Cursors: cursors, Create: true}); err != nil {
		return nil, explain(err, name)
	}
	s.Log.Info("operator created a subscription", zap.String("namespace", in.namespace), zap.String("subscription", name.Name), zap.String("topic", name.Topic))
	return s.DescribeSubscription(ctx, connect.NewRequest(name))
}

// resolve returns a position's offset in some of a topic's partitions, or with none in all.
func (s *service) resolve(ctx context.Context, topic *metapb.Topic, partitions []int32, position *adminpb.Position) (cursors []*subpb.Cursor, _ error) {
	if partitions = slices.Compact(slices.Sorted(slices.Values(partitions))); len(partitions) == 0 {
		for index := range topic.Partitions {
			partitions = append(partitions, index)
		}
	}
	var places []*subpb.Place
	for _, index := range partitions {
		if index < 0 || index >= topic.Partitions {
			return nil, fail(connect.CodeNotFound, "topic %q has no partition %d: the numbers run from 0 to %d", topic.Name, index, topic.Partitions-1)
		}
		place := &subpb.Place{Partition: &subpb.Partition{TopicId: topic.Id, Index: index}}
		switch at := position.GetAt().(type) {
		case *adminpb.Position_Earliest, *adminpb.Position_Offset:
			place.At = &subpb.Place_Offset{Offset: position.GetOffset()}
		case *adminpb.Position_TimeMs:
			place.At = &subpb.Place_TimeMs{TimeMs: max(at.TimeMs, 0)}
		case nil:
			return nil, fail(connect.CodeInvalidArgument, "give a position: earliest, latest, an offset or a time")
		}
		places = append(places, place)
	}
	for i, m := range s.Subscriptions.Measure(ctx, places) {
		if m.Failure != "" {
			return nil, fail(connect.CodeUnavailable, "cannot look into %s/%d (%s), so nothing was changed: see quire cluster status", topic.Name, partitions[i], m.Failure)
		}
		if at, exact := position.At.(*adminpb.Position_Offset); exact && at.Offset != m.Offset {
			return nil, fail(connect.CodeOutOfRange, "%s/%d has no offset %d, so nothing was changed: choose one from %d to %d", topic.Name, partitions[i], at.Offset, m.Start, m.End)
		}
		cursors = append(cursors, &subpb.Cursor{Partition: places[i].Partition, Offset: m.Offset})
	}
	return cursors, nil
}

func (s *service) SeekSubscription(ctx context.Context, req *connect.Request[adminpb.SeekSubscriptionRequest]) (*connect.Response[adminpb.SeekSubscriptionResponse], error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	in, name := scopeOf(ctx), req.Msg.Subscription
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	seek, resp := &subpb.SeekRequest{Group: in.group(name.GetName())}, &adminpb.SeekSubscriptionResponse{}
	before, err := s.subscriptionsOf(ctx, seek.Group, name.GetTopic())
	switch {
	case err != nil:
		return nil, explain(err, name)
	case before[0].Topic == "":
		return nil, fail(connect.CodeNotFound, "%q has no subscription to move: see quire subscription create", name.Name)
	case len(before) > 1 && len(req.Msg.Partitions) > 0:
		return nil, fail(connect.CodeInvalidArgument, "%q reads %d topics: say whose partitions are meant", name.Name, len(before))
	}
	defaults := s.settingsToShow(ctx, view)
	for _, sub := range before {
		if err := in.need(auth.Read, auth.Topic(sub.Topic)); err != nil {
			return nil, err
		}
		topic, err := topicIn(view, in.namespace, sub.Topic)
		if err != nil {
			return nil, err
		}
		cursors, err := s.resolve(ctx, topic, req.Msg.Partitions, req.Msg.Position)
		if err != nil {
			return nil, err
		}
		var skipped int64
		for _, c := range cursors {
			move := &adminpb.SeekSubscriptionResponse_Move{Topic: sub.Topic, Partition: c.Partition.Index, To: c.Offset}
			if int(move.Partition) < len(sub.Partitions) {
				p := sub.Partitions[move.Partition]
				move.From, skipped = p.Cursor, skipped+max(move.To-backlogStart(p), 0)
			}
			seek.Cursors, resp.Moves = append(seek.Cursors, c), append(resp.Moves, move)
		}
		if rules := defaults.Topic(topic); skipped > 0 && rules.Delete && rules.RetainUntilConsumed {
			resp.Losses = append(resp.Losses, fmt.Sprintf("in %s, retention no longer keeps the %d offset(s) that are skipped", sub.Topic, skipped))
		}
	}
	if req.Msg.ValidateOnly {
		return connect.NewResponse(resp), nil
	}
	if err := s.Subscriptions.Seek(ctx, seek); err != nil {
		return nil, explain(err, name)
	}
	s.Log.Info("operator moved a subscription", zap.String("namespace", in.namespace), zap.String("subscription", name.Name), zap.String("topic", name.Topic), zap.Stringer("to", req.Msg.Position))
	return connect.NewResponse(resp), nil
}

// backlogStart is the cursor or, without one, the partition's start.
func backlogStart(p *adminpb.SubscriptionPartition) int64 {
	if p.Cursor != nil {
		return *p.Cursor
	}
	return p.End - p.Backlog.GetRecords()
}

func (s *service) SetSubscriptionType(ctx context.Context, req *connect.Request[adminpb.SetSubscriptionTypeRequest]) (*connect.Response[adminpb.SubscriptionName], error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	in := scopeOf(ctx)
	name, to := &adminpb.SubscriptionName{Namespace: in.namespace, Name: req.Msg.Name}, settings.Subscription(req.Msg.Type)
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.Settings.CheckGroup(map[string]string{settings.SubscriptionType: req.Msg.Type}); err != nil {
		return nil, fail(connect.CodeInvalidArgument, "%w", err)
	}
	d, err := s.Subscriptions.Describe(ctx, in.group(name.Name))
	if err == nil {
		err = s.Subscriptions.CheckType(ctx, d.Group, to)
	}
	if err != nil {
		return nil, explain(err, name)
	}
	return connect.NewResponse(name), s.setType(ctx, view, name.Name, req.Msg.Type)
}

// setType unsets an empty type. It returns once every node that is up knows.
func (s *service) setType(ctx context.Context, view *raftmeta.View, name, to string) error {
	namespace := scopeOf(ctx).namespace
	stored := view.GroupRecord(namespace, name)
	values := map[string]string{}
	maps.Copy(values, stored.GetValues())
	if delete(values, settings.SubscriptionType); to != "" {
		checked, err := s.Settings.CheckGroup(map[string]string{settings.SubscriptionType: to})
		if err != nil {
			return fail(connect.CodeInvalidArgument, "%w", err)
		}
		maps.Copy(values, checked)
	}
	if maps.Equal(values, stored.GetValues()) {
		return nil
	}
	_, err := s.propose(ctx, &metapb.Command{Kind: &metapb.Command_SetGroupSettings{SetGroupSettings: &metapb.SetGroupSettings{
		Namespace: namespace, Group: name, Values: values, Revision: stored.GetRevision(),
	}}})
	if err == nil {
		s.spread(ctx)
		s.Log.Info("operator set a subscription's type", zap.String("namespace", namespace), zap.String("subscription", name), zap.String("type", to))
	}
	return err
}

func (s *service) DeleteSubscription(ctx context.Context, req *connect.Request[adminpb.SubscriptionName]) (*connect.Response[adminpb.SubscriptionName], error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	in := scopeOf(ctx)
	deletion := &subpb.DeleteRequest{Group: in.group(req.Msg.Name)}
	if req.Msg.Topic != "" {
		topic, err := topicIn(view, in.namespace, req.Msg.Topic)
		if err != nil {
			return nil, err
		}
		deletion.TopicId = topic.Id
	}
	if err := s.Subscriptions.Delete(ctx, deletion); err != nil {
		return nil, explain(err, req.Msg)
	}
	s.Log.Info("operator deleted a subscription", zap.String("namespace", in.namespace), zap.String("subscription", req.Msg.Name), zap.String("topic", req.Msg.Topic))
	// The type is a setting, which the right to delete a group does not cover.
	if req.Msg.Topic == "" && in.permits(auth.AlterConfigs, auth.Group(req.Msg.Name)) {
		err = s.setType(ctx, view, req.Msg.Name, "")
	}
	return connect.NewResponse(req.Msg), err
}
