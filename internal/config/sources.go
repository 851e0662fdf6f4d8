package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
)

const (
	variablePrefix = "QUIRE_"
	fileFlag       = "config"
	setFlag        = "set"
)

// given is what one source says about one flag.
type given struct {
	origin string // Where to look, for error messages.
	values []string
}

// source holds the options of the environment or of a file, by flag name.
type source map[string]given

// Complete fills in, from environ and then from the file, whatever the command
// line left out, and checks the whole. Kong must have parsed parsed into c.
//
// Kong's own resolvers will not do: they beat the environment, and they cannot
// merge --set key by key.
func (c *Config) Complete(parsed *kong.Context, environ []string) error {
	flags := make(map[string]*kong.Flag)
	for _, flag := range parsed.Selected().Flags {
		flags[flag.Name] = flag
	}
	decided := make(map[string]bool)
	for _, step := range parsed.Path {
		if step.Flag != nil {
			decided[step.Flag.Name] = true
		}
	}

	variables, err := readEnvironment(environ, slices.Sorted(maps.Keys(flags)))
	if err != nil {
		return err
	}
	if err := c.fill(variables, flags, decided); err != nil {
		return err
	}
	if c.File != "" {
		delete(flags, fileFlag)
		file, err := readFile(c.File, flags)
		if err != nil {
			return err
		}
		if err := c.fill(file, flags, decided); err != nil {
			return err
		}
	}
	if err := c.awaitAdvertised(); err != nil {
		return err
	}
	return c.Check()
}

// fill lays a source under what is already decided.
func (c *Config) fill(from source, flags map[string]*kong.Flag, decided map[string]bool) error {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		switch {
		case name == setFlag:
			stronger := c.Set
			if err := assign(flags[name], from[name]); err != nil {
				return err
			}
			c.Set = append(c.Set, stronger...)
		case !decided[name]:
			if err := assign(flags[name], from[name]); err != nil {
				return err
			}
			decided[name] = true
		}
	}
	return nil
}

func assign(flag *kong.Flag, option given) error {
	flag.Target.Set(reflect.Zero(flag.Target.Type()))
	for _, value := range option.values {
		token := kong.Token{Type: kong.FlagValueToken, Value: strings.TrimSpace(value)}
		if err := flag.Parse(kong.ScanFromTokens(token), flag.Target); err != nil {
			return fmt.Errorf("%s: %w", option.origin, errors.Unwrap(err)) // Without kong's "--flag:".
		}
	}
	return nil
}

// readEnvironment ignores empty variables, and those that resemble no flag:
// Kubernetes sets QUIRE_PORT and the like for any service named quire.
func readEnvironment(environ, flagNames []string) (source, error) {
	options := make(source)
	for _, pair := range environ {
		variable, value, _ := strings.Cut(pair, "=")
		suffix, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || value == "" {
			continue
		}
		name, distance := nearest(strings.ReplaceAll(strings.ToLower(suffix), "_", "-"), flagNames)
		meant := variablePrefix + strings.ReplaceAll(strings.ToUpper(name), "-", "_")
		switch {
		case variable == meant && name == setFlag:
			options[name] = given{variable, splitSettings(value)}
		case variable == meant:
			options[name] = given{variable, []string{value}}
		case distance <= len(name)/4:
			return nil, fmt.Errorf("unknown variable %s: did you mean %s?", variable, meant)
		}
	}
	return options, nil
}

// splitSettings splits at the commas that come before a KEY=, and so keeps a
// value such as compact,delete whole.
func splitSettings(list string) []string {
	var settings []string
	for piece := range strings.SplitSeq(list, ",") {
		if last := len(settings) - 1; last >= 0 && !strings.Contains(piece, "=") {
			settings[last] += "," + piece
		} else {
			settings = append(settings, piece)
		}
	}
	return settings
}

func nearest(word string, candidates []string) (best string, distance int) {
	for i, candidate := range candidates {
		if d := levenshtein.ComputeDistance(word, candidate); i == 0 || d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}

// Explain adds a cure to an error of kong's that has none. Kong suggests a flag
// only if the one given is within two letters of it.
func Explain(err error) error {
	parseErr, ok := errors.AsType[*kong.ParseError](err)
	unknown, isUnknown := strings.CutPrefix(err.Error(), "unknown flag --")
	switch {
	case !ok || strings.Contains(err.Error(), "did you mean"):
		return err
	case isUnknown && parseErr.Context.Selected() != nil:
		var names []string
		for _, flag := range parseErr.Context.Selected().Flags {
			names = append(names, flag.Name)
		}
		best, _ := nearest(unknown, names)
		return fmt.Errorf("%w: the nearest is --%s, and --help lists them all", err, best)
	}
	return fmt.Errorf("%w (see --help)", err)
}
