package schema

import (
	"encoding/binary"
	"fmt"

	"github.com/google/uuid"
)

// A record names its schema at the start of its key or value, or in a header, as one of
//
//	0 | id (4, big-endian)
//	1 | GUID (16)
//
// For Protobuf, the indexes of the message follow in the same place.
const (
	markID, markGUID   = 0, 1
	idBytes, guidBytes = 5, 17
)

// The headers in which a record may name the schemas of its key and its value.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// markOf returns the mark that some bytes start with, or nil.
func markOf(marked []byte) []byte {
	switch {
	case len(marked) >= idBytes && marked[0] == markID:
		return marked[:idBytes]
	case len(marked) >= guidBytes && marked[0] == markGUID:
		return marked[:guidBytes]
	}
	return nil
}

func idIn(mark []byte) int32 { return int32(binary.BigEndian.Uint32(mark[1:])) }

func spell(mark []byte) string {
	if mark[0] == markGUID {
		return uuid.UUID(mark[1:]).String()
	}
	return fmt.Sprint(idIn(mark))
}
