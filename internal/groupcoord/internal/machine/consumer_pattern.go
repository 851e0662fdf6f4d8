package machine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// Subscriber is whose rights a pattern is matched under: a user of the group's
// namespace, at an IP address. It is blank where ACLs do not count.
type Subscriber struct{ User, Address string }

// pattern is a regular expression that members subscribe by.
type pattern struct {
	match     *Match
	audiences map[Subscriber]*audience
	bytes     int // 0 until it is first weighed

	// topics has those of the match's names that exist as of topicsIndex, and places where each name is in it.
	topics      []*metapb.Topic
	places      map[string]int
	topicsIndex uint64
}

func newPattern(match *Match) *pattern {
	return &pattern{match: match, audiences: make(map[Subscriber]*audience)}
}

// audience is the members who share a pattern and their rights.
type audience struct {
	members int
	// hidden marks which of the pattern's topics they may not describe. It is nil if none.
	hidden   []bool
	revision revision
}

// gives reports whether the pattern subscribes an audience to a topic.
func (p *pattern) gives(a *audience, name string) bool {
	if place, ok := p.places[name]; ok {
		return a.hidden == nil || !a.hidden[place]
	}
	return p.mayGive(name)
}

// mayGive judges a name that the last resolve did not find. A newer topic counts, so that nothing
// of it is let go meanwhile. But trying a costly pattern on many names would hold up the shard:
// it counts for every topic until it is first resolved, and then for those that it has found.
func (p *pattern) mayGive(name string) bool {
	if p.match.costly {
		return p.places == nil
	}
	return p.match.matches(name)
}

func (p *pattern) givesAny(name string) bool {
	if _, ok := p.places[name]; !ok {
		return p.mayGive(name)
	}
	for _, a := range p.audiences {
		if p.gives(a, name) {
			return true
		}
	}
	return false
}

// resolve looks up the topics that have matched, and asks which of them each audience may describe.
func (p *pattern) resolve(env *Env, namespace string, now revision) {
	if p.match.topicsIndex == 0 {
		_ = p.match.Run(context.Background(), env.Topics, namespace) // Only its context could fail it.
	}
	if p.topicsIndex != now.topics {
		p.topics, p.places, p.topicsIndex = nil, make(map[string]int), now.topics
		for _, name := range p.match.names {
			if topic := env.Topics.TopicByName(namespace, name); topic != nil {
				p.places[name], p.topics = len(p.topics), append(p.topics, topic)
			}
		}
		for _, a := range p.audiences {
			a.revision = revision{}
		}
	}
	for who, a := range p.audiences {
		if a.revision == now || env.Describable == nil {
			continue
		}
		describable := env.Describable(namespace, who)
		a.hidden, a.revision = make([]bool, len(p.topics)), now
		for i, topic := range p.topics {
			a.hidden[i] = !describable(topic.Name)
		}
		if !slices.Contains(a.hidden, true) {
			a.hidden = nil
		}
	}
}

// hashHidden covers the topics that some member is given and one of these audiences
// is not. The terms of its sum must not cancel when two audiences swap topics, as FNV's do.
func (p *pattern) hashHidden(text string, given map[metapb.TopicID]*metapb.Topic) (sum uint64) {
	for who, a := range p.audiences {
		var ids []byte
		for i, hidden := range a.hidden {
			if hidden && given[p.topics[i].ID()] != nil {
				ids = append(ids, p.topics[i].Id...)
			}
		}
		if len(ids) > 0 {
			hash := sha256.Sum256(fmt.Appendf(ids, "%q%q%q", text, who.User, who.Address))
			sum += binary.BigEndian.Uint64(hash[:])
		}
	}
	return sum
}
