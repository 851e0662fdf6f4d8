package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/profile"
)

// newGrammar returns a parser that knows nothing of the developer's variables and profiles.
func newGrammar(t *testing.T) *kong.Kong {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "QUIRE_") {
			t.Setenv(name, "") // So that it comes back.
			if err := os.Unsetenv(name); err != nil {
				t.Fatal(err)
			}
		}
	}
	t.Setenv(profile.FileVariable, filepath.Join(t.TempDir(), "profiles.yaml"))
	return newParser(new(commandLine))
}

// parseOnly is parse without the hooks, which open files and ask for passwords.
func parseOnly(parser *kong.Kong, args []string) (*kong.Node, error) {
	parsed, err := applyOnly(parser, args)
	if err != nil {
		return nil, err
	}
	return parsed.Selected(), checkLine(parsed)
}

func applyOnly(parser *kong.Kong, args []string) (*kong.Context, error) {
	_ = kong.Visit(parser.Model.Node, func(v kong.Visitable, next kong.Next) error {
		if value, ok := v.(*kong.Value); ok {
			value.Set = false // Kong remembers this from the parse before.
		}
		return next(nil)
	})
	parsed, err := kong.Trace(parser, args)
	if err := cmp.Or(err, parsed.Error); err != nil {
		return nil, err
	}
	resetErr := parsed.Reset()
	_, applyErr := parsed.Apply()
	return parsed, cmp.Or(resetErr, applyErr)
}

var shellOperator = regexp.MustCompile(`^(\d?>|<|\|{1,2}$|&{1,2}$|#)`)

// runsIn returns the arguments of each run of quire in a line of shell.
func runsIn(line string) (runs [][]string) {
	inRun := false
	for _, word := range shellWords(strings.TrimSpace(line)) {
		switch {
		case !inRun && word == "quire":
			runs, inRun = append(runs, nil), true
		case shellOperator.MatchString(word):
			inRun = false
		case inRun:
			arg, isLast := strings.CutSuffix(word, ";")
			runs[len(runs)-1], inRun = append(runs[len(runs)-1], arg), !isLast
		}
	}
	return runs
}

var examplesHeading = regexp.MustCompile(`(?m)^Examples?:\n\n`)

// examplesOf returns the arguments of each run of quire in a verb's help.
func examplesOf(verb *kong.Node) (runs [][]string) {
	parts := examplesHeading.Split(verb.Detail, 2)
	if len(parts) < 2 {
		return nil
	}
	for line := range strings.Lines(strings.ReplaceAll(parts[1], "\\\n", "")) {
		if strings.HasPrefix(line, "  ") {
			runs = append(runs, runsIn(line)...)
		}
	}
	return runs
}

func TestEveryVerbHasExamplesThatParse(t *testing.T) {
	parser := newGrammar(t)
	for _, verb := range parser.Model.Leaves(true) {
		shown := false
		for _, args := range examplesOf(verb) {
			selected, err := parseOnly(parser, args)
			if err != nil {
				t.Errorf("%q: %v", args, err)
			}
			shown = shown || selected == verb
		}
		if !shown {
			t.Errorf("the help of %s shows no example of it", verb.FullPath())
		}
	}
}

func hasFlag(verb *kong.Node, name string) bool {
	return slices.ContainsFunc(slices.Concat(verb.AllFlags(true)...), func(flag *kong.Flag) bool { return flag.Name == name })
}

func TestEveryVerbHasTheCommonFlags(t *testing.T) {
	withoutResult := []string{"serve", "completion"}
	destructive := []string{"delete", "unshare", "recover", "recover-all", "discard-leftovers", "restore", "finalize"}
	for _, verb := range newGrammar(t).Model.Leaves(true) {
		if !hasFlag(verb, "json") && !slices.Contains(withoutResult, verb.Path()) {
			t.Errorf("%s has no --json", verb.FullPath())
		}
		if !hasFlag(verb, "yes") && slices.Contains(destructive, verb.Name) {
			t.Errorf("%s has no --yes, so it does not ask first", verb.FullPath())
		}
		if hasFlag(verb, "api") && !hasFlag(verb, "profile") && verb.Name != "health" && verb.Parent.Name != "profile" {
			t.Errorf("%s has no --profile", verb.FullPath())
		}
	}
}

