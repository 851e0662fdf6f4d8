package machine

import (
	"encoding/binary"
	"hash/fnv"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// interest is what a group's members subscribe to, all together. What that
// comes to is not stored: it follows from the catalog.
type interest struct {
	names    map[string]int // how many members name each topic
	patterns map[string]*pattern

	// topics has those that exist, by id, as of the catalog's revision.
	topics   []*metapb.Topic
	hash     uint64
	revision revision
}

// revision tells states of a namespace's topics and ACLs apart. The zero value is none of them.
type revision struct{ topics, access uint64 }

func revisionOf(catalog Catalog, namespace string) revision {
	return revision{catalog.TopicsIndex() + 1, catalog.Namespace(namespace).GetRevision()}
}

func newInterest() interest {
	return interest{names: make(map[string]int), patterns: make(map[string]*pattern)}
}

// count adds a member's subscription, or with -1 takes it away.
func (in *interest) count(p *profile, by int) {
	names := len(in.names)
	for _, name := range p.topics {
		tally(in.names, name, by)
	}
	if names != len(in.names) {
		in.revision = revision{}
	}
	if p.pattern != "" {
		in.countPattern(p, by)
	}
}

func (in *interest) countPattern(p *profile, by int) {
	if in.patterns[p.pattern] == nil {
		match := &Match{text: p.pattern}
		match.compile()
		in.patterns[p.pattern] = newPattern(match)
	}
	audiences := in.patterns[p.pattern].audiences
	if audiences[p.subscriber] == nil {
		audiences[p.subscriber], in.revision = new(audience), revision{}
	}
	if audiences[p.subscriber].members += by; audiences[p.subscriber].members == 0 {
		delete(audiences, p.subscriber)
		in.revision = revision{}
	}
	if len(audiences) == 0 {
		delete(in.patterns, p.pattern)
	}
}

// includes reports whether any member subscribes to the topic.
func (in *interest) includes(name string) bool {
	for _, p := range in.patterns {
		if p.givesAny(name) {
			return true
		}
	}
	return in.names[name] > 0
}

func (in *interest) subscribes(p *profile, name string) bool {
	_, named := slices.BinarySearch(p.topics, name)
	pattern := in.patterns[p.pattern]
	return named || pattern != nil && pattern.gives(pattern.audiences[p.subscriber], name)
}

// resolve brings topics and hash up to date. It costs nothing unless a
// subscription, a topic or the namespace's ACLs have changed.
func (in *interest) resolve(env *Env, namespace string) {
	now := revisionOf(env.Topics, namespace)
	if in.revision == now {
		return
	}
	found := make(map[metapb.TopicID]*metapb.Topic)
	for name := range in.names {
		if topic := env.Topics.TopicByName(namespace, name); topic != nil {
			found[topic.ID()] = topic
		}
	}
	for _, p := range in.patterns {
		p.resolve(env, namespace, now)
		for _, topic := range p.topics {
			if p.givesAny(topic.Name) {
				found[topic.ID()] = topic
			}
		}
	}
	in.topics, in.revision = nil, now
	for _, id := range sortedTopics(found) {
		in.topics = append(in.topics, found[id])
	}
	in.hash = hashTopics(in.topics)
	for text, p := range in.patterns {
		in.hash += p.hashHidden(text, found)
	}
}

// hashTopics is stored: a change would make every group assign once more. No topics give 0.
// Names count because a shared topic can come back under another.
func hashTopics(topics []*metapb.Topic) uint64 {
	if len(topics) == 0 {
		return 0
	}
	var all []byte
	for _, topic := range topics {
		all = binary.BigEndian.AppendUint32(append(all, topic.Id...), uint32(topic.Partitions))
		all = append(all, topic.Name...)
	}
	hash := fnv.New64a()
	hash.Write(all)
	return hash.Sum64()
}
