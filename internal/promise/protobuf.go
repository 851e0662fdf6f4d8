package promise

import (
	"fmt"
	"iter"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Protobuf describes every .proto file of the module, by its generated code. The test must link all of that.
func Protobuf(tb testing.TB) (facts Facts) {
	tb.Helper()
	for _, path := range sourceFiles(tb, Root(tb), ".proto") {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		if err != nil {
			tb.Fatalf("%s is not linked into this test (%v): run make generate, and import its package", path, err)
		}
		facts.addProtoFile(file)
	}
	return facts
}

func (f *Facts) addProtoFile(file protoreflect.FileDescriptor) {
	f.addProtoTypes(file)
	for service := range each(file.Services()) {
		for m := range each(service.Methods()) {
			stream := map[bool]string{true: "stream "}
			f.Add("%s rpc (%s%s) returns (%s%s)", m.FullName(),
				stream[m.IsStreamingClient()], m.Input().FullName(), stream[m.IsStreamingServer()], m.Output().FullName())
		}
	}
}

// protoScope is a file or a message.
type protoScope interface {
	Enums() protoreflect.EnumDescriptors
	Messages() protoreflect.MessageDescriptors
}

func (f *Facts) addProtoTypes(scope protoScope) {
	for enum := range each(scope.Enums()) {
		for value := range each(enum.Values()) {
			f.Add("%s value %s = %d", enum.FullName(), value.Name(), value.Number())
		}
	}
	for message := range each(scope.Messages()) {
		if message.IsMapEntry() {
			continue
		}
		f.Add("%s message", message.FullName())
		for field := range each(message.Fields()) {
			renamed := ""
			if name := field.JSONName(); name != defaultJSONName(field.Name()) {
				renamed = fmt.Sprintf(" [json_name = %q]", name)
			}
			f.Add("%s field %s%s %s = %d%s", message.FullName(), protoLabel(field), protoType(field), field.Name(), field.Number(), renamed)
		}
		f.addProtoTypes(message)
	}
}

func protoLabel(field protoreflect.FieldDescriptor) string {
	switch oneof := field.ContainingOneof(); {
	case oneof != nil && !oneof.IsSynthetic():
		return fmt.Sprintf("oneof(%s) ", oneof.Name())
	case field.IsList(), field.HasOptionalKeyword(), field.Cardinality() == protoreflect.Required:
		return field.Cardinality().String() + " "
	}
	return ""
}

func protoType(field protoreflect.FieldDescriptor) string {
	switch {
	case field.IsMap():
		return fmt.Sprintf("map<%s, %s>", protoType(field.MapKey()), protoType(field.MapValue()))
	case field.Message() != nil:
		return string(field.Message().FullName())
	case field.Enum() != nil:
		return string(field.Enum().FullName())
	}
	return field.Kind().String()
}

// defaultJSONName turns topic_id into topicId.
func defaultJSONName(name protoreflect.Name) string {
	var camel []byte
	for i, c := range []byte(name) {
		if i > 0 && name[i-1] == '_' && 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		if c != '_' {
			camel = append(camel, c)
		}
	}
	return string(camel)
}

type protoList[T any] interface {
	Len() int
	Get(int) T
}

func each[T any](list protoList[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}
