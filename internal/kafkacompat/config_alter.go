package kafkacompat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/internal/topicadmin"
)

// alterAll returns the outcome of each alteration, once every broker that is up acts on them.
func (b *Broker) alterAll(ctx context.Context, call *protocol.Call, all []alteration, validateOnly bool) []*rejection {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	b.catchUp(ctx)
	_, repeated := distinct(all, func(a alteration) configResource { return a.configResource })
	outcomes := concurrently(all, func(a alteration) *rejection {
		if repeated[a.configResource] {
			return reject(kerr.InvalidRequest, "The request names this resource more than once.")
		}
		r := cmp.Or(a.check(), b.denialOfAlteration(call, a.inACLs()), b.checkResource(a.configResource))
		if r == nil {
			r = b.denialOfDeadLetters(call, &a)
		}
		switch {
		case r != nil:
			return r
		case a.kind == kmsg.ConfigResourceTypeBrokerLogger && !a.replace:
			r = b.alterLogger(a.changes, validateOnly)
		default:
			r = b.alterStored(ctx, call, &a, validateOnly)
		}
		if !validateOnly {
			b.audit(call, r.errorCode(), "alter settings", a.inACLs(), zap.String("of", clip(a.kind.String()+" "+a.name)),
				zap.Strings("changes", describeChanges(a.changes)), zap.Bool("replaced", a.replace))
		}
		return r
	})
	if !validateOnly && slices.Contains(outcomes, nil) {
		b.awaitPeers(ctx)
	}
	return outcomes
}

func (b *Broker) denialOfAlteration(call *protocol.Call, r auth.Resource) *rejection {
	if r == auth.Cluster {
		return b.denialOnBrokers(call, auth.AlterConfigs)
	}
	return b.denial(call, auth.AlterConfigs, r)
}

// denialOfDeadLetters keeps a group's settings from being a way to write to a topic, as the broker writes the letters.
func (b *Broker) denialOfDeadLetters(call *protocol.Call, a *alteration) *rejection {
	for _, c := range a.changes {
		if a.kind == kmsg.ConfigResourceTypeGroupConfig && c.Name == settings.DeadLetterTopic && c.Op == kmsg.IncrementalAlterConfigOpSet {
			if name := strings.TrimSpace(*c.Value); name != "" {
				return b.denial(call, auth.Write, auth.Topic(name))
			}
		}
	}
	return nil
}

// alterStored makes a resource's changes together or not at all. The command is
// bound to the revision that it was planned from, so if another request comes
// first, this one is planned and checked again on top of it.
func (b *Broker) alterStored(ctx context.Context, call *protocol.Call, a *alteration, validateOnly bool) *rejection {
	for {
		command, r := b.planAlteration(ctx, call, b.meta.View(), a)
		if r != nil || validateOnly {
			return r
		}
		_, err := b.meta.Propose(ctx, command)
		if err == nil {
			b.log.Info("altered settings", zap.Stringer("type", a.kind), zap.String("name", a.name),
				zap.Strings("changes", describeChanges(a.changes)), zap.Bool("replaced", a.replace))
		}
		if !errors.Is(err, raftmeta.ErrConflict) {
			return proposalRejection(err)
		}
	}
}

// describeChanges clips what it quotes, as the name to delete can be anything.
func describeChanges(changes []configChange) []string {
	const mostChanges = 64
	var lines []string
	for _, c := range changes[:min(len(changes), mostChanges)] {
		line := c.Op.String() + " " + c.Name
		if c.Value != nil {
			line += "=" + *c.Value
		}
		lines = append(lines, clip(line))
	}
	return lines
}

func (b *Broker) planAlteration(ctx context.Context, call *protocol.Call, view *raftmeta.View, a *alteration) (*metapb.Command, *rejection) {
	switch a.kind {
	case kmsg.ConfigResourceTypeTopic:
		return b.planTopicSettings(view, b.topicAdmin(call), a)
	case kmsg.ConfigResourceTypeBroker:
		return b.planBrokerSettings(view, a)
	case kmsg.ConfigResourceTypeGroupConfig:
		return b.planGroupSettings(ctx, view, b.namespace(call), a)
	case kmsg.ConfigResourceTypeClientMetrics:
		return nil, reject(kerr.InvalidRequest, "Quire collects no metrics from clients, so a subscription would have no effect.")
	default:
		return nil, rejectResourceType(a.kind)
	}
}

func (b *Broker) planTopicSettings(view *raftmeta.View, topics topicadmin.Admin, a *alteration) (*metapb.Command, *rejection) {
	topic := view.OwnTopic(topics.Namespace, a.name)
	values, r := a.applyTo(topic.GetSettings(), b.settings.DescribeTopic(topic, 0))
	if r != nil {
		return nil, r
	}
	alter, err := topics.PlanOverrides(view, topic, topicadmin.Overrides{Values: values, Names: a.names, Replace: a.replace})
	return &metapb.Command{Kind: &metapb.Command_AlterTopic{AlterTopic: alter}}, topicRejection(err)
}

// planBrokerSettings refuses with INVALID_REQUEST, as Kafka does for brokers alone.
func (b *Broker) planBrokerSettings(view *raftmeta.View, a *alteration) (*metapb.Command, *rejection) {
	stored := view.BrokerSettings()
	set, present := &metapb.SetBrokerSettings{Revision: stored.GetRevision()}, stored.GetDefaults()
	if a.name != allBrokers {
		set.Node, present = new(b.nodeID), stored.Of(b.nodeID)
	}
	overrides, r := a.applyTo(present, b.settings.DescribeBeneath(stored))
	if r != nil {
		return nil, r
	}
	var err error
	if set.Values, err = b.settings.CheckDynamic(stored, set.Node, overrides); err != nil {
		return nil, reject(kerr.InvalidRequest, "%v", err)
	}
	return &metapb.Command{Kind: &metapb.Command_SetBrokerSettings{SetBrokerSettings: set}}, nil
}

func (b *Broker) planGroupSettings(ctx context.Context, view *raftmeta.View, namespace string, a *alteration) (*metapb.Command, *rejection) {
	stored := view.GroupRecord(namespace, a.name)
	overrides, r := a.applyTo(stored.GetValues(), b.settings.DescribeGroup(nil))
	if r != nil {
		return nil, r
	}
	checked, err := b.settings.CheckGroup(overrides)
	if err != nil {
		return nil, reject(kerr.InvalidConfig, "%v", err)
	}
	if to := checked[settings.SubscriptionType]; to != stored.GetValues()[settings.SubscriptionType] {
		err := b.subscriptions.CheckType(ctx, &subpb.Group{Namespace: namespace, Name: []byte(a.name)}, settings.Subscription(to))
		if errors.Is(err, groupcoord.ErrGroupNotEmpty) || errors.Is(err, groupcoord.ErrWrongType) {
			return nil, reject(kerr.InvalidConfig, "%v", err)
		} else if err != nil {
			return nil, reject(kerr.RequestTimedOut, "The group's coordinator cannot say whether it has members, so nothing was changed: %v", err)
		}
	}
	set := &metapb.SetGroupSettings{Namespace: namespace, Group: a.name, Values: checked, Revision: stored.GetRevision()}
	return &metapb.Command{Kind: &metapb.Command_SetGroupSettings{SetGroupSettings: set}}, nil
}
