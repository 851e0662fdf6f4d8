package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/settings"
)

// ByDefault is the source of an option that nothing sets.
const ByDefault = "default"

// Option is the value that counts for a flag or a broker setting.
type Option struct {
	// Name is a flag's, or "set" and a setting's.
	Name string `json:"name"`
	// Value is spelled as the command line would take it, but for the secrets in a URL. It is empty if the node chooses.
	Value string `json:"value"`
	// Source is "flag", a variable's name, FILE:LINE or ByDefault.
	Source string `json:"source"`
}

// Inspection is what a node would run with.
type Inspection struct {
	Options  []Option
	Warnings []string
}

// Inspect is Complete for someone who starts no node, and so waits for no file.
func (c *Config) Inspect(parsed *kong.Context, environ []string) (Inspection, error) {
	var found Inspection
	places, err := c.gather(parsed, environ)
	if err != nil {
		return found, err
	}
	advertised, err := c.readAdvertised()
	if err != nil {
		return found, err
	}
	checked := *c
	if advertised {
		places.flags["kafka-advertise"] = c.KafkaAdvertiseFile
	} else if c.KafkaAdvertiseFile != "" {
		found.Warnings = append(found.Warnings, fmt.Sprintf("--kafka-advertise-file %s is missing, empty or unreadable: a node would wait %v for it", c.KafkaAdvertiseFile, advertiseFileWait))
		checked.advertiseAnything()
	}
	if err := checked.Check(); err != nil {
		return found, err
	}
	for _, flag := range c.ownFlags(parsed) {
		if flag.Name != setFlag {
			value := spell(flag.Target)
			if address, isText := reflect.TypeAssert[*string](flag.Target.Addr()); isText && slices.Contains(c.urls(), address) {
				value = withoutSecrets(value)
			}
			found.Options = append(found.Options, Option{flag.Name, value, cmp.Or(places.flags[flag.Name], ByDefault)})
		}
	}
	values, err := WithoutUnits(c.Set)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		found.Options = append(found.Options, Option{setFlag + " " + key, settings.WithUnits(key, values[key]), places.settings[key]})
		if why := settings.WhyInert(key); why != "" {
			found.Warnings = append(found.Warnings, key+" has no effect. "+strings.TrimSuffix(why, "."))
		}
	}
	return found, err
}

// advertiseAnything stands in for addresses that are not known yet.
func (c *Config) advertiseAnything() {
	c.KafkaAdvertise = nil
	for _, l := range c.KafkaListen {
		c.KafkaAdvertise = append(c.KafkaAdvertise, Listener{Name: l.Name, Address: Address{Host: "localhost"}})
	}
}

// spell writes a flag's value, and nothing for one that is not set.
func spell(value reflect.Value) string {
	switch v := value.Interface().(type) {
	case bool, LogLevel:
		return fmt.Sprint(v)
	case Size:
		if v > 0 {
			return v.exactly()
		}
	}
	switch {
	case value.IsZero():
		return ""
	case value.Kind() == reflect.Pointer:
		return fmt.Sprint(value.Elem().Interface())
	case value.Kind() != reflect.Slice:
		return fmt.Sprint(value.Interface())
	}
	items := make([]string, value.Len())
	for i := range items {
		items[i] = spell(value.Index(i))
	}
	return strings.Join(items, ",")
}
