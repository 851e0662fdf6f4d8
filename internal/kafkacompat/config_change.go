package kafkacompat

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/settings"
)

type configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alteration is what either kind of request asks of one resource.
type alteration struct {
	configResource
	changes []configChange
	// replace drops the overrides that changes do not set.
	replace bool
}

// check refuses what is wrong whatever the resource's settings are.
func (a *alteration) check() *rejection {
	if unique, _ := distinct(a.changes, func(c configChange) string { return c.Name }); len(unique) < len(a.changes) {
		return reject(kerr.InvalidRequest, "The request names a setting more than once.")
	}
	for _, change := range a.changes {
		switch {
		case change.Op < kmsg.IncrementalAlterConfigOpSet || change.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return reject(kerr.InvalidRequest, "There is no operation %d.", change.Op)
		case change.Op != kmsg.IncrementalAlterConfigOpDelete && change.Value == nil:
			return reject(kerr.InvalidRequest, "%s has a null value", change.Name)
		}
	}
	if a.kind == kmsg.ConfigResourceTypeTopic && a.name == "" {
		return rejectNameless()
	}
	return nil
}

func (a *alteration) names(setting string) bool {
	return slices.ContainsFunc(a.changes, func(c configChange) bool { return c.Name == setting })
}

// applyTo returns the overrides as they would be after the changes. A list that
// is not overridden yet is changed from its effective value, which present has.
func (a *alteration) applyTo(stored map[string]string, present []settings.Entry) (map[string]string, *rejection) {
	overrides := map[string]string{}
	if !a.replace {
		maps.Copy(overrides, stored)
	}
	for _, change := range a.changes {
		switch change.Op {
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(overrides, change.Name)
		case kmsg.IncrementalAlterConfigOpSet:
			overrides[change.Name] = *change.Value
		default:
			i := slices.IndexFunc(present, func(e settings.Entry) bool { return e.Name == change.Name })
			if i < 0 || present[i].Type != settings.List {
				return nil, reject(kerr.InvalidConfig, "%s is not a list, so it can only be set or deleted", change.Name)
			}
			list := present[i].Value
			if own, ok := stored[change.Name]; ok {
				list = &own
			}
			overrides[change.Name] = changeList(listItems(list), change)
		}
	}
	return overrides, nil
}

func changeList(list []string, change configChange) string {
	given := listItems(change.Value)
	if change.Op == kmsg.IncrementalAlterConfigOpAppend {
		list, _ = distinct(append(list, given...), func(item string) string { return item })
	} else {
		slices.Sort(given)
		list = slices.DeleteFunc(list, func(item string) bool {
			_, found := slices.BinarySearch(given, item)
			return found
		})
	}
	return strings.Join(list, ",")
}

func listItems(list *string) []string {
	if list == nil {
		return nil
	}
	return strings.FieldsFunc(*list, func(r rune) bool { return r == ',' || r == ' ' })
}
