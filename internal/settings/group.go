package settings

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	sessionTimeout     = "group.consumer.session.timeout.ms"
	heartbeatInterval  = "group.consumer.heartbeat.interval.ms"
	assignmentInterval = "group.consumer.assignment.interval.ms"
)

// Group holds the effective settings of a group.
type Group struct {
	ConsumerSessionTimeout    time.Duration
	ConsumerHeartbeatInterval time.Duration
	// ConsumerAssignmentInterval is the least time between two target assignments.
	ConsumerAssignmentInterval time.Duration
}

// groupSetting is a setting that a group may override, between two broker settings.
type groupSetting struct {
	name string
	// broker gives the default, and also the type and the documentation.
	broker      string
	least, most string
	apply       func(*Group, value)
}

var groupTable = []groupSetting{
	{
		"consumer.assignment.interval.ms", assignmentInterval,
		"group.consumer.min.assignment.interval.ms", "group.consumer.max.assignment.interval.ms",
		func(g *Group, v value) { g.ConsumerAssignmentInterval = v.duration(time.Millisecond) },
	},
	{
		"consumer.heartbeat.interval.ms", heartbeatInterval,
		"group.consumer.min.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms",
		func(g *Group, v value) { g.ConsumerHeartbeatInterval = v.duration(time.Millisecond) },
	},
	{
		"consumer.session.timeout.ms", sessionTimeout,
		"group.consumer.min.session.timeout.ms", "group.consumer.max.session.timeout.ms",
		func(g *Group, v value) { g.ConsumerSessionTimeout = v.duration(time.Millisecond) },
	},
}

// row returns the setting under the name that it has for a group.
func (s *groupSetting) row() *setting {
	row := brokerSettings[s.broker].setting
	row.name = s.name
	return &row
}

// Group returns the effective settings of a group whose overrides came from CheckGroup.
func (b *Broker) Group(overrides map[string]string) *Group {
	l := b.now()
	if len(overrides) == 0 {
		return &l.group
	}
	return new(l.groupWith(overrides))
}

func (l *layers) groupWith(overrides map[string]string) (g Group) {
	for i := range groupTable {
		groupTable[i].apply(&g, l.groupValue(&groupTable[i], overrides))
	}
	return g
}

// groupValue keeps an override within limits that may have narrowed since it was set.
func (l *layers) groupValue(s *groupSetting, overrides map[string]string) value {
	if v, ok := brokerSettings[s.broker].domain.parse(overrides[s.name]); ok {
		return number(min(max(v.number, l.value(s.least).number), l.value(s.most).number))
	}
	return l.value(s.broker)
}

// CheckGroup validates a group's overrides, and returns them in the spelling
// in which they are stored and reported.
func (b *Broker) CheckGroup(overrides map[string]string) (map[string]string, error) {
	l, known := b.now(), map[string]groupSetting{}
	for _, s := range groupTable {
		known[s.name] = s
	}
	checked := make(map[string]string, len(overrides))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		s, ok := known[name]
		if !ok {
			return nil, unknown("group", name, known)
		}
		v, err := s.row().parse(overrides[name])
		if err != nil {
			return nil, err
		}
		if least, most := l.value(s.least), l.value(s.most); v.number < least.number || v.number > most.number {
			return nil, fmt.Errorf("%s cannot be %s: it takes %s (%s) to %s (%s)", name, v.text, least.text, s.least, most.text, s.most)
		}
		checked[name] = v.text
	}
	return checked, l.groupWith(checked).check()
}

func (g Group) check() error {
	if g.ConsumerHeartbeatInterval >= g.ConsumerSessionTimeout {
		return fmt.Errorf("a consumer group's heartbeat interval (%d ms) must be below its session timeout (%d ms)",
			g.ConsumerHeartbeatInterval.Milliseconds(), g.ConsumerSessionTimeout.Milliseconds())
	}
	return nil
}
