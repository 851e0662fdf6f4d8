package stored_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/profile"
)

// reply puts an answer's question, and returns what it is told as decoded JSON.
func (s *site) reply(a *answer) any {
	s.t.Helper()
	switch {
	case a.Verb != nil:
		return s.decode([]byte(s.withProfiles(a.Verb...)))
	case a.HTTP != "":
		status, body := s.call(a.As, a.HTTP, a.Request)
		return s.decode(fmt.Appendf(nil, `{"status": %d, "body": %s}`, status, body))
	}
	for key := range int16(kmsg.MaxKey + 1) {
		if kmsg.NameForKey(key) == a.Kafka {
			req := kmsg.RequestForKey(key)
			must(s.t, json.Unmarshal(a.Request, req))
			return s.decode(asJSON(s.t, s.ask(a.As, req)))
		}
	}
	s.t.Fatalf("there is no request %q", a.Kafka)
	return nil
}

// withProfiles runs a verb that calls no node.
func (s *site) withProfiles(verb ...string) string {
	s.t.Helper()
	return s.output(harness.Launch(s.t, []string{profile.FileVariable + "=" + s.path(profilesFile)}, verb...))
}

// decode keeps numbers exact, as ids and offsets take more bits than a float has.
func (s *site) decode(text []byte) (value any) {
	s.t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(s.t, decoder.Decode(&value))
	return value
}

func (s *site) checkAnswer(a *answer) {
	s.t.Helper()
	want := s.decode(a.Reply)
	s.await(fmt.Sprintf("the stored answer to %s%s%v %s as %s", a.Kafka, a.HTTP, a.Verb, a.Request, a.As), func() error {
		got := s.reply(a)
		if err := contains(got, want, a.Kafka == ""); err != nil {
			s.tryNextNode() // A broker's own settings are told only by itself.
			return fmt.Errorf("reply%w\n%.3000s", err, asJSON(s.t, got))
		}
		return nil
	})
}

// contains lets a later release add fields to an object, and nothing else. Kafka's lists have no order.
func contains(got, want any, ordered bool) error {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if err := contains(fields[name], want[name], ordered); err != nil {
				return fmt.Errorf(".%s%w", name, err)
			}
		}
		return nil
	case []any:
		items, _ := got.([]any)
		return containsItems(slices.Clone(items), want, ordered)
	}
	if text, ok := got.(string); ok {
		got = *shown([]byte(text))
	}
	if got != want {
		return fmt.Errorf(" is %v, want %v", got, want)
	}
	return nil
}

func containsItems(got, want []any, ordered bool) error {
	if len(got) != len(want) {
		return fmt.Errorf(" has %d items, want %d", len(got), len(want))
	}
	for i := range want {
		if !ordered {
			match := i + max(0, slices.IndexFunc(got[i:], func(item any) bool { return contains(item, want[i], false) == nil }))
			got[i], got[match] = got[match], got[i]
		}
		if err := contains(got[i], want[i], ordered); err != nil {
			return fmt.Errorf("[%d]%w", i, err)
		}
	}
	return nil
}
