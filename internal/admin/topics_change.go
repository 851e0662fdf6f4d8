package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicadmin"
)

// quotaClientID stands for the client id of a call, where quotas go by that.
const quotaClientID = "quire-api"

// topicChange is a call that has a current view and a broker's settings to decide by.
type topicChange struct {
	topicadmin.Admin
	in    scope
	topic string
}

func (s *service) beginTopicChange(ctx context.Context, topic string) (topicChange, error) {
	view, err := s.current(ctx)
	if err != nil {
		return topicChange{}, err
	}
	defaults, err := s.brokerSettings(ctx, view)
	in := scopeOf(ctx)
	return topicChange{in: in, topic: topic, Admin: topicadmin.Admin{
		Meta: s.Meta, Settings: defaults, Audit: s.Guard.Audit(), Log: s.Log, Caller: in.caller, Namespace: in.namespace,
		Charge: func(partitions int32) bool {
			return s.Quotas.TermsOf(in.caller.Principal, quotaClientID).Mutate(int(partitions), true)
		},
	}}, err
}

// commitTopicChange returns once every node that is up knows of the change.
func (s *service) commitTopicChange(ctx context.Context, c topicChange, change func(context.Context) error) error {
	committing, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := change(committing); err != nil {
		return c.explain(err)
	}
	s.spread(ctx)
	return nil
}

func (c topicChange) describer() topicDescriber {
	return topicDescriber{c.in, c.Meta.View(), c.Settings}
}

// topicRefusals has the code of each reason that is no invalid argument, and what to do about it.
var topicRefusals = map[topicadmin.Reason]struct {
	code   connect.Code
	advice string
}{
	topicadmin.Exists:           {connect.CodeAlreadyExists, "choose another name, or change it with quire topic alter"},
	topicadmin.BadReplicas:      {connect.CodeFailedPrecondition, "ask for fewer, or add nodes first"},
	topicadmin.Shared:           {connect.CodeFailedPrecondition, "to give the alias up, run quire namespace unshare"},
	topicadmin.DeletionDisabled: {connect.CodeFailedPrecondition, "restart the brokers without that setting"},
	topicadmin.TooMany:          {connect.CodeInvalidArgument, "ask for fewer"},
	topicadmin.Throttled:        {connect.CodeResourceExhausted, "wait, and try again"},
}

// explain turns an error of topicadmin into a sentence for the operator.
func (c topicChange) explain(err error) error {
	explained := c.explainCause(err)
	if errors.Is(err, topicadmin.ErrOnlyGrown) {
		return fail(connect.CodeAborted, "%v, but as to the settings, %s", topicadmin.ErrOnlyGrown, message(explained))
	}
	return explained
}

func (c topicChange) explainCause(err error) error {
	refusal, refused := errors.AsType[*topicadmin.RefusalError](err)
	switch {
	case refused && refusal.Reason == topicadmin.Missing, errors.Is(err, raftmeta.ErrNotFound):
		return errNoTopic(c.Namespace, c.topic)
	case !refused:
		return explainCommit(err)
	}
	// Kafka's clients show these as sentences of their own.
	sentence := strings.TrimSuffix(refusal.Error(), ".")
	sentence = strings.ToLower(sentence[:1]) + sentence[1:]
	if known, ok := topicRefusals[refusal.Reason]; ok {
		return fail(known.code, "%s: %s", sentence, known.advice)
	}
	return fail(connect.CodeInvalidArgument, "%s", sentence)
}

func plainSettings(given map[string]string) (map[string]string, error) {
	plain := make(map[string]string, len(given))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value, err := settings.WithoutUnits(name, given[name])
		if err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, err)
		}
		plain[name] = value
	}
	return plain, nil
}

