// Package settings is the registry of broker and topic settings. Two tables
// drive parsing, validation, DescribeConfigs and docs/settings.md.
//
// Invariants:
//   - A setting that shares its name with one of Kafka's has Kafka's type.
//   - No value is accepted that would promise behaviour that Quire lacks.
//   - Whatever a Broker returns is shared, and is never modified.
package settings

//go:generate go test -run TestManualIsCurrent . -update

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agnivade/levenshtein"
)

// support says what Quire does with a setting.
type support uint8

const (
	// honoured settings take effect.
	honoured support = iota
	// inert settings are validated and reported, and tune a part that Quire lacks.
	inert
	// pinned settings take only their default, as any other value would mislead.
	pinned
	// reported settings describe the node, and are set by a flag.
	reported
)

// setting is a row of the registry.
type setting struct {
	name    string
	domain  domain
	initial string // the default; none if optional
	// optional settings have no value until they are set.
	optional bool
	support  support
	// doc says what an honoured setting does, why an inert one does nothing,
	// or why a pinned or reported one is refused.
	doc string
}

// parse checks text as a value of the setting.
func (s *setting) parse(text string) (value, error) {
	if s.support == reported {
		return value{}, fmt.Errorf("%s cannot be set by name. %s", s.name, s.doc)
	}
	if len(text) > maxValueBytes {
		return value{}, fmt.Errorf("%s cannot be longer than %d bytes", s.name, maxValueBytes)
	}
	v, ok := s.domain.parse(text)
	if !ok {
		return value{}, fmt.Errorf("%s cannot be %q: it takes %s", s.name, text, s.domain.summary)
	}
	if s.support == pinned && v.text != s.initial {
		return value{}, fmt.Errorf("%s can only be %s. %s", s.name, s.initial, s.doc)
	}
	return v, nil
}

// documentation is the setting's text for DescribeConfigs.
func (s *setting) documentation() string {
	switch s.support {
	case inert:
		return "Has no effect. " + s.doc
	case pinned:
		return "Can only be " + s.initial + ". " + s.doc
	case honoured, reported:
	}
	return s.doc
}

// longestName spares nearest from comparing a name that a client made huge.
const longestName = 100

// unknown reports a name that is not in known, with the nearest one that is.
func unknown[S any](scope, name string, known map[string]S) error {
	name = name[:min(len(name), longestName)]
	nearest := slices.MinFunc(slices.Sorted(maps.Keys(known)), func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
	return fmt.Errorf("unknown %s setting %q: the nearest is %s", scope, name, nearest)
}
