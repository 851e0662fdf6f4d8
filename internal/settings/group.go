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

// Subscription is a way in which a group consumes.
type Subscription string

// The first two are for consumer groups, and the others for share groups.
const (
	Failover  Subscription = "failover"
	Exclusive Subscription = "exclusive"
	Shared    Subscription = "shared"
	KeyShared Subscription = "key_shared"
)

// ForShareGroups reports whether the type is one of the two shared ones.
func (t Subscription) ForShareGroups() bool { return t == Shared || t == KeyShared }

// Group holds the effective settings of a group.
type Group struct {
	// Type is empty if the group takes the default of its protocol.
	Type Subscription

	ConsumerSessionTimeout, ShareSessionTimeout       time.Duration
	ConsumerHeartbeatInterval, ShareHeartbeatInterval time.Duration
	// These are the least time between two target assignments.
	ConsumerAssignmentInterval, ShareAssignmentInterval time.Duration

	// The rest is for share groups.
	LockDuration        time.Duration
	DeliveryLimit       int32
	MaxLocks, Lookahead int64
	RenewLocks          bool
	ReadCommitted       bool
	// Unless ResetToEarliest is set, a new cursor lies ResetBack before the end.
	ResetToEarliest bool
	ResetBack       time.Duration
	// DeadLetterTopic is empty for none.
	DeadLetterTopic string
	CopyDeadLetters bool
}

// groupNumber is wider than the default's domain, as a group's bounds may be.
var groupNumber = intFrom(0)

// row returns the setting under the name that it has for a group.
func (s *groupSetting) row() *setting {
	if s.broker == "" {
		return &s.setting
	}
	row := brokerSettings[s.broker].setting
	row.name, row.domain = s.name, groupNumber
	return &row
}

// Group returns the effective settings of a group whose overrides came from CheckGroup.
func (b *Broker) Group(overrides map[string]string) *Group {
	l := b.now()
	if len(overrides) == 0 {
		return &l.group
	}
	g := l.group
	for i := range groupTable {
		if s := &groupTable[i]; hasKey(overrides, s.name) {
			s.apply(&g, l.groupValue(s, overrides))
		}
	}
	return &g
}

func hasKey(m map[string]string, key string) bool {
	_, ok := m[key]
	return ok
}

func (l *layers) groupWith(overrides map[string]string) (g Group) {
	for i := range groupTable {
		groupTable[i].apply(&g, l.groupValue(&groupTable[i], overrides))
	}
	return g
}

// groupValue keeps an override within limits that may have narrowed since it was set.
func (l *layers) groupValue(s *groupSetting, overrides map[string]string) value {
	v, ok := s.row().domain.parse(overrides[s.name])
	switch ok = ok && hasKey(overrides, s.name); {
	case s.broker != "" && ok:
		return number(min(max(v.number, l.value(s.least).number), l.value(s.most).number))
	case s.broker != "":
		return l.value(s.broker)
	case !ok:
		v, _ = s.domain.parse(s.initial)
	}
	return v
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
		if checked[name] = v.text; s.broker == "" {
			continue
		}
		if least, most := l.value(s.least), l.value(s.most); v.number < least.number || v.number > most.number {
			return nil, fmt.Errorf("%s cannot be %s: it takes %s (%s) to %s (%s)", name, v.text, least.text, s.least, most.text, s.most)
		}
	}
	return checked, l.groupWith(checked).check()
}

func (g Group) check() error {
	const tooSlow = "a %s group's heartbeat interval (%d ms) must be below its session timeout (%d ms)"
	switch {
	case g.ConsumerHeartbeatInterval >= g.ConsumerSessionTimeout:
		return fmt.Errorf(tooSlow, "consumer", g.ConsumerHeartbeatInterval.Milliseconds(), g.ConsumerSessionTimeout.Milliseconds())
	case g.ShareHeartbeatInterval >= g.ShareSessionTimeout:
		return fmt.Errorf(tooSlow, "share", g.ShareHeartbeatInterval.Milliseconds(), g.ShareSessionTimeout.Milliseconds())
	}
	return nil
}
