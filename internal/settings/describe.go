package settings

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Source says where a value comes from, numbered as in Kafka's protocol.
type Source int8

// The sources, from the strongest to the weakest.
const (
	FromTopic   Source = 1
	FromBroker  Source = 4
	FromDefault Source = 5
)

// Entry describes one setting of a topic or a broker.
type Entry struct {
	Name   string
	Value  *string // nil if the setting has none
	Type   Type
	Source Source
	Doc    string
	// Synonyms are the values that compete to be Value, the strongest first.
	Synonyms []Synonym
}

// Synonym is a value that an Entry takes unless a stronger one is set.
type Synonym struct {
	Name   string
	Value  string
	Source Source
}

// Node holds what DescribeBroker reports besides the settings given by name.
type Node struct {
	ID   int32
	Rack string
	// Listeners are the advertised addresses, as NAME://HOST:PORT.
	Listeners []string
	// WriteQuorum is the cluster's default.
	WriteQuorum int32
}

func (n Node) id() (string, bool)        { return strconv.Itoa(int(n.ID)), true }
func (n Node) rack() (string, bool)      { return n.Rack, n.Rack != "" }
func (n Node) listeners() (string, bool) { return strings.Join(n.Listeners, ","), true }

// DescribeTopic returns every setting of a topic, by name.
//
// The write quorum counts as an override only if it was given as a setting.
// Tools copy and compare a topic's overrides, and expect no replication factor there.
func (b *Broker) DescribeTopic(overrides map[string]string, writeQuorum int32) []Entry {
	entries := make([]Entry, 0, len(topicSettings))
	for _, name := range slices.Sorted(maps.Keys(topicSettings)) {
		s := topicSettings[name]
		text := b.topicValue(overrides, name).text
		if name == WriteQuorum {
			text = strconv.Itoa(int(writeQuorum))
		}
		var synonyms []Synonym
		if _, ok := overrides[name]; ok {
			synonyms = append(synonyms, Synonym{name, text, FromTopic})
		}
		if s.broker != "" {
			synonyms = append(synonyms, b.synonyms(s.broker, s.fallbacks)...)
		}
		entries = append(entries, s.entry(&text, synonyms))
	}
	return entries
}

// DescribeBroker returns every setting of the node, by name.
func (b *Broker) DescribeBroker(node Node) []Entry {
	entries := make([]Entry, 0, len(brokerSettings))
	for _, name := range slices.Sorted(maps.Keys(brokerSettings)) {
		s := brokerSettings[name]
		synonyms := b.synonyms(name, nil)
		if s.report != nil {
			if text, ok := s.report(node); ok {
				synonyms = append(synonyms, Synonym{name, text, FromBroker})
			}
		}
		if name == defaultReplicationFactor {
			synonyms = append(synonyms, Synonym{name, strconv.Itoa(int(node.WriteQuorum)), FromDefault})
		}
		var text *string
		if len(synonyms) > 0 {
			text = &synonyms[0].Value
		}
		entries = append(entries, s.entry(text, synonyms))
	}
	return entries
}

// synonyms lists the overrides of a broker setting and its fallbacks, then its default.
func (b *Broker) synonyms(name string, fallbacks []fallback) []Synonym {
	var synonyms []Synonym
	add := func(name string) {
		if v, ok := b.overrides[name]; ok {
			synonyms = append(synonyms, Synonym{name, v.text, FromBroker})
		}
	}
	add(name)
	for _, f := range fallbacks {
		add(f.name)
	}
	if s := brokerSettings[name]; !s.optional {
		synonyms = append(synonyms, Synonym{name, s.initial, FromDefault})
	}
	return synonyms
}

func (s *setting) entry(text *string, synonyms []Synonym) Entry {
	source := FromDefault
	if len(synonyms) > 0 {
		source = synonyms[0].Source
	}
	return Entry{Name: s.name, Value: text, Type: s.domain.typ, Source: source, Doc: s.documentation(), Synonyms: synonyms}
}