func (s *service) CreateTopic(ctx context.Context, req *connect.Request[adminpb.CreateTopicRequest]) (*connect.Response[adminpb.Topic], error) {
	asked := req.Msg
	if asked.Partitions < 0 || asked.Replicas < 0 {
		return nil, fail(connect.CodeInvalidArgument, "the partitions and the replicas must be 1 or more: leave them out for the defaults")
	}
	plain, err := plainSettings(asked.Settings)
	if err != nil {
		return nil, err
	}
	c, err := s.beginTopicChange(ctx, asked.Topic)
	if err != nil {
		return nil, err
	}
	spec, err := c.Plan(topicadmin.NewTopic{
		Name: asked.Topic, Partitions: cmp.Or(asked.Partitions, topicadmin.UseDefault), Replicas: cmp.Or(asked.Replicas, topicadmin.UseDefault), Settings: plain,
	})
	if err != nil {
		return nil, c.explain(err)
	}
	var created *metapb.Topic
	if err := s.commitTopicChange(ctx, c, func(ctx context.Context) (err error) {
		created, err = c.Create(ctx, spec)
		return err
	}); err != nil {
		return nil, err
	}
	return connect.NewResponse(s.describeTopic(ctx, c.describer(), created)), nil
}

func (s *service) AlterTopic(ctx context.Context, req *connect.Request[adminpb.AlterTopicRequest]) (*connect.Response[adminpb.Topic], error) {
	asked := req.Msg
	if len(asked.Set)+len(asked.Unset) == 0 && asked.Partitions == 0 {
		return nil, fail(connect.CodeInvalidArgument, "there is nothing to change: give settings to set or unset, or a number of partitions")
	}
	plain, err := plainSettings(asked.Set)
	if err != nil {
		return nil, err
	}
	c, err := s.beginTopicChange(ctx, asked.Topic)
	if err != nil {
		return nil, err
	}
	if s.Meta.View().AliasNamed(c.Namespace, asked.Topic) != nil {
		return nil, errAlias(asked.Topic)
	}
	wanted := topicadmin.Alteration{Topic: asked.Topic, Set: plain, Unset: asked.Unset, Partitions: asked.Partitions}
	altered, err := c.Preview(wanted)
	if err != nil {
		return nil, c.explain(err)
	}
	if !asked.ValidateOnly {
		if err := s.commitTopicChange(ctx, c, func(ctx context.Context) (err error) {
			altered, err = c.Alter(ctx, wanted)
			return err
		}); err != nil {
			return nil, err
		}
	}
	d := c.describer()
	described := s.describeTopic(ctx, d, altered.After)
	described.Alteration = &adminpb.Alteration{
		PartitionsBefore: altered.Before.Partitions, Settings: settingChanges(d.settingsOf(altered.Before), described.Settings),
		Losses: topicadmin.Losses(c.Settings.Topic(altered.Before), c.Settings.Topic(altered.After)),
	}
	return connect.NewResponse(described), nil
}

// settingChanges pairs the settings that differ. One that is described only while it is set lacks a side.
func settingChanges(before, after []*adminpb.Setting) (changes []*adminpb.SettingChange) {
	byName := make(map[string]*adminpb.SettingChange)
	for _, setting := range before {
		byName[setting.Name] = &adminpb.SettingChange{Before: setting}
	}
	for _, setting := range after {
		byName[setting.Name] = &adminpb.SettingChange{Before: byName[setting.Name].GetBefore(), After: setting}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if change := byName[name]; !proto.Equal(change.Before, change.After) {
			changes = append(changes, change)
		}
	}
	return changes
}

func (s *service) DeleteTopic(ctx context.Context, req *connect.Request[adminpb.TopicName]) (*connect.Response[adminpb.TopicName], error) {
	c, err := s.beginTopicChange(ctx, req.Msg.Topic)
	if err != nil {
		return nil, err
	}
	view := s.Meta.View()
	topic := view.TopicByName(c.Namespace, req.Msg.Topic)
	if err := cmp.Or(c.CheckDeletionEnabled(), c.CheckDeletion(view, topic)); err != nil {
		return nil, c.explain(err)
	}
	err = s.commitTopicChange(ctx, c, func(ctx context.Context) error { return c.Delete(ctx, topic) })
	return answer(&adminpb.TopicName{Namespace: c.Namespace, Topic: topic.Name}, err)
}
