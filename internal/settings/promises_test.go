package settings

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/promise"
)

var typeNames = map[Type]string{Boolean: "boolean", String: "string", Int: "int", Short: "short", Long: "long", Double: "double", List: "list"}

// samples are tried on every setting, beside its default and the words with which it describes its values.
var samples = []string{
	"", "-9223372036854775808", maxLong, "1.0E-9", maxDouble, "0:1", "192.0.2.1:5", "by_duration:PT12H", "compact,delete",
}

// addValues asks the parser, so that a list holds only what is really taken.
func addValues(facts *promise.Facts, subject string, s *setting) {
	refuses := func(text string) bool {
		_, err := s.parse(text)
		return err != nil
	}
	words := strings.FieldsFunc(s.domain.summary, func(r rune) bool { return r == ' ' || r == ',' })
	taken := slices.DeleteFunc(slices.Concat(samples, words, []string{s.initial}), refuses)
	switch {
	case len(taken) == 0:
	case !refuses("unheard-of"):
		facts.TakesAnything(subject)
	case s.domain.typ == String, s.domain.typ == List, s.domain.typ == Boolean:
		facts.Takes(subject, taken...)
	default:
		slices.SortFunc(taken, func(a, b string) int {
			first, _ := strconv.ParseFloat(a, 64)
			second, _ := strconv.ParseFloat(b, 64)
			return cmp.Compare(first, second)
		})
		facts.From(subject, taken[0])
		facts.UpTo(subject, taken[len(taken)-1])
	}
}

func addSetting(facts *promise.Facts, subject string, s *setting, initial string) {
	facts.Add("%s is %s", subject, typeNames[s.domain.typ])
	if s.optional {
		facts.Add("%s has no default", subject)
	} else {
		facts.Add("%s defaults to %q", subject, initial)
	}
	if s.support == honoured {
		facts.Add("%s has an effect", subject)
	}
	addValues(facts, subject, s)
}

func TestPromisedSettings(t *testing.T) {
	var facts promise.Facts
	defaults := mustBroker(t, nil).now()
	for name, s := range brokerSettings {
		addSetting(&facts, "broker "+name, &s.setting, s.initial)
		if s.dynamic {
			facts.Add("broker %s is dynamic", name)
		}
	}
	for name, s := range topicSettings {
		addSetting(&facts, "topic "+name, &s.setting, defaults.topicDefault(s).text)
		for _, row := range s.brokerRows() {
			facts.Add("topic %s inherits %s", name, row.name)
		}
	}
	for _, s := range groupTable {
		addSetting(&facts, "group "+s.name, s.row(), s.row().initial)
		if s.broker != "" {
			facts.Add("group %s inherits %s, within %s and %s", s.name, s.broker, s.least, s.most)
		}
	}
	promise.Check(t, "settings", facts)
}

func TestOnlyNarrowingASettingBreaksItsPromise(t *testing.T) {
	factsOf := func(d domain) (facts promise.Facts) {
		addSetting(&facts, "topic x", &setting{domain: d}, "")
		return facts
	}
	for _, c := range []struct{ narrow, wide domain }{
		{intFrom(1), intFrom(0)},
		{wholeNumbers(Long, 0, 9), anyLong},
		{oneOf("a", "b"), oneOf("a", "b", "c")},
		{oneOf("a", "b"), anyText},
	} {
		if narrow, wide := factsOf(c.narrow), factsOf(c.wide); len(wide.Break(narrow)) > 0 || len(narrow.Break(wide)) == 0 {
			t.Errorf("%q must keep %q, and not the reverse", wide, narrow)
		}
	}
	if len(factsOf(longFrom(0)).Break(factsOf(intFrom(0)))) == 0 {
		t.Error("another type is no break")
	}
}
