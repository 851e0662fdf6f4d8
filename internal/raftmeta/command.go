package raftmeta

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quiremq/quire/internal/metapb"
)

// A command in the Raft log:
//
//	CRC-32C of the rest (4, big-endian) | version (1) | metapb.Command
const (
	commandVersion  = 1
	checksumBytes   = 4
	maxCommandBytes = 512 << 10
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("checksum mismatch")
)

// encodeCommand refuses whatever decodeCommand would stop a node for.
func encodeCommand(command *metapb.Command) ([]byte, error) {
	if !isKnown(command) {
		return nil, refuse(ErrInvalid, "it is empty or has unknown fields")
	}
	size := checksumBytes + 1 + proto.Size(command)
	if size > maxCommandBytes {
		return nil, refuse(ErrInvalid, "it takes %d bytes, and the most is %d", size, maxCommandBytes)
	}
	data, err := proto.MarshalOptions{}.MarshalAppend(append(make([]byte, checksumBytes, size), commandVersion), command)
	if err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[checksumBytes:], castagnoli))
	return data, nil
}

func decodeCommand(data []byte) (*metapb.Command, error) {
	const what = "a command in the metadata log"
	if len(data) <= checksumBytes || binary.BigEndian.Uint32(data) != crc32.Checksum(data[checksumBytes:], castagnoli) {
		return nil, damaged(what, errChecksum)
	}
	if data[checksumBytes] != commandVersion {
		return nil, newerFormat(what)
	}
	command := new(metapb.Command)
	if err := proto.Unmarshal(data[checksumBytes+1:], command); err != nil {
		return nil, damaged(what, err)
	}
	if !isKnown(command) {
		return nil, newerFormat(what)
	}
	return command, nil
}

// isKnown reports whether this release understands all of a command. A replica
// that ignored one field would drift apart from those that obey it.
func isKnown(command *metapb.Command) bool {
	return command.GetKind() != nil && !hasUnknownFields(command.ProtoReflect())
}

func hasUnknownFields(message protoreflect.Message) bool {
	found := len(message.GetUnknown()) > 0
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.IsMap(): // Maps hold no messages.
		case field.IsList():
			for i := range value.List().Len() {
				found = found || hasUnknownFields(value.List().Get(i).Message())
			}
		default:
			found = found || hasUnknownFields(value.Message())
		}
		return !found
	})
	return found
}
