package main

import (
	"cmp"
	"encoding"
	"fmt"
	"go/types"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/profile"
	"github.com/quiremq/quire/internal/promise"
)

func TestPromisedCommandLine(t *testing.T) {
	facts := grammarFacts(newGrammar(t))
	facts.Add("exit code %d is a failure", exitFailure)
	facts.Add("exit code %d is wrong usage", exitUsage)
	facts.Add("exit code %d is a bad answer", exitNo)
	facts.Add("profiles are where %s says", profile.FileVariable)
	for field := range reflect.TypeFor[profile.Saved]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		facts.Add("profiles file has the key %s", key)
	}
	for _, key := range profile.Keys() {
		facts.Add("profile has the key %s", key)
	}
	promise.Check(t, "cli", facts)
}

func grammarFacts(parser *kong.Kong) (facts promise.Facts) {
	for _, verb := range parser.Model.Leaves(true) {
		var needs []string
		add := func(name string, value *kong.Value) {
			addValue(&facts, verb.FullPath()+" "+name, value)
			if value.Required {
				needs = append(needs, name)
			}
		}
		// An argument is known by its place, as nobody types its name.
		for i, argument := range verb.Positional {
			add(fmt.Sprintf("<%d>", i+1), argument)
		}
		for _, flag := range slices.Concat(verb.AllFlags(true)...) {
			if flag != parser.Model.HelpFlag {
				add("--"+flag.Name, flag.Value)
				addSpellings(&facts, verb.FullPath()+" --"+flag.Name, flag)
			}
		}
		facts.Needs(verb.FullPath(), needs...)
	}
	return facts
}

func addSpellings(facts *promise.Facts, subject string, flag *kong.Flag) {
	if flag.Short != 0 {
		facts.Add("%s is also -%c", subject, flag.Short)
	}
	for _, alias := range flag.Aliases {
		facts.Add("%s is also --%s", subject, alias)
	}
	for _, variable := range flag.Envs {
		facts.Add("%s is also $%s", subject, variable)
	}
}

func addValue(facts *promise.Facts, subject string, value *kong.Value) {
	t, shape := value.Target.Type(), ""
	if t.Kind() == reflect.Slice && !parsesItself(t) {
		t, shape = t.Elem(), "repeated "
		if value.Flag != nil && value.Tag.Sep > 0 {
			shape = fmt.Sprintf("%q-separated ", value.Tag.Sep)
		}
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	kind := kindOf(t)
	if value.HasDefault {
		facts.Add("%s is %s%s, by default %q", subject, shape, kind, value.Default)
	} else {
		facts.Add("%s is %s%s", subject, shape, kind)
	}
	switch choices := choicesOf(value); {
	case len(choices) > 0:
		facts.Takes(subject, choices...)
	case kind == "integer" && reflect.Zero(t).CanUint():
		facts.From(subject, "0")
		facts.UpTo(subject, strconv.FormatUint(math.MaxUint64>>(64-t.Bits()), 10))
	case kind == "integer":
		facts.From(subject, strconv.FormatInt(math.MinInt64>>(64-t.Bits()), 10))
		facts.UpTo(subject, strconv.FormatInt(math.MaxInt64>>(64-t.Bits()), 10))
	}
}

func parsesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[kong.MapperValue]())
}

// kindOf says what a user types, whatever the Go type is called.
func kindOf(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t == reflect.TypeFor[config.Size]():
		return "size"
	case parsesItself(t), t.Kind() == reflect.String:
		return "text"
	case t.Kind() == reflect.Bool:
		return "switch"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	}
	return t.Kind().String()
}

// printers are the functions through which a verb's JSON goes out, as their second argument.
var printers = []string{"result", "plainResult", "encodeOnOneLine"}

func TestPromisedJSON(t *testing.T) {
	source := promise.Load(t, "cmd/quire")
	var facts promise.Facts
	for _, verb := range newGrammar(t).Model.Leaves(true) {
		if !hasFlag(verb, "json") {
			continue
		}
		before := len(facts)
		for _, call := range source.CallsFrom(verb.Target.Type().Name(), "Run", printers...) {
			// A lone string is only being quoted.
			if slices.Contains(printers, call.Name) && call.Args[1] != types.Typ[types.String] {
				if err := facts.JSON(verb.FullPath(), call.Args[1]); err != nil {
					t.Error(err)
				}
			}
		}
		if len(facts) == before {
			t.Errorf("%s has --json, and prints through none of %q", verb.FullPath(), printers)
		}
	}
	promise.Check(t, "json", facts)
}

func TestWhatBreaksAVerb(t *testing.T) {
	factsOf := func(fields ...reflect.StructField) promise.Facts {
		grammar := reflect.StructOf([]reflect.StructField{{Name: "Verb", Type: reflect.StructOf(fields), Tag: `cmd:""`}})
		return grammarFacts(newParser(reflect.New(grammar).Interface()))
	}
	field := func(name string, t reflect.Type, tag reflect.StructTag) reflect.StructField {
		return reflect.StructField{Name: name, Type: cmp.Or(t, reflect.TypeFor[string]()), Tag: tag}
	}
	const tag = `short:"n" default:"1" env:"QUIRE_COUNT"`
	topic, count := field("Topic", nil, `arg:""`), field("Count", reflect.TypeFor[int32](), tag)
	promised := factsOf(topic, count)
	for change, c := range map[string]struct {
		now    promise.Facts
		breaks bool
	}{
		"a removed flag":       {factsOf(topic), true},
		"another type":         {factsOf(topic, field("Count", nil, tag)), true},
		"a narrower type":      {factsOf(topic, field("Count", reflect.TypeFor[int16](), tag)), true},
		"another default":      {factsOf(topic, field("Count", count.Type, `short:"n" default:"2" env:"QUIRE_COUNT"`)), true},
		"no short form":        {factsOf(topic, field("Count", count.Type, `default:"1" env:"QUIRE_COUNT"`)), true},
		"no variable":          {factsOf(topic, field("Count", count.Type, `short:"n" default:"1"`)), true},
		"a required flag":      {factsOf(topic, count, field("To", nil, `required:""`)), true},
		"a required argument":  {factsOf(topic, count, field("To", nil, `arg:""`)), true},
		"an optional flag":     {factsOf(topic, count, field("To", nil, "")), false},
		"an optional argument": {factsOf(field("Name", nil, `arg:"" optional:""`), count), false},
		"a wider type":         {factsOf(topic, field("Count", reflect.TypeFor[int64](), tag)), false},
	} {
		if broken := c.now.Break(promised); len(broken) > 0 != c.breaks {
			t.Errorf("%s breaks %q", change, broken)
		}
	}
}
