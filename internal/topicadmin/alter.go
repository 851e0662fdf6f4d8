package topicadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// ErrOnlyGrown wraps the failure of an alteration that has added its partitions.
var ErrOnlyGrown = errors.New("the partitions were added")

// Alteration is a change to a topic's settings and to its partitions, which Kafka takes in two requests.
type Alteration struct {
	Topic string
	Set   map[string]string
	Unset []string
	// Partitions is 0, or the present number, to keep them as they are.
	Partitions int32
}

// Altered is a topic's record on both sides of an alteration.
type Altered struct {
	Before, After *metapb.Topic
	// overrides is nil if the alteration names no setting.
	overrides *metapb.AlterTopic
}

// Preview checks all of an alteration, and changes nothing.
func (a Admin) Preview(c Alteration) (Altered, error) {
	view := a.Meta.View()
	topic := view.OwnTopic(a.Namespace, c.Topic)
	if topic == nil {
		return Altered{}, refuseMissing()
	}
	planned := Altered{Before: topic, After: proto.CloneOf(topic)}
	if len(c.Set)+len(c.Unset) > 0 {
		overrides, err := c.applyTo(topic.Settings)
		if err == nil {
			planned.overrides, err = a.PlanOverrides(view, topic, overrides)
		}
		if err != nil {
			return Altered{}, err
		}
		planned.After.Settings, planned.After.WriteQuorum = planned.overrides.Set, *cmp.Or(planned.overrides.WriteQuorum, &topic.WriteQuorum)
	}
	if c.Partitions == 0 || c.Partitions == topic.Partitions {
		return planned, nil
	}
	added, err := a.CheckGrowth(Growth{Topic: c.Topic, To: c.Partitions})
	if err != nil {
		return Altered{}, err
	}
	planned.After.Partitions = c.Partitions
	return planned, view.CheckRoom(a.Namespace, int(added))
}

func (c Alteration) applyTo(stored map[string]string) (Overrides, error) {
	values := make(map[string]string, len(stored)+len(c.Set))
	maps.Copy(values, stored)
	maps.Copy(values, c.Set)
	for _, name := range c.Unset {
		if _, set := c.Set[name]; set {
			return Overrides{}, refuse(BadRequest, "The request both sets and unsets %s.", name)
		}
		// A misspelt name would leave in place what was meant to go.
		if _, present := stored[name]; !present {
			if err := settings.CheckTopicSettingName(name); err != nil {
				return Overrides{}, refuse(BadSetting, "%v", err)
			}
		}
		delete(values, name)
	}
	return Overrides{Values: values, Names: func(name string) bool {
		_, set := c.Set[name]
		return set || slices.Contains(c.Unset, name)
	}}, nil
}

// Alter does what Preview shows. The partitions come first, as a quota may yet refuse those.
func (a Admin) Alter(ctx context.Context, c Alteration) (Altered, error) {
	planned, err := a.Preview(c)
	if err != nil {
		return Altered{}, err
	}
	grows := planned.After.Partitions > planned.Before.Partitions
	if grows {
		if err := a.Grow(ctx, Growth{Topic: c.Topic, To: c.Partitions}); err != nil {
			return Altered{}, err
		}
	}
	if planned.overrides == nil {
		return planned, nil
	}
	c.Partitions = 0
	done, err := a.override(ctx, c)
	if err != nil && grows {
		return Altered{}, fmt.Errorf("%w: %w", ErrOnlyGrown, err)
	}
	return Altered{Before: planned.Before, After: done.After}, err
}

// override plans again if another request changes the settings first.
func (a Admin) override(ctx context.Context, c Alteration) (Altered, error) {
	for {
		planned, err := a.Preview(c)
		if err != nil {
			return Altered{}, err
		}
		_, err = a.Meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_AlterTopic{AlterTopic: planned.overrides}})
		if errors.Is(err, raftmeta.ErrConflict) {
			continue
		}
		changes := zap.Strings("changes", c.describe(planned.After.Settings))
		a.record(err, "alter settings", c.Topic, changes)
		if err == nil {
			a.Log.Info("altered settings", zap.String("namespace", a.Namespace), zap.String("topic", c.Topic), changes)
		}
		return planned, err
	}
}

// describe spells the changes as those of Kafka's requests are logged.
func (c Alteration) describe(stored map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Set)) {
		lines = append(lines, "SET "+name+"="+stored[name])
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Unset))) {
		lines = append(lines, "DELETE "+name)
	}
	return lines
}
