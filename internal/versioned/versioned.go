// Package versioned reads stored protobuf records, and refuses those that a newer release has written.
//
// Protobuf passes over a field that it does not know. But state that is rebuilt from records
// is written out again, in a snapshot, and would then have lost that field for good.
package versioned

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrNewer refuses what this build cannot understand in full.
var ErrNewer = errors.New("run a newer release")

// Record is a message that names the oldest format that can make sense of it.
type Record interface {
	proto.Message
	GetVersion() uint32
}

// Decode fills in a record, unless its format is above newest or it has a field or an enum
// value that this build does not know.
func Decode(data []byte, into Record, newest uint32) error {
	if err := proto.Unmarshal(data, into); err != nil {
		return err
	}
	if format := into.GetVersion(); format > newest {
		return fmt.Errorf("it has format %d and this build reads up to %d: %w", format, newest, ErrNewer)
	}
	return checkFields(into.ProtoReflect().Descriptor(), data)
}

// Check is Decode's test of fields and values, for a part of a record that has come from another node.
func Check(message proto.Message) error {
	data, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return checkFields(message.ProtoReflect().Descriptor(), data)
}

// checkFields walks the encoding, since reflection on the message would allocate for every cursor of a commit.
func checkFields(message protoreflect.MessageDescriptor, data []byte) error {
	for fields := message.Fields(); len(data) > 0; {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		field, value := fields.ByNumber(number), data[tagSize:size]
		if data = data[size:]; wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		var err error
		switch {
		case field == nil:
			err = fmt.Errorf("this build does not know field %d of %s: %w", number, message.FullName(), ErrNewer)
		case field.Message() != nil:
			err = checkFields(field.Message(), value)
		case field.Enum() != nil:
			err = checkValues(field.Enum(), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkValues takes one value, or a packed list.
func checkValues(enum protoreflect.EnumDescriptor, data []byte) error {
	for len(data) > 0 {
		value, size := protowire.ConsumeVarint(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if number := protoreflect.EnumNumber(value); enum.Values().ByNumber(number) == nil {
			return fmt.Errorf("this build does not know value %d of %s: %w", number, enum.FullName(), ErrNewer)
		}
		data = data[size:]
	}
	return nil
}
