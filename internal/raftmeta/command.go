package raftmeta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/version"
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
	return command.GetKind() != nil && levelOf(command.ProtoReflect()) <= version.Level
}

// replay applies the command in an entry of the log. Its error is no refusal: it means that nothing more may be applied.
func (s *state) replay(entry *raft.Log) (outcome, error) {
	command, err := decodeCommand(entry.Data)
	if err != nil {
		return outcome{}, fmt.Errorf("at Raft index %d, %w", entry.Index, err)
	}
	index, ownersIndex, cluster := s.index, s.ownersIndex, s.cluster
	result, refusal := s.apply(entry.Index, command)
	if err := checkLevel(s.cluster); err != nil {
		// A view with this command could pass for caught up, and a starting node would go on to open its bookie.
		s.index, s.ownersIndex, s.cluster = index, ownersIndex, cluster
		return outcome{}, err
	}
	return outcome{result, refusal}, nil
}