func TestHelpIsInSentencesAndChoicesParse(t *testing.T) {
	for _, verb := range newGrammar(t).Model.Leaves(true) {
		if !strings.HasSuffix(verb.Help, ".") {
			t.Errorf("the help of %s is no sentence: %q", verb.FullPath(), verb.Help)
		}
		for _, value := range verb.Values() {
			if !strings.HasSuffix(value.Help, ".") && (value.Flag == nil || !value.Flag.Hidden) {
				t.Errorf("the help of %s %s is no sentence: %q", verb.FullPath(), value.ShortSummary(), value.Help)
			}
			for _, choice := range choicesOf(value) {
				word := kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: choice})
				if err := value.Parse(word, reflect.New(value.Target.Type()).Elem()); err != nil {
					t.Errorf("%s offers %s: %v", verb.FullPath(), choice, err)
				}
			}
		}
	}
}

func TestTheManualListsEveryVerb(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	_, verbs, _ := strings.Cut(string(manual), "\n## Verbs\n")
	listed := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| \\[?`(quire [a-z -]+)`").FindAllStringSubmatch(verbs, -1) {
		listed[row[1]] = true
	}
	var missing strings.Builder
	for _, verb := range newGrammar(t).Model.Leaves(true) {
		if !listed[verb.FullPath()] {
			fmt.Fprintf(&missing, "| `%s` | %s |\n", verb.FullPath(), verb.Help)
		}
		delete(listed, verb.FullPath())
	}
	if missing.Len() > 0 {
		t.Errorf("docs/cli.md lacks:\n%s", &missing)
	}
	for verb := range listed {
		t.Errorf("docs/cli.md lists %s, which is no verb", verb)
	}
}

func TestCompletionFollowsTheGrammar(t *testing.T) {
	grammar := newGrammar(t).Model.Node
	for line, want := range map[string]string{
		"quire sub":                                  "words subscription",
		"quire help sub":                             "words subscription",
		"quire user rule ":                           "words add list delete",
		"quire config -h ":                           "words check",
		"quire tenant create --pro":                  "words --produce-rate --profile",
		"quire tenant create a --json --j":           "words",
		"quire completion ":                          "words bash zsh fish",
		"quire user create --role ":                  "words member tenant-admin superuser",
		"quire user create --role=t":                 "words --role=tenant-admin",
		"quire acl add --operation read,al":          "words read,alter read,alter-configs read,all",
		"quire subscription set-type 'a b' k":        "words key_shared",
		"quire subscription set-type --json a\\ b k": "words key_shared",
		"quire user rule add --claim token c":        "words certificate",
		"quire user rule add \"t":                    "words token",
		"quire serve --config ":                      "files",
		"quire serve --data-dir=/v":                  "directories",
		"quire schema register s ":                   "files",
		"quire tenant create ":                       "words",
		"quire bench consume --topic ":               "words",
		"quire nonsense ":                            "words",
		"":                                           "words",
	} {
		var out strings.Builder
		if err := complete(terminal{out: &out}, grammar, line); err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		got := lines[0]
		for _, offer := range lines[2:] {
			word, _, _ := strings.Cut(offer, "\t")
			got += " " + word
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestDurationsTakeDays(t *testing.T) {
	for text, want := range map[string]string{"90s": "1m30s", "0": "0s", "250us": "250µs", "1d12h": "36h0m0s", "2w": "336h0m0s", "30": "", "": "", "99999w": ""} {
		if got, err := parseDuration(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %s and %v, want %q", text, got, err, want)
		}
	}
}
