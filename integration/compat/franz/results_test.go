package franz

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
)

// action is a step of a test, as "go test -json" names it.
type action string

const (
	passed     action = "pass"
	failed     action = "fail"
	skipped    action = "skip"
	unfinished action = ""
)

// shownLines is how much of the end of a test's output a report has.
const shownLines = 60

type result struct {
	outcome action
	output  []string
}

// results are by test. The package's own is under the empty name.
type results map[string]result

func readResults(events io.Reader) (results, error) {
	all, decoder := results{}, json.NewDecoder(events)
	for {
		var event struct {
			Action       action
			Test, Output string
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading the output of go test: %w", err)
		}
		r := all[event.Test]
		if slices.Contains([]action{passed, failed, skipped}, event.Action) {
			r.outcome = event.Action
		} else if event.Output != "" {
			r.output = append(r.output[max(0, len(r.output)+1-shownLines):], event.Output)
		}
		all[event.Test] = r
	}
}

// parseSkips returns the reason for each test in the list.
func parseSkips(list string) map[string]string {
	reasons := map[string]string{}
	for line := range strings.Lines(list) {
		if name, reason, ok := strings.Cut(line, " "); ok && name != "#" {
			reasons[name] = strings.TrimSpace(reason)
		}
	}
	return reasons
}

func (all results) problems(skips map[string]string) (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		outcome, output := all[name].outcome, strings.Join(all[name].output, "")
		reason, listed := skips[name]
		switch {
		case outcome == failed:
			problems = append(problems, name+" failed:\n"+output)
		case outcome == unfinished:
			problems = append(problems, name+" did not finish:\n"+output)
		case outcome == skipped && (!listed || !strings.Contains(output, reason)):
			problems = append(problems, name+" skipped itself for a reason that is not listed:\n"+output)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(skips)) {
		if all[name].outcome != skipped {
			problems = append(problems, name+" is listed, but did not skip itself")
		}
	}
	return problems
}

func (all results) count(outcome action) (n int) {
	for name, r := range all {
		if name != "" && r.outcome == outcome {
			n++
		}
	}
	return n
}

func TestEveryKindOfProblemIsFound(t *testing.T) {
	all, err := readResults(strings.NewReader(`
		{"Action":"pass","Test":"Passes"}
		{"Action":"fail","Test":"Fails"}
		{"Action":"run","Test":"Hangs"}
		{"Action":"output","Test":"Listed","Output":"no SASL"} {"Action":"skip","Test":"Listed"}
		{"Action":"output","Test":"OtherReason","Output":"no groups"} {"Action":"skip","Test":"OtherReason"}
		{"Action":"skip","Test":"Unlisted"}
		{"Action":"pass","Test":"Runs"}`))
	if err != nil {
		t.Fatal(err)
	}
	var named []string
	for _, problem := range all.problems(parseSkips("# A comment.\n\nListed  no SASL\nOtherReason no SASL\nRuns no SASL\nGone no SASL\n")) {
		named = append(named, strings.Fields(problem)[0])
	}
	if want := []string{"Fails", "Hangs", "OtherReason", "Unlisted", "Gone", "Runs"}; !slices.Equal(named, want) {
		t.Errorf("got problems with %v, want %v", named, want)
	}
}
