package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/entry"
)

// A state log's entries and snapshots are record lists:
//
//	version (1 byte) | { length (uvarint) | record }...
const recordListVersion = 1

var errBadRecordList = errors.New("malformed list of state records")

func newRecordList(capacity int) []byte {
	return append(make([]byte, 0, 1+capacity), recordListVersion)
}

func appendRecord(list, record []byte) []byte {
	return append(binary.AppendUvarint(list, uint64(len(record))), record...)
}

// framedSize is at least what the records add to a list.
func framedSize(records [][]byte) (size int) {
	for _, record := range records {
		size += binary.MaxVarintLen32 + len(record)
	}
	return size
}

func eachRecord(list []byte, visit func(record []byte) error) error {
	if len(list) == 0 {
		return errBadRecordList
	}
	if list[0] != recordListVersion {
		return fmt.Errorf("state records: %w", entry.NewerFormat(uint64(list[0]), recordListVersion))
	}
	for list = list[1:]; len(list) > 0; {
		size, n := binary.Uvarint(list)
		if n <= 0 || size > uint64(len(list)-n) {
			return errBadRecordList
		}
		end := n + int(size)
		if err := visit(list[n:end:end]); err != nil {
			return err
		}
		list = list[end:]
	}
	return nil
}
