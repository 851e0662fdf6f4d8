package settings

import (
	"cmp"
	"maps"
	"slices"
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

	MinInSyncReplicas int
	// EnsembleSize counts only where it is above the write quorum.
	EnsembleSize int
}

// Topic returns the effective settings of a topic whose overrides came from CheckTopic.
func (b *Broker) Topic(overrides map[string]string) *Topic {
	l := b.now()
	if len(overrides) == 0 {
		return &l.topic
	}
	t := l.topic
	for name, text := range overrides {
		if s, ok := topicSettings[name]; ok && s.apply != nil {
			if v, ok := s.domain.parse(text); ok {
				s.apply(&t, v)
			}
		}
	}
	t.SegmentBytes = cmp.Or(t.internalSegmentBytes, t.SegmentBytes)
	return &t
}

// CheckTopic validates a topic's overrides, and returns them in the spelling
// in which they are stored and reported.
func (b *Broker) CheckTopic(overrides map[string]string) (map[string]string, error) {
	checked := make(map[string]string, len(overrides))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		s, ok := topicSettings[name]
		if !ok {
			return nil, unknown("topic", name, topicSettings)
		}
		v, err := s.parse(overrides[name])
		if err != nil {
			return nil, err
		}
		checked[name] = v.text
	}
	l := b.now()
	low, high := l.topicValue(checked, minCompactionLag), l.topicValue(checked, maxCompactionLag)
	if err := checkOrder(minCompactionLag, low, maxCompactionLag, high); err != nil {
		return nil, err
	}
	return checked, nil
}

// topicValue returns the effective value of the topic setting with that name.
func (l *layers) topicValue(overrides map[string]string, name string) value {
	s := topicSettings[name]
	if text, ok := overrides[name]; ok {
		if v, ok := s.domain.parse(text); ok {
			return v
		}
	}
	return l.topicDefault(s)
}

// topicDefault returns the value of s for a topic that does not override it.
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
