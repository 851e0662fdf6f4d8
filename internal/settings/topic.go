package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// maxValueBytes is the longest value that DescribeConfigs can carry at every version.
const maxValueBytes = 1<<15 - 1

// Topic holds the effective settings of a topic.
type Topic struct {
	Delete        bool // retention applies
	Compact       bool // compaction applies, and records need keys
	LogAppendTime bool

	RetentionMs     int64 // -1: unlimited
	RetentionBytes  int64 // -1: unlimited
	SegmentBytes    int64
	SegmentMs       int64
	SegmentJitterMs int64
	// internalSegmentBytes, if set, has replaced SegmentBytes.
	internalSegmentBytes int64

	DeleteRetentionMs      int64
	MinCompactionLagMs     int64
	MaxCompactionLagMs     int64
	MinCleanableDirtyRatio float64

	TimestampBeforeMaxMs int64
	TimestampAfterMaxMs  int64
	MaxMessageBytes      int

	CompressionType                string
	GzipLevel, LZ4Level, ZstdLevel int
	MaxDecompressedMessageBytes    int64

	// RetainByTime lets a ledger go only once it is too old or too much, and RetainUntilConsumed
	// only once every subscription has passed it. At least one is set.
	RetainByTime, RetainUntilConsumed bool
	BacklogQuotaBytes                 int64 // -1: unlimited
	// EvictBacklog moves cursors to keep the quota. Otherwise writes are refused.
	EvictBacklog     bool
	TakesDeadLetters bool

	Schemas SchemaRules
	Tiering Tiering

	MinInSyncReplicas int
	// EnsembleSize counts only where it is above the write quorum.
	EnsembleSize int

	// HeldFor names a stored setting that this release cannot read. While there is one, no record is removed.
	HeldFor string
}

// Validation is how far a broker checks a record's key or value against the schema registry.
type Validation uint8

// Each includes the one before.
const (
	ValidateNothing Validation = iota
	ValidateID
	ValidatePayload
)

// SubjectStrategy is how a record's subject is named.
type SubjectStrategy uint8

// After the topic, after the record's type, or after both.
const (
	TopicSubjects SubjectStrategy = iota
	RecordSubjects
	TopicRecordSubjects
)

// SchemaRules are what a topic demands of its records' schemas.
type SchemaRules struct {
	Keys, Values Validation
	Strategy     SubjectStrategy
}

// Topic returns the effective settings of a topic: its own, over its namespace's
// defaults, over the broker's. A nil record has only the broker's.
func (b *Broker) Topic(record *metapb.Topic) *Topic {
	l, given := b.now(), givenTo(record)
	if len(given.own)+len(given.inherited) == 0 {
		return &l.topic
	}
	t := l.topic
	for _, values := range [...]map[string]string{given.inherited, given.own} {
		for name, text := range values {
			s := topicSettings[name]
			if s == nil {
				t.HeldFor = name
			} else if v, ok := s.domain.parse(text); !ok {
				t.HeldFor = name
			} else if s.apply != nil {
				s.apply(&t, v)
			}
		}
	}
	t.SegmentBytes = cmp.Or(t.internalSegmentBytes, t.SegmentBytes)
	// A default may have changed since the two were checked. The lag that keeps records holds.
	t.MaxCompactionLagMs = max(t.MaxCompactionLagMs, t.MinCompactionLagMs)
	// A default that changes, or a setting that is left out, must not delete what a topic has in the object store.
	t.Tiering.DeleteOnDisable = t.Tiering.DeleteOnDisable && given.sets(deleteOnDisable) && given.sets(RemoteStorage) && !t.Tiering.Enabled
	if t.HeldFor != "" {
		t.hold(t.HeldFor)
	}
	return &t
}

// given is the values that take the place of the broker's in one topic.
type given struct{ own, inherited map[string]string }

func givenTo(record *metapb.Topic) given {
	return given{record.GetSettings(), record.GetPolicy().GetTopicDefaults()}
}

// DefaultWriteQuorum returns that of a topic which is given none, or 0 if it is to follow the cluster's.
func (b *Broker) DefaultWriteQuorum(record *metapb.Topic) int32 {
	if v, ok := topicSettings[WriteQuorum].domain.parse(givenTo(record).inherited[WriteQuorum]); ok {
		return int32(v.number)
	}
	return b.Values().DefaultReplicationFactor
}

// CheckTopicDefaults is CheckTopic for what would replace the present defaults of a namespace.
func (b *Broker) CheckTopicDefaults(present, defaults map[string]string) (map[string]string, error) {
	checked, err := b.CheckTopic(&metapb.Topic{Settings: present}, defaults)
	if checked[deleteOnDisable] == "true" {
		return nil, fmt.Errorf("%s deletes records, so it cannot be a default: set it on each topic, with %s=false", deleteOnDisable, RemoteStorage)
	}
	return checked, err
}

// CheckTopic validates what would replace a topic's own settings, and returns
// them in the spelling in which they are stored and reported.
func (b *Broker) CheckTopic(record *metapb.Topic, overrides map[string]string) (map[string]string, error) {
	checked := make(map[string]string, len(overrides))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if err := CheckTopicSettingName(name); err != nil {
			return nil, err
		}
		v, err := topicSettings[name].parse(overrides[name])
		if err != nil {
			return nil, err
		}
		checked[name] = v.text
	}
	l, before := b.now(), givenTo(record)
	after := given{checked, before.inherited}
	if err := b.checkTiering(l, before, after); err != nil {
		return nil, err
	}
	// A clash that a default has brought about does not stand in the way of other changes.
	if !after.differs(before, minCompactionLag, maxCompactionLag) {
		return checked, nil
	}
	if err := checkOrder(minCompactionLag, l.topicValue(after, minCompactionLag), maxCompactionLag, l.topicValue(after, maxCompactionLag)); err != nil {
		return nil, err
	}
	return checked, nil
}

// CheckTopicSettingName refuses a name that is no topic setting's, and offers the nearest that is.
func CheckTopicSettingName(name string) error {
	if topicSettings[name] == nil {
		return unknown("topic", name, topicSettings)
	}
	return nil
}

// topicValue returns the effective value of the topic setting with that name.
func (l *layers) topicValue(g given, name string) value {
	s := topicSettings[name]
	for _, values := range [...]map[string]string{g.own, g.inherited} {
		if text, ok := values[name]; ok {
			if v, ok := s.domain.parse(text); ok {
				return v
			}
		}
	}
	return l.topicDefault(s)
}

// topicDefault returns the value of s for a topic that is given none.
func (l *layers) topicDefault(s *topicSetting) value {
	if v, ok := l.override(s.broker); ok {
		return v
	}
	for _, f := range s.fallbacks {
		if v, ok := l.lookup(f.name); ok {
			return number(max(v.number*f.unit.Milliseconds(), -1))
		}
	}
	v, _ := s.domain.parse(s.initial)
	return v
}
