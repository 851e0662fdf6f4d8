package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicadmin"
)

// lossTally counts the topics that a change of their defaults can take records from, by the way in which it can.
// It names none, as the right to change a default is no right to describe them.
type lossTally map[string]int

func (t lossTally) addTopic(ways []string) {
	for _, way := range slices.Compact(slices.Sorted(slices.Values(ways))) {
		t[way]++
	}
}

func (t lossTally) lines() (lines []string) {
	for _, way := range slices.Sorted(maps.Keys(t)) {
		topics := "1 topic"
		if t[way] > 1 {
			topics = fmt.Sprintf("%d topics", t[way])
		}
		lines = append(lines, "in "+topics+", "+way)
	}
	return lines
}

func (s *service) lossesOfPolicy(ctx context.Context, view *raftmeta.View, namespace string, policy *metapb.NamespacePolicy) []string {
	defaults, tally := s.settingsToShow(ctx, view), lossTally{}
	for topic := range view.OwnTopics(namespace) {
		tally.addTopic(topicadmin.Losses(defaults.Topic(topic), defaults.Topic(&metapb.Topic{Settings: topic.Settings, Policy: policy})))
	}
	return tally.lines()
}

// lossesOfSettings looks at each topic through every broker's settings, as any broker may come to own it.
func (s *service) lossesOfSettings(ctx context.Context, view *raftmeta.View, change *metapb.SetBrokerSettings) ([]string, error) {
	given, stored := s.settingsToShow(ctx, view).Given(), view.BrokerSettings()
	changed := &metapb.BrokerSettings{Defaults: change.Values, Nodes: stored.GetNodes()}
	if change.Node != nil {
		changed = &metapb.BrokerSettings{Defaults: stored.GetDefaults(), Nodes: []*metapb.NodeSettings{{Node: *change.Node, Values: change.Values}}}
	}
	var brokers [][2]*settings.Broker
	for node := range view.Nodes() {
		if !node.Broker || change.Node != nil && *change.Node != node.Id {
			continue
		}
		var sides [2]*settings.Broker
		for i, side := range []*metapb.BrokerSettings{stored, changed} {
			broker, err := settings.NewBroker(given)
			if err != nil {
				return nil, err
			}
			broker.Follow(node.Id, func() *metapb.BrokerSettings { return side })
			sides[i] = broker
		}
		brokers = append(brokers, sides)
	}
	tally := lossTally{}
	for namespace := range view.Namespaces("") {
		for topic := range view.OwnTopics(namespace.Name) {
			var ways []string
			for _, sides := range brokers {
				ways = append(ways, topicadmin.Losses(sides[0].Topic(topic), sides[1].Topic(topic))...)
			}
			tally.addTopic(ways)
		}
	}
	return tally.lines(), nil
}
