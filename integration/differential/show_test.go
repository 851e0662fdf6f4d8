package differential

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

const maxShownBytes = 1500

// show prints a message, or a part of one, without its blank fields.
func show(value any) string {
	text := showValue("", reflect.ValueOf(value))
	if len(text) > maxShownBytes {
		return text[:maxShownBytes] + "..."
	}
	return text
}

func showValue(field string, v reflect.Value) string {
	var parts []string
	switch {
	case !v.IsValid():
		return string(hungUp)
	case isNull(v):
		return string(null)
	case v.Kind() == reflect.Pointer:
		return showValue(field, v.Elem())
	case strings.HasSuffix(field, "ErrorCode"):
		return kerr.TypedErrorForCode(int16(v.Int())).Message
	case field == "RecordBatches" || field == "Records" && !isList(v):
		return showValue("", reflect.ValueOf(decodeRecords(v.Bytes())))
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() && !value.IsZero() {
				parts = append(parts, f.Name+":"+showValue(f.Name, value))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	case isList(v):
		for _, item := range v.Seq2() {
			parts = append(parts, showValue("", item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case v.Kind() == reflect.Array:
		return fmt.Sprintf("%x", v.Interface())
	case v.Kind() == reflect.Slice || v.Type() == reflect.TypeFor[string]():
		return fmt.Sprintf("%.80q", v.Interface())
	default:
		return fmt.Sprint(v.Interface())
	}
}
