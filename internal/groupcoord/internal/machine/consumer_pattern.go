package machine

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// maxPatternSteps bounds a compiled pattern, and with it the time that a match
// takes. A plain list of names costs about one step for each of its bytes.
const maxPatternSteps = 1 << 16

// Subscriber is whose rights a pattern is matched under: a user of the group's
// namespace, at an IP address. It is blank where ACLs do not count.
type Subscriber struct{ User, Address string }

// pattern is a regular expression that members subscribe by.
type pattern struct {
	regexp    *regexp.Regexp // nil if a stored pattern no longer compiles
	audiences map[Subscriber]*audience
	bytes     int // 0 until it is first weighed

	// topics has those that match as of topicsIndex, and places where each name is in it.
	topics      []*metapb.Topic
	places      map[string]int
	topicsIndex uint64
}

// audience is the members who share a pattern and their rights.
type audience struct {
	members int
	// hidden marks which of the pattern's topics they may not describe. It is nil if none.
	hidden   []bool
	revision revision
}

// compilePattern takes RE2's syntax, and matches whole names.
func compilePattern(text string) (*regexp.Regexp, error) {
	if len(text) > maxNameBytes {
		return nil, fmt.Errorf("%w: it is longer than %d bytes", ErrInvalidPattern, maxNameBytes)
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidPattern, err)
	}
	if countSteps(parsed)+countRanges(parsed) > maxPatternSteps {
		return nil, fmt.Errorf("%w: it is too complex", ErrInvalidPattern)
	}
	// Printing parsed instead would take milliseconds for each class as wide as \S.
	whole, err := regexp.Compile(`^(?:` + text + `)$`)
	if err != nil { // An open \Q has swallowed the closing bracket.
		whole, err = regexp.Compile(`^(?:` + text + `\E)$`)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidPattern, err)
	}
	return whole, nil
}

// countSteps reckons a pattern's compiled size, which repeats can make a thousand times its text's.
func countSteps(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += countSteps(sub)
	}
	if re.Op == syntax.OpRepeat {
		steps *= max(re.Min, re.Max, 1)
	}
	return steps
}

// countRanges reckons the memory of a pattern's classes, which repeats share. One \pL has hundreds.
func countRanges(re *syntax.Regexp) (ranges int) {
	if re.Op == syntax.OpCharClass {
		return len(re.Rune) / 2
	}
	for _, sub := range re.Sub {
		ranges += countRanges(sub)
	}
	return ranges
}

func (p *pattern) matches(name string) bool { return p.regexp != nil && p.regexp.MatchString(name) }

// gives reports whether the pattern subscribes an audience to a topic. One that is
// newer than the last resolve counts, so that nothing of it is let go meanwhile.
func (p *pattern) gives(a *audience, name string) bool {
	if place, ok := p.places[name]; ok {
		return a.hidden == nil || !a.hidden[place]
	}
	return p.matches(name)
}

func (p *pattern) givesAny(name string) bool {
	if _, ok := p.places[name]; !ok {
		return p.matches(name)
	}
	for _, a := range p.audiences {
		if p.gives(a, name) {
			return true
		}
	}
	return false
}

// resolve matches the namespace's topics, and asks which of them each audience may describe.
func (p *pattern) resolve(env *Env, namespace string, now revision) {
	if p.topicsIndex != now.topics {
		p.topics, p.places, p.topicsIndex = nil, make(map[string]int), now.topics
		for topic := range env.Topics.Topics(namespace) {
			if p.matches(topic.Name) {
				p.places[topic.Name], p.topics = len(p.topics), append(p.topics, topic)
			}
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
