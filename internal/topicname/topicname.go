// Package topicname has Kafka's rules for naming a topic, which hold for an alias too.
package topicname

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// MaxBytes is the length of the longest name.
const MaxBytes = 249

// Offsets is the one reserved topic that an operator may create, for software
// that only needs it to exist. It is internal as in Kafka, and stays empty.
const Offsets = "__consumer_offsets"

// reserved topics hold Kafka's own state, which Quire keeps elsewhere. An empty
// topic by one of these names would mislead the tools that read them.
var reserved = []string{"__cluster_metadata", Offsets, "__share_group_state", "__transaction_state"}

// IsReserved reports whether Kafka keeps a name for itself.
func IsReserved(name string) bool { return slices.Contains(reserved, name) }

// Fault says in a sentence what is wrong with a name's spelling, or returns "".
func Fault(name string) string {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || name == "." || name == "..":
		return fmt.Sprintf("A topic cannot be named %q.", name)
	case len(name) > MaxBytes:
		return fmt.Sprintf("A topic's name has at most %d characters, and this one has %d.", MaxBytes, len(name))
	case strings.ContainsFunc(name, illegal):
		return fmt.Sprintf("A topic's name has only ASCII letters, digits, '.', '_' and '-', unlike %q.", name)
	}
	return ""
}

// Lookalike returns a topic whose name equals name once '.' and '_' count as
// the same. Kafka forbids such pairs, as they share the names of their metrics.
func Lookalike(view *raftmeta.View, namespace, name string) *metapb.Topic {
	// Up to this many separators, trying each spelling beats reading every name.
	const fewSeparators = 8
	var separators []int
	for i := range len(name) {
		if name[i] == '.' || name[i] == '_' {
			separators = append(separators, i)
		}
	}
	if len(separators) > fewSeparators {
		folded := strings.ReplaceAll(name, ".", "_")
		for topic := range view.Topics(namespace) {
			if len(topic.Name) == len(name) && strings.ReplaceAll(topic.Name, ".", "_") == folded {
				return topic
			}
		}
		return nil
	}
	spelling := []byte(name)
	for choice := range 1 << len(separators) {
		for bit, i := range separators {
			spelling[i] = "._"[choice>>bit&1]
		}
		if topic := view.TopicByName(namespace, string(spelling)); topic != nil {
			return topic
		}
	}
	return nil
}
