package kafkacompat

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/raftmeta"
)

const maxTopicNameBytes = 249

// reservedTopics hold Kafka's own state, which Quire keeps elsewhere. An empty
// topic by one of these names would mislead the tools that read them.
var reservedTopics = []string{"__cluster_metadata", offsetsTopic, "__share_group_state", "__transaction_state"}

// offsetsTopic is the one reserved topic that an operator may create, for software
// that only needs it to exist. It is internal as in Kafka, and stays empty.
const offsetsTopic = "__consumer_offsets"

// checkTopicName applies Kafka's rules for spelling a topic.
func checkTopicName(name string) *rejection {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || name == "." || name == "..":
		return reject(kerr.InvalidTopicException, "A topic cannot be named %q.", name)
	case len(name) > maxTopicNameBytes:
		return reject(kerr.InvalidTopicException, "A topic's name has at most %d characters, and this one has %d.", maxTopicNameBytes, len(name))
	case strings.ContainsFunc(name, illegal):
		return reject(kerr.InvalidTopicException, "A topic's name has only ASCII letters, digits, '.', '_' and '-', unlike %q.", name)
	}
	return nil
}

// checkNewTopicName says whether a topic of this name may be created.
func checkNewTopicName(view *raftmeta.View, namespace, name string) *rejection {
	if r := checkTopicName(name); r != nil {
		return r
	}
	if name != offsetsTopic && slices.Contains(reservedTopics, name) {
		return reject(kerr.InvalidRequest, "The name %s is reserved.", name)
	}
	if view.TopicByName(namespace, name) != nil {
		return rejectExisting(name)
	}
	if twin := lookalike(view, namespace, name); twin != nil {
		return reject(kerr.InvalidTopicException, "Topic '%s' collides with topic '%s': names may not differ only in '.' and '_'.", name, twin.Name)
	}
	return nil
}

// rejectExisting keeps to Kafka's wording, which scripts look for.
func rejectExisting(name string) *rejection {
	return reject(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
}

// lookalike returns a topic whose name equals name once '.' and '_' count as
// the same. Kafka forbids such pairs, as they share the names of their metrics.
func lookalike(view *raftmeta.View, namespace, name string) *metapb.Topic {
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

// chainOf returns a partition of a topic, which may be nil, or nil if there is no such partition.
func chainOf(view *raftmeta.View, topic *metapb.Topic, index int32) *metapb.Chain {
	if topic == nil {
		return nil
	}
	return view.Chain(metapb.ChainID{Topic: topic.ID(), Index: index})
}

// checkReplicas checks one partition of a manual assignment. It chooses only
// among owners: the copies are placed on bookies.
func checkReplicas(view *raftmeta.View, replicas []int32, want int) *rejection {
	if len(replicas) == 0 {
		return reject(kerr.InvalidReplicaAssignment, "A partition is assigned to no broker.")
	}
	for i, id := range replicas {
		if !view.Node(id).GetBroker() {
			return reject(kerr.InvalidReplicaAssignment, "A partition is assigned to broker %d, which is not registered.", id)
		}
		if slices.Contains(replicas[:i], id) {
			return reject(kerr.InvalidReplicaAssignment, "A partition is assigned to broker %d twice.", id)
		}
	}
	if len(replicas) != want {
		return reject(kerr.InvalidReplicaAssignment, "A partition is assigned to %d broker(s), and the others have %d.", len(replicas), want)
	}
	return nil
}
