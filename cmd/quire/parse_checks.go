package main

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

// checkLine stands in for kong's Validate, for the reason that parse.go gives. It enforces the
// tags enum, required and xor, and a test keeps the grammar to those.
func checkLine(parsed *kong.Context) error {
	verb := cmp.Or(parsed.Selected(), parsed.Model.Node)
	if err := checkChoices(verb); err != nil {
		return err
	}
	if err := callHooks(parsed, validator.validate); err != nil {
		return fmt.Errorf("%s: %w", verb.Path(), err)
	}
	if err := checkRequired(verb); err != nil {
		return err
	}
	return checkExclusive(verb.Flags)
}

func checkChoices(verb *kong.Node) error {
	for _, value := range verb.Values() {
		given := reflect.Indirect(value.Target)
		if value.Enum == "" || !value.Set || !given.IsValid() {
			continue
		}
		words := []reflect.Value{given}
		if given.Kind() == reflect.Slice {
			words = nil
			for _, word := range given.Seq2() {
				words = append(words, word)
			}
		}
		choices := value.EnumSlice()
		for _, word := range words {
			if !slices.Contains(choices, fmt.Sprint(word)) {
				return fmt.Errorf(`%s must be one of "%s" but got %q`, value.ShortSummary(), strings.Join(choices, `","`), fmt.Sprint(word))
			}
		}
	}
	return nil
}

func checkRequired(verb *kong.Node) error {
	var flags, arguments []string
	for _, flag := range verb.Flags {
		if !flag.Required || flag.Set {
			continue
		}
		// Of required flags that exclude each other, one is enough.
		var alternatives []string
		satisfied := false
		for _, other := range verb.Flags {
			if other == flag || excludes(flag, other) {
				satisfied = satisfied || other.Set
				if other.Required {
					alternatives = append(alternatives, other.Summary())
				}
			}
		}
		if !satisfied {
			flags = append(flags, strings.Join(alternatives, " or "))
		}
	}
	for _, argument := range verb.Positional {
		if argument.Required && !argument.Set {
			arguments = append(arguments, argument.Summary())
		}
	}
	switch slices.Sort(flags); {
	case len(flags) > 0:
		return fmt.Errorf("missing flags: %s", strings.Join(slices.Compact(flags), ", "))
	case len(arguments) > 0:
		return errors.New("expected " + strconv.Quote(strings.Join(arguments, " ")))
	case !verb.Leaf():
		return errors.New("expected a command")
	}
	return nil
}

func checkExclusive(flags []*kong.Flag) error {
	for i, later := range flags {
		for _, earlier := range flags[:i] {
			if earlier.Set && later.Set && excludes(earlier, later) {
				return fmt.Errorf("--%s and --%s can't be used together", earlier.Name, later.Name)
			}
		}
	}
	return nil
}

func excludes(a, b *kong.Flag) bool {
	return slices.ContainsFunc(a.Xor, func(group string) bool { return slices.Contains(b.Xor, group) })
}
