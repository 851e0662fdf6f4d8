package settings

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// MaxNewPartitions is the most partitions that one request may create.
const MaxNewPartitions = 100_000

// BrokerValues are the effective settings of a node.
type BrokerValues struct {
	NumPartitions int32
	// DefaultReplicationFactor is 0 where topics follow the cluster's default.
	DefaultReplicationFactor int32
	GroupShards              int32
	AutoCreateTopics         bool
	DeleteTopics             bool

	MaxFrameBytes         int
	MaxConnections        int
	FetchMaxBytes         int
	MaxExpandedBatchBytes int64
	ConnectionsMaxIdle    time.Duration

	RetentionCheckInterval time.Duration
	ProducerIDExpiration   time.Duration

	RepairBytesPerSecond int64
	RepairGrace          time.Duration
	AuditInterval        time.Duration
	ScrubBytesPerSecond  int64
	ScrubInterval        time.Duration

	NodeTimeout    time.Duration
	RebalanceDelay time.Duration

	GroupInitialRebalanceDelay    time.Duration
	GroupMinSessionTimeout        time.Duration
	GroupMaxSessionTimeout        time.Duration
	OffsetsRetention              time.Duration
	OffsetsRetentionCheckInterval time.Duration
	GroupMaxSize                  int
	OffsetMetadataMaxBytes        int
}

// Broker holds a node's settings, and the defaults that they give to topics.
// It is safe for concurrent use.
type Broker struct {
	overrides map[string]value
	values    BrokerValues
	topic     Topic
}

// NewBroker checks overrides, given by broker setting name, and lays them over
// the defaults. An error is one line that names the setting and the cure.
func NewBroker(overrides map[string]string) (*Broker, error) {
	b := &Broker{overrides: make(map[string]value, len(overrides))}
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		s, ok := brokerSettings[name]
		if !ok {
			return nil, notABrokerSetting(name)
		}
		v, err := s.parse(overrides[name])
		if err != nil {
			return nil, err
		}
		b.overrides[name] = v
	}
	for _, s := range brokerTable {
		if v, ok := b.lookup(s.name); ok && s.apply != nil {
			s.apply(&b.values, v)
		}
	}
	for _, s := range topicSettings {
		if s.apply != nil {
			s.apply(&b.topic, b.topicDefault(s))
		}
	}
	for _, pair := range [][2]string{
		{minSessionTimeout, maxSessionTimeout},
		{topicSettings[minCompactionLag].broker, topicSettings[maxCompactionLag].broker},
	} {
		low, _ := b.lookup(pair[0])
		high, _ := b.lookup(pair[1])
		if err := checkOrder(pair[0], low, pair[1], high); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Values returns the effective settings. Call it at each use; do not keep the result.
func (b *Broker) Values() *BrokerValues { return &b.values }

// lookup returns a broker setting's override or default, if it has either.
func (b *Broker) lookup(name string) (value, bool) {
	if v, ok := b.overrides[name]; ok {
		return v, true
	}
	if s := brokerSettings[name]; !s.optional {
		return s.domain.parse(s.initial)
	}
	return value{}, false
}

// settingsWithFlags are Kafka's names for what Quire takes as flags and does not report.
var settingsWithFlags = map[string]string{
	"listeners": "--kafka-listen",
	"log.dir":   "--data-dir",
	"log.dirs":  "--data-dir",
}

func notABrokerSetting(name string) error {
	if flag, ok := settingsWithFlags[name]; ok {
		return fmt.Errorf("%s cannot be set by name: use %s", name, flag)
	}
	s, ok := topicSettings[name]
	switch {
	case !ok:
		return unknown("broker", name, brokerSettings)
	case s.broker != "":
		return fmt.Errorf("%s is a topic setting: its default is set with %s", name, s.broker)
	case name == WriteQuorum:
		return fmt.Errorf("%s is a topic setting: its default is set with %s", name, defaultReplicationFactor)
	default:
		return fmt.Errorf("%s is a topic setting: set it when creating the topic", name)
	}
}

func checkOrder(lowName string, low value, highName string, high value) error {
	if low.number > high.number {
		return fmt.Errorf("%s (%s) is above %s (%s): lower the first or raise the second", lowName, low.text, highName, high.text)
	}
	return nil
}
