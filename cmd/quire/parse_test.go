package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestTheGrammarUsesOnlyWhatParseKnows(t *testing.T) {
	_ = kong.Visit(newGrammar(t).Model.Node, func(v kong.Visitable, next kong.Next) error {
		switch v := v.(type) {
		case *kong.Flag:
			if len(v.And)+len(v.LastWins) > 0 {
				t.Errorf("--%s has a tag that checkLine does not enforce", v.Name)
			}
		case *kong.Node:
			if !v.Leaf() {
				if len(v.Values()) > 0 && v.Parent != nil {
					t.Errorf("%s has flags or arguments, which checkLine looks for only in verbs", v.Path())
				}
				break
			}
			if len(hooksIn[runner](v.Target))+len(hooksIn[lineRunner](v.Target)) == 0 && v.Name != "serve" {
				t.Errorf("%s cannot be run", v.Path())
			}
			checkHookNames(t, v.Target)
		}
		return next(nil)
	})
}

// checkHookNames finds methods that kong would call, and that parse would pass over in silence.
func checkHookNames(t *testing.T, verb reflect.Value) {
	for _, part := range hooksIn[any](verb) {
		_, resolves := part.(resolver)
		_, prepares := part.(preparer)
		for name, called := range map[string]bool{
			"BeforeReset": false, "BeforeResolve": resolves, "BeforeApply": false, "Validate": false, "AfterApply": prepares, "AfterRun": false,
		} {
			if reflect.ValueOf(part).MethodByName(name).IsValid() && !called {
				t.Errorf("%T.%s is never called", part, name)
			}
		}
	}
}

// spoilt returns a line with each word left out in turn, and with each flag added that has a rule.
func spoilt(verb *kong.Node, args []string) (lines [][]string) {
	for i := verb.Depth() + 1; i < len(args); i++ {
		lines = append(lines, slices.Concat(args[:i], args[i+1:]), args[:i], slices.Concat(args[:i], []string{"1"}, args[i+1:]))
	}
	for _, flag := range verb.Flags {
		if flag.Enum != "" || len(flag.Xor) > 0 {
			lines = append(lines, slices.Concat(args, []string{"--" + flag.Name + "=1"}))
		}
	}
	return lines
}

func TestLinesAreCheckedAsKongChecksThem(t *testing.T) {
	parser := newGrammar(t)
	var refusals strings.Builder
	for _, verb := range parser.Model.Leaves(true) {
		for _, example := range examplesOf(verb) {
			for _, args := range spoilt(verb, example) {
				parsed, err := applyOnly(parser, args)
				if err != nil || parsed.Selected() == nil || !parsed.Selected().Leaf() || callHooks(parsed, validator.validate) != nil {
					continue
				}
				got, want := fmt.Sprint(checkLine(parsed)), fmt.Sprint(parsed.Validate())
				if got != want {
					t.Errorf("%q: got %s, want %s", args, got, want)
				}
				refusals.WriteString(want)
			}
		}
	}
	for _, kind := range []string{"must be one of", "missing flags", `expected "<`, "can't be used together"} {
		if !strings.Contains(refusals.String(), kind) {
			t.Errorf("no line was refused with %q", kind)
		}
	}
}
