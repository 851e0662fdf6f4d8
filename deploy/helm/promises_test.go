// Package helm_test holds the chart to its promises. integration/compat/kubernetes tests what it renders.
package helm_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/quiremq/quire/internal/promise"
)

// schema is the part of JSON Schema that values.schema.json uses.
type schema struct {
	Ref                     string `json:"$ref"`
	AllOf, AnyOf            []*schema
	Type                    json.RawMessage
	Enum                    []json.RawMessage
	Minimum, Maximum        json.Number
	Pattern                 string
	Items, PropertyNames    *schema
	Properties, Definitions map[string]*schema
}

// samples stand for what a pattern takes, so that it can be widened. One that takes none of them must stay as it is.
var samples = []string{
	"", "s3://bucket/prefix", "file:///objects", "500M", "500Mi", "1.5G", "100Gi", "2T", "2Ti", "500ms", "15s", "1m", "quire.example.com", "0.0.0.0", "::",
}

func (s *schema) describe(facts *promise.Facts, path string, root *schema) {
	if name, ok := strings.CutPrefix(s.Ref, "#/definitions/"); ok {
		root.Definitions[name].describe(facts, path, root)
	}
	for _, part := range slices.Concat(s.AllOf, s.AnyOf) {
		part.describe(facts, path, root)
	}
	for name, property := range s.Properties {
		property.describe(facts, path+"."+name, root)
	}
	if s.PropertyNames != nil {
		s.PropertyNames.describe(facts, path+" as a key", root)
	}
	if s.Items != nil {
		s.Items.describe(facts, path+"[]", root)
	}
	for kind := range strings.FieldsFuncSeq(string(s.Type), func(r rune) bool { return r < 'a' || r > 'z' }) {
		facts.Add("%s is %s", path, kind)
	}
	for _, choice := range s.Enum {
		facts.Takes(path, strings.Trim(string(choice), `"`))
	}
	switch {
	case s.Pattern != "":
		pattern := regexp.MustCompile(s.Pattern)
		taken := slices.DeleteFunc(slices.Clone(samples), func(text string) bool { return !pattern.MatchString(text) })
		if facts.Takes(path, taken...); len(taken) == 0 {
			facts.Add("%s matches %q", path, s.Pattern)
		}
	case string(s.Type) == `"string"` && s.Enum == nil:
		facts.TakesAnything(path)
	case string(s.Type) == `"integer"`:
		facts.From(path, cmp.Or(s.Minimum.String(), "-9223372036854775808"))
		facts.UpTo(path, cmp.Or(s.Maximum.String(), "9223372036854775807"))
	}
}

// eachReleaseSets has the defaults that are not promised.
var eachReleaseSets = []string{"values.image.repository", "values.image.tag"}

func addDefaults(facts *promise.Facts, path string, node *yaml.Node) {
	switch {
	case slices.Contains(eachReleaseSets, path):
	case node.Kind == yaml.ScalarNode:
		facts.Add("%s defaults to %q", path, node.Value)
	case len(node.Content) == 0:
		facts.Add("%s defaults to empty", path)
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			addDefaults(facts, path+"."+pair[0].Value, pair[1])
		}
	default:
		for i, item := range node.Content {
			addDefaults(facts, fmt.Sprintf("%s[%d]", path, i), item)
		}
	}
}

func decode[T any](t *testing.T, path string, unmarshal func([]byte, any) error) *T {
	into := new(T)
	text, err := os.ReadFile(path)
	if err == nil {
		err = unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
	return into
}

func TestPromisedValues(t *testing.T) {
	var facts promise.Facts
	root := decode[schema](t, "quire/values.schema.json", json.Unmarshal)
	root.describe(&facts, "values", root)
	addDefaults(&facts, "values", decode[yaml.Node](t, "quire/values.yaml", yaml.Unmarshal).Content[0])
	promise.Check(t, "helm", facts)
}

func TestOnlyNarrowingAValueBreaksItsPromise(t *testing.T) {
	factsOf := func(text string) (facts promise.Facts) {
		var s schema
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			t.Fatal(err)
		}
		s.describe(&facts, "x", &s)
		return facts
	}
	for narrow, wide := range map[string]string{
		`{"pattern": "^s3://.+$"}`:           `{"pattern": "^(s3|file)://.+$"}`,
		`{"propertyNames": {"enum": ["a"]}}`: `{"propertyNames": {"anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]}}`,
	} {
		if len(factsOf(wide).Break(factsOf(narrow))) > 0 || len(factsOf(narrow).Break(factsOf(wide))) == 0 {
			t.Errorf("%s must keep %s, and not the reverse", wide, narrow)
		}
	}
}
