package promise

import (
	"cmp"
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// JSON adds the keys that encoding/json gives a type, and the kind of value at each. A Protobuf
// message is only named, and so is one that a generic type wraps to marshal it.
func (f *Facts) JSON(subject string, t types.Type) error { return f.addJSON(subject+" $", t, nil) }

func (f *Facts) addJSON(path string, t types.Type, above []types.Type) error {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	kind := jsonLeaf(t)
	if slices.ContainsFunc(above, func(outer types.Type) bool { return types.Identical(outer, t) }) {
		kind = "as above"
	}
	if kind != "" {
		f.Add("%s is %s", path, kind)
		return nil
	}
	above = append(slices.Clip(above), t)
	switch t := t.Underlying().(type) {
	case *types.Slice:
		return f.addJSON(path+"[]", t.Elem(), above)
	case *types.Map:
		return f.addJSON(path+".*", t.Elem(), above)
	case *types.Struct:
		return f.addMembers(path, t, above)
	}
	return fmt.Errorf("%s is a %s, whose JSON cannot be told from its type: use a struct", path, t)
}

func (f *Facts) addMembers(path string, s *types.Struct, above []types.Type) error {
	for i := range s.NumFields() {
		field, err := s.Field(i), error(nil)
		options := strings.Split(reflect.StructTag(s.Tag(i)).Get("json"), ",")
		member := path + "." + cmp.Or(options[0], field.Name())
		switch {
		case options[0] == "-", !field.Exported() && !field.Embedded():
			continue
		case options[0] == "" && field.Embedded():
			err = f.addJSON(path, field.Type(), above)
		case slices.Contains(options[1:], "string"):
			f.Add("%s is string", member)
		default:
			err = f.addJSON(member, field.Type(), above)
		}
		if err != nil {
			return err
		}
		if !field.Embedded() && !slices.Contains(options[1:], "omitempty") && !slices.Contains(options[1:], "omitzero") {
			f.Add("%s is always there", member)
		}
	}
	return nil
}

// jsonLeaf returns nothing for a type that has parts to look into.
func jsonLeaf(t types.Type) string {
	has := func(method string) bool { return types.NewMethodSet(types.NewPointer(t)).Lookup(nil, method) != nil }
	named, isNamed := types.Unalias(t).(*types.Named)
	switch {
	case isNamed && has("ProtoReflect"):
		return "protobuf " + named.Obj().Pkg().Name() + "." + named.Obj().Name()
	case isNamed && has("MarshalJSON") && named.TypeArgs().Len() == 1:
		if message, ok := named.TypeArgs().At(0).(*types.Pointer); ok {
			return jsonLeaf(message.Elem())
		}
	case has("MarshalText"):
		return "string"
	case has("MarshalJSON"):
		return "any JSON"
	}
	switch t := t.Underlying().(type) {
	case *types.Slice:
		if types.Identical(t.Elem(), types.Typ[types.Byte]) {
			return "base64"
		}
	case *types.Basic:
		for info, kind := range map[types.BasicInfo]string{types.IsBoolean: "boolean", types.IsInteger: "integer", types.IsFloat: "number", types.IsString: "string"} {
			if t.Info()&info != 0 {
				return kind
			}
		}
	}
	return ""
}
