package layout

import (
	"bytes"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// learner finds a layout by experiment. kmsg declares fields in wire order, so
// all there is to find is which of them a version has outside its tags. It
// changes one field of a specimen at a time, and looks at the encoding:
//
//   - If nothing changes, the version lacks the field.
//   - If the first change adds more bytes than a second like it, the extra
//     bytes are a tag's key and size, which are left out at the default value.
type learner struct {
	specimen kmsg.Request
}

func learn(key, version int16) layout {
	l := learner{specimen: kmsg.RequestForKey(key)}
	l.specimen.SetVersion(version)
	// The first field is the version, which is not part of the body.
	return layout{fields: l.structFields(reflect.ValueOf(l.specimen).Elem(), 1), flexible: l.specimen.IsFlexible()}
}

func (l learner) structFields(v reflect.Value, first int) []field {
	var fields []field
	for i := first; i < v.NumField(); i++ {
		if v.Field(i).Type() == reflect.TypeFor[kmsg.Tags]() {
			if l.specimen.IsFlexible() {
				fields = append(fields, field{kind: tagsField})
			}
		} else if l.isInline(v.Field(i)) {
			fields = append(fields, l.describe(v.Field(i))...)
		}
	}
	return fields
}

// describe takes a value that is on the wire.
func (l learner) describe(v reflect.Value) []field {
	switch t := v.Type(); {
	case t.Kind() == reflect.Struct:
		return l.structFields(v, 0)
	case t.Kind() == reflect.String, t == reflect.TypeFor[*string]():
		return []field{{kind: stringField}}
	case t == reflect.TypeFor[[]byte]():
		return []field{{kind: bytesField}}
	case t.Kind() == reflect.Slice:
		defer vary(v, 1)()
		return []field{{kind: arrayField, size: int(t.Elem().Size()), element: l.describe(v.Index(0))}}
	case t.Kind() == reflect.Pointer:
		defer vary(v, 1)()
		return []field{{kind: optionalField, size: int(t.Elem().Size()), element: l.describe(v.Elem())}}
	default:
		return []field{{kind: fixedField, size: int(t.Size())}}
	}
}

func (l learner) isInline(v reflect.Value) bool {
	if v.Kind() == reflect.Struct {
		return v.NumField() > 0 && l.isInline(v.Field(0))
	}
	var encodings [3][]byte
	encodings[0] = l.specimen.AppendTo(nil)
	for n := 1; n <= 2; n++ {
		restore := vary(v, n)
		encodings[n] = l.specimen.AppendTo(nil)
		restore()
	}
	if bytes.Equal(encodings[0], encodings[1]) {
		return false
	}
	// A nullable struct has no second step to compare; none is tagged.
	isOptional := v.Kind() == reflect.Pointer && v.Type().Elem().Kind() == reflect.Struct
	return isOptional || len(encodings[1])-len(encodings[0]) == len(encodings[2])-len(encodings[1])
}

// vary moves v from its default by n: characters, elements or units.
func vary(v reflect.Value, n int) (restore func()) {
	saved := reflect.New(v.Type()).Elem()
	saved.Set(v)
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.String:
		v.SetString(v.String() + strings.Repeat("x", n))
	case reflect.Float64:
		v.SetFloat(v.Float() + float64(n))
	case reflect.Array:
		vary(v.Index(0), n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			setDefault(v.Index(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		if setDefault(v.Elem()); v.Elem().Kind() == reflect.String {
			vary(v.Elem(), n)
		}
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		v.SetUint(v.Uint() + uint64(n))
	default:
		v.SetInt(v.Int() + int64(n))
	}
	return func() { v.Set(saved) }
}

func setDefault(v reflect.Value) {
	if message, ok := reflect.TypeAssert[interface{ Default() }](v.Addr()); ok {
		message.Default()
	}
}
