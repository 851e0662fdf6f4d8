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
	place  string // A variable's name, or FILE:LINE.
	origin string // Where to look, for error messages.
	values []placed
}

// placed is a value, which in a file has a line of its own.
type placed struct{ text, place string }

// places says where the values that count were given, by flag and by broker setting.
type places struct{ flags, settings map[string]string }

const onCommandLine = "flag"

// source holds the options of the environment or of a file, by flag name.
type source map[string]given

// Complete fills in, from environ and then from the file, whatever the command
// line left out, and checks the whole. Kong must have parsed parsed into c.
//
// Kong's own resolvers will not do: they beat the environment, and they cannot
// merge --set key by key.
func (c *Config) Complete(parsed *kong.Context, environ []string) error {
	if _, err := c.gather(parsed, environ); err != nil {
		return err
	}
	if err := c.awaitAdvertised(); err != nil {
		return err
	}
	return c.Check()
}

// ownFlags leaves out those that a verb has beside c's. A file or a variable must not give it --yes.
func (c *Config) ownFlags(parsed *kong.Context) []*kong.Flag {
	whole := reflect.ValueOf(c).Elem()
	fields := reflect.VisibleFields(whole.Type())
	return slices.DeleteFunc(slices.Clone(parsed.Selected().Flags), func(flag *kong.Flag) bool {
		return !slices.ContainsFunc(fields, func(field reflect.StructField) bool {
			return whole.FieldByIndex(field.Index).Addr().Equal(flag.Target.Addr())
		})
	})
}

func (c *Config) flagsByName(parsed *kong.Context) map[string]*kong.Flag {
	flags := make(map[string]*kong.Flag)
	for _, flag := range c.ownFlags(parsed) {
		flags[flag.Name] = flag
	}
	return flags
}

func (c *Config) gather(parsed *kong.Context, environ []string) (places, error) {
	flags := c.flagsByName(parsed)
	decided := places{flags: map[string]string{}, settings: map[string]string{}}
	for _, step := range parsed.Path {
		if step.Flag != nil {
			decided.flags[step.Flag.Name] = onCommandLine
		}
	}
	for _, setting := range c.Set {
		decided.settings[setting.Key] = onCommandLine
	}

	variables, err := readEnvironment(environ, slices.Sorted(maps.Keys(flags)))
	if err != nil {
		return decided, err
	}
	if err := c.fill(variables, flags, decided); err != nil {
		return decided, err
	}
	if c.File == "" {
		return decided, nil
	}
	file, err := readFile(c.File, flags)
	if err != nil {
		return decided, err
	}
	return decided, c.fill(file, flags, decided)
}

// fill lays a source under what is already decided.
func (c *Config) fill(from source, flags map[string]*kong.Flag, decided places) error {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		var err error
		if name == setFlag {
			err = c.fillSettings(from[name].values, decided.settings)
		} else if decided.flags[name] == "" {
			err = assign(flags[name], from[name])
			decided.flags[name] = from[name].place
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fillSettings checks those that count here, where it is known where each was given.
func (c *Config) fillSettings(values []placed, decided map[string]string) error {
	weaker := make([]Setting, len(values))
	for i, value := range slices.Backward(values) {
		err := weaker[i].UnmarshalText([]byte(value.text))
		if key := weaker[i].Key; err == nil && decided[key] == "" {
			decided[key], err = value.place, weaker[i].check()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", value.place, err)
		}
	}
	c.Set = slices.Concat(weaker, c.Set)
	return nil
}

func assign(flag *kong.Flag, option given) error {
	flag.Target.Set(reflect.Zero(flag.Target.Type()))
	for _, value := range option.values {
		token := kong.Token{Type: kong.FlagValueToken, Value: strings.TrimSpace(value.text)}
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
		case variable == meant:
			texts, option := []string{value}, given{place: variable, origin: variable}
			if name == setFlag {
				texts = splitSettings(value)
			}
			for _, text := range texts {
				option.values = append(option.values, placed{text, variable})
			}
			options[name] = option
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
func Explain(parsed *kong.Context, err error) error {
	unknown, isUnknown := strings.CutPrefix(err.Error(), "unknown flag --")
	switch {
	case strings.Contains(err.Error(), "did you mean"):
		return err
	case isUnknown && parsed.Selected() != nil:
		var names []string
		for _, flag := range parsed.Selected().Flags {
			names = append(names, flag.Name)
		}
		best, _ := nearest(unknown, names)
		return fmt.Errorf("%w: the nearest is --%s, and --help lists them all", err, best)
	}
	return fmt.Errorf("%w (see --help)", err)
}
