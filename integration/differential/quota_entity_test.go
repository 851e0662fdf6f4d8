package differential

import (
	"reflect"
	"slices"
	"strings"
)

// quotaEntityOf returns the key of a quota's entry, or of a part of its entity. For any other item it is empty.
func quotaEntityOf(item reflect.Value) string {
	switch name := item.Type().Name(); {
	case strings.HasSuffix(name, "QuotasResponseEntryEntity"):
		if value := item.FieldByName("Name"); !value.IsNil() {
			return item.FieldByName("Type").String() + "=" + value.Elem().String()
		}
		return item.FieldByName("Type").String()
	case strings.HasSuffix(name, "QuotasResponseEntry"):
		var parts []string
		for _, part := range item.FieldByName("Entity").Seq2() {
			parts = append(parts, quotaEntityOf(part))
		}
		slices.Sort(parts)
		return strings.Join(parts, " ")
	}
	return ""
}
