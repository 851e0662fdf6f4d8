package settings

import (
	"cmp"
	"fmt"

	"github.com/quiremq/quire/internal/metapb"
)

// layers are a node's broker settings at one moment, and what follows from them. They never change.
type layers struct {
	// stored is where own and cluster came from.
	stored *metapb.BrokerSettings
	// The strongest is first: set at run time for this node, or for all, and given at its start.
	own, cluster, static map[string]value

	values BrokerValues
	topic  Topic
	group  Group
}

func newLayers(static map[string]value, stored *metapb.BrokerSettings, node int32) *layers {
	l := &layers{stored: stored, own: parseStored(stored.Of(node)), cluster: parseStored(stored.GetDefaults()), static: static}
	for _, s := range brokerTable {
		if v, ok := l.lookup(s.name); ok && s.apply != nil {
			s.apply(&l.values, v)
		}
	}
	for _, s := range topicSettings {
		if s.apply != nil {
			s.apply(&l.topic, l.topicDefault(s))
		}
	}
	if foreign := cmp.Or(leftOut(stored.Of(node), l.own), leftOut(stored.GetDefaults(), l.cluster)); foreign != "" {
		l.topic.hold(foreign)
	}
	l.group = l.groupWith(nil)
	return l
}

// layer is the values from one source.
type layer struct {
	source Source
	values map[string]value
}

func (l *layers) strongestFirst() [3]layer {
	return [...]layer{{FromThisBroker, l.own}, {FromCluster, l.cluster}, {FromStart, l.static}}
}

// override returns the strongest value that a broker setting has been given.
func (l *layers) override(name string) (value, bool) {
	for _, layer := range l.strongestFirst() {
		if v, ok := layer.values[name]; ok {
			return v, true
		}
	}
	return value{}, false
}

// lookup returns a broker setting's override or default, if it has either.
func (l *layers) lookup(name string) (value, bool) {
	if v, ok := l.override(name); ok {
		return v, true
	}
	if s := brokerSettings[name]; !s.optional {
		return s.domain.parse(s.initial)
	}
	return value{}, false
}

// value is lookup for a setting that has a default.
func (l *layers) value(name string) value {
	v, _ := l.lookup(name)
	return v
}

// check applies the rules that span several settings.
func (l *layers) check() error {
	ordered := [][2]string{
		{minSessionTimeout, maxSessionTimeout},
		{topicSettings[minCompactionLag].broker, topicSettings[maxCompactionLag].broker},
	}
	for _, s := range groupTable {
		if s.broker != "" {
			ordered = append(ordered, [2]string{s.least, s.broker}, [2]string{s.broker, s.most})
		}
	}
	for _, pair := range ordered {
		if err := checkOrder(pair[0], l.value(pair[0]), pair[1], l.value(pair[1])); err != nil {
			return err
		}
	}
	if l.value(connectionsPerIP).number == 0 && l.value(connectionsByIP).text == "" {
		return fmt.Errorf("%s=0 would shut every client out: name some in %s", connectionsPerIP, connectionsByIP)
	}
	return cmp.Or(l.checkTieringDefaults(), l.groupWith(nil).check())
}

func checkOrder(lowName string, low value, highName string, high value) error {
	if low.number > high.number {
		return fmt.Errorf("%s (%s) is above %s (%s): lower the first or raise the second", lowName, low.text, highName, high.text)
	}
	return nil
}
