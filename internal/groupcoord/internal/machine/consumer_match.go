package machine

import (
	"context"
	"fmt"
	"regexp"
	"regexp/syntax"
)

// maxPatternSteps bounds a compiled pattern, and with it the time that a match
// takes. A plain list of names costs about one step for each of its bytes.
const maxPatternSteps = 1 << 16

// maxCheapSteps bounds the patterns that a step tries on single names.
const maxCheapSteps = 256

// Match is a pattern, and the names that it matched in one state of the catalog.
//
// Finding those can take seconds, for which no step should hold up its shard. So the
// driver runs a heartbeat's DueMatches by themselves, and hands them in with it. A step
// goes by the last that it was given, and makes its own only if it needs one and has none.
type Match struct {
	text   string
	regexp *regexp.Regexp // nil until it is run, and if the text does not compile
	costly bool
	names  []string
	// topicsIndex is as in a revision, and so 0 until it is run.
	topicsIndex uint64
}

// DueMatches returns those that a heartbeat should bring: one for its pattern if that is new
// to the group, and one for each of the group's that the catalog has left behind.
func (m *Machine) DueMatches(in *ConsumerHeartbeat, topics Catalog) (due []*Match) {
	g := m.groups[in.Group]
	if in.Epoch < JoinEpoch || in.Epoch > JoinEpoch && g == nil {
		return nil
	}
	var patterns map[string]*pattern
	if g != nil && g.consumer != nil {
		patterns = g.consumer.interest.patterns
	}
	if text := in.patternText(); text != "" && patterns[text] == nil {
		due = append(due, &Match{text: text})
	}
	for text, p := range patterns {
		if p.match.topicsIndex != revisionOf(topics, in.Group.Namespace).topics {
			due = append(due, &Match{text: text, regexp: p.match.regexp, costly: p.match.costly})
		}
	}
	return due
}

// Run matches a namespace's topics, unless ctx ends first. It touches no machine.
func (m *Match) Run(ctx context.Context, topics Catalog, namespace string) error {
	if m.regexp == nil {
		m.compile()
	}
	m.names = nil
	for topic := range topics.Topics(namespace) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if m.matches(topic.Name) {
			m.names = append(m.names, topic.Name)
		}
	}
	m.topicsIndex = revisionOf(topics, namespace).topics
	return nil
}

// compile has no error to give: a step refuses the heartbeat that brings a bad pattern.
func (m *Match) compile() {
	if m.regexp, _ = compilePattern(m.text); m.regexp != nil {
		parsed, err := syntax.Parse(m.text, syntax.Perl)
		m.costly = err != nil || countSteps(parsed) > maxCheapSteps
	}
}

func (m *Match) matches(name string) bool { return m.regexp != nil && m.regexp.MatchString(name) }

// match runs every pattern's match, and reports false if ctx ends first.
func (in *interest) match(ctx context.Context, topics Catalog, namespace string) bool {
	for _, p := range in.patterns {
		if p.match.Run(ctx, topics, namespace) != nil {
			return false
		}
	}
	return true
}

// awaitsMatches reports whether resolve would have to match a pattern against all topics.
func (in *interest) awaitsMatches() bool {
	for _, p := range in.patterns {
		if p.match.topicsIndex == 0 {
			return true
		}
	}
	return false
}

// adopt takes in a heartbeat's matches. Its member must be counted next, as its own pattern may be new.
func (in *interest) adopt(heartbeat *ConsumerHeartbeat) {
	for _, m := range heartbeat.Matches {
		if p := in.patterns[m.text]; p != nil {
			p.match, p.topicsIndex = m, 0
		} else if m.text == heartbeat.patternText() {
			in.patterns[m.text] = newPattern(m)
		}
		in.revision = revision{}
	}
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
