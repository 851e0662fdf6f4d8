package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/subpb"
)

// askTimeout bounds the calls to coordinators and owners for one group.
const askTimeout = 20 * time.Second

func (in scope) group(name string) *subpb.Group {
	return &subpb.Group{Namespace: in.namespace, Name: []byte(name)}
}

// visibleTopic returns a subscription's topic by the name that it has here, or nil if it is gone or hidden from the caller.
func (in scope) visibleTopic(view *raftmeta.View, sub *subpb.Subscription) *metapb.Topic {
	if topic := view.TopicIn(in.namespace, subpb.TopicID(sub.TopicId)); topic != nil && in.permits(auth.Describe, auth.Topic(topic.Name)) {
		return topic
	}
	return nil
}

// text makes a name that a client chose fit for the API.
func text(name []byte) string { return strings.ToValidUTF8(string(name), "\uFFFD") }

// explain turns a coordinator's refusal into a sentence.
func explain(err error, name *adminpb.SubscriptionName) error {
	switch group, topic := name.GetName(), name.GetTopic(); {
	case errors.Is(err, groupcoord.ErrGroupNotFound):
		return fail(connect.CodeNotFound, "there is no subscription %q: see quire subscription list", group)
	case errors.Is(err, groupcoord.ErrNotSubscribed):
		return fail(connect.CodeNotFound, "%q has no subscription to topic %q: see quire subscription list", group, topic)
	case errors.Is(err, groupcoord.ErrExists):
		return fail(connect.CodeAlreadyExists, "%q is already subscribed to topic %q: to move it, use quire subscription seek", group, topic)
	case errors.Is(err, groupcoord.ErrSubscribed), errors.Is(err, groupcoord.ErrGroupNotEmpty):
		return fail(connect.CodeFailedPrecondition, "%q has consumers, so nothing was changed: stop them first", group)
	case errors.Is(err, groupcoord.ErrWrongType):
		return connect.NewError(connect.CodeFailedPrecondition, err)
	case errors.Is(err, groupcoord.ErrInvalidGroupID):
		return fail(connect.CodeInvalidArgument, "a subscription's name has 1 to 32767 bytes")
	default:
		return fail(connect.CodeUnavailable, "a group coordinator did not answer (%s): see quire cluster status, and try again", message(err))
	}
}

func (s *service) ListSubscriptions(ctx context.Context, req *connect.Request[adminpb.ListSubscriptionsRequest]) (*connect.Response[adminpb.SubscriptionList], error) {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	in := scopeOf(ctx)
	groups, err := s.Subscriptions.List(asking, in.namespace)
	if err != nil {
		return nil, explain(err, nil)
	}
	list := &adminpb.SubscriptionList{}
	for _, g := range groups {
		reads := func(sub *subpb.Subscription) bool {
			return in.visibleTopic(s.Meta.View(), sub).GetName() == req.Msg.Topic
		}
		if !in.permits(auth.Describe, auth.Group(string(g.Group.Name))) || req.Msg.Topic != "" && !slices.ContainsFunc(g.Subscriptions, reads) {
			continue
		}
		found, err := s.subscriptionsOf(ctx, g.Group, req.Msg.Topic)
		if err != nil && !errors.Is(err, groupcoord.ErrGroupNotFound) && !errors.Is(err, groupcoord.ErrNotSubscribed) {
			return nil, explain(err, nil)
		}
		for _, sub := range found {
			sub.Partitions, list.Subscriptions = nil, append(list.Subscriptions, sub)
		}
	}
	return connect.NewResponse(list), nil
}

func (s *service) DescribeSubscription(ctx context.Context, req *connect.Request[adminpb.SubscriptionName]) (*connect.Response[adminpb.SubscriptionDetails], error) {
	found, err := s.subscriptionsOf(ctx, scopeOf(ctx).group(req.Msg.Name), req.Msg.Topic)
	if err != nil {
		return nil, explain(err, req.Msg)
	}
	return connect.NewResponse(&adminpb.SubscriptionDetails{Subscriptions: found}), nil
}

// subscriptionsOf returns those of a group's that the caller may see, by topic. A group with none is shown as one with no topic.
func (s *service) subscriptionsOf(ctx context.Context, group *subpb.Group, only string) (found []*adminpb.Subscription, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	d, err := s.Subscriptions.Describe(ctx, group)
	if err != nil {
		return nil, err
	}
	blank := func(topic string) *adminpb.Subscription {
		return &adminpb.Subscription{Name: text(group.Name), Topic: topic, Type: d.Type, State: d.State, Backlog: &adminpb.Backlog{}}
	}
	for _, sub := range d.Subscriptions {
		if topic := scopeOf(ctx).visibleTopic(s.Meta.View(), sub); topic != nil && cmp.Or(only, topic.Name) == topic.Name {
			found = append(found, blank(topic.Name))
			s.fillIn(ctx, found[len(found)-1], topic, sub)
		}
	}
	slices.SortFunc(found, func(a, b *adminpb.Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
	switch {
	case len(found) > 0:
		return found, nil
	case only != "":
		return nil, groupcoord.ErrNotSubscribed
	}
	return []*adminpb.Subscription{blank("")}, nil
}

func (s *service) fillIn(ctx context.Context, out *adminpb.Subscription, topic *metapb.Topic, sub *subpb.Subscription) {
	cursors, places := make(map[int32]*subpb.Cursor), make([]*subpb.Place, topic.Partitions)
	for _, c := range sub.Cursors {
		cursors[c.Partition.Index] = c
	}
	for index := range topic.Partitions {
		places[index] = &subpb.Place{Partition: &subpb.Partition{TopicId: topic.Id, Index: index}, At: &subpb.Place_Offset{Offset: cursors[index].GetOffset()}}
	}
	for i, m := range s.Subscriptions.Measure(ctx, places) {
		c := cursors[int32(i)]
		p := &adminpb.SubscriptionPartition{Partition: int32(i), End: m.End, Backlog: backlogOf(m, c)}
		if c != nil && c.Offset >= 0 {
			p.Cursor = &c.Offset
		}
		out.Partitions = append(out.Partitions, p)
		addTo(out.Backlog, p.Backlog)
	}
	for _, c := range sub.Consumers {
		id := text(c.MemberId)
		out.Consumers = append(out.Consumers, &adminpb.Consumer{MemberId: id, ClientId: text(c.ClientId), Host: c.ClientHost})
		for _, p := range out.Partitions {
			if _, active := slices.BinarySearch(c.Partitions, p.Partition); active {
				p.Active = append(p.Active, id)
			} else {
				p.StandBy = append(p.StandBy, id)
			}
		}
	}
}

func backlogOf(m *subpb.Measure, c *subpb.Cursor) *adminpb.Backlog {
	b := &adminpb.Backlog{Records: max(m.End-m.Offset-c.GetDone(), 0), Bytes: m.Bytes, Evicted: c.GetEvicted(), Failure: m.Failure}
	if b.Records > 0 && m.TimestampMs >= 0 {
		b.AgeMs = new(max(time.Now().UnixMilli()-m.TimestampMs, 0))
	}
	return b
}

func addTo(total, part *adminpb.Backlog) {
	total.Records, total.Bytes, total.Evicted = total.Records+part.Records, total.Bytes+part.Bytes, total.Evicted+part.Evicted
	if total.Failure = cmp.Or(total.Failure, part.Failure); part.AgeMs != nil {
		total.AgeMs = new(max(total.GetAgeMs(), *part.AgeMs))
	}
}
