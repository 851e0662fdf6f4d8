// Package batch validates and inspects Kafka record batches (magic 2) in the
// bytes that the producer sent, and re-encodes them as a stream where compaction
// or a topic's compression demands it.
//
// Invariants:
//   - A batch that Admit returns is whole, has a true checksum and largest
//     timestamp, and holds records with offset deltas 0, 1, 2 and so on.
//   - Admit leaves the bytes of a refused batch as they were.
//   - The memory spent on codecs is bounded for the whole process.
//
// A Batch is a view: its bytes belong to the caller. A producer's bytes become one
// in admit.go, and a ledger's in stored.go.
package batch

import (
	"encoding/binary"
	"hash/crc32"
)

// Where the header's fields start. All are big-endian. The length counts the
// bytes from the leader epoch on, and the CRC covers those from the attributes
// on, so offset and epoch can be assigned without reading the records.
const (
	atBaseOffset      = 0  // int64
	atLength          = 8  // int32
	atLeaderEpoch     = 12 // int32
	atMagic           = 16 // int8
	atCRC             = 17 // uint32
	atAttributes      = 21 // int16
	atLastOffsetDelta = 23 // int32
	atBaseTimestamp   = 27 // int64
	atMaxTimestamp    = 35 // int64
	atProducerID      = 43 // int64
	atProducerEpoch   = 51 // int16
	atBaseSequence    = 53 // int32
	atRecordCount     = 57 // int32
	headerSize        = 61
)

// Bits of the attributes.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const (
	currentMagic = 2
	noTimestamp  = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a view of one record batch that has passed Admit or Stored.
type Batch []byte

// BaseOffset is the offset of the first record.
func (b Batch) BaseOffset() int64 { return b.int64At(atBaseOffset) }

// Count is the number of offsets that the batch spans.
func (b Batch) Count() int32 { return b.int32At(atLastOffsetDelta) + 1 }

// Records is the number of records, which compaction may have made less than Count.
func (b Batch) Records() int32 { return b.int32At(atRecordCount) }

// LeaderEpoch is the epoch given to Stamp.
func (b Batch) LeaderEpoch() int32 { return b.int32At(atLeaderEpoch) }

// MaxTimestamp is the largest timestamp of a record, or -1 if none has one.
func (b Batch) MaxTimestamp() int64 { return b.int64At(atMaxTimestamp) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(atProducerID) }

// ProducerEpoch has a meaning only with a producer id.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[atProducerEpoch:])) }

// BaseSequence has a meaning only with a producer id.
func (b Batch) BaseSequence() int32 { return b.int32At(atBaseSequence) }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalFlag != 0 }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// LogAppendTime reports whether MaxTimestamp is the broker's time, and stands
// for the timestamp of every record.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// Stamp gives the batch its place in a partition.
func (b Batch) Stamp(baseOffset int64, leaderEpoch int32) {
	binary.BigEndian.PutUint64(b[atBaseOffset:], uint64(baseOffset))
	binary.BigEndian.PutUint32(b[atLeaderEpoch:], uint32(leaderEpoch))
}

// FirstAtOrAfter finds the first record, in offset order, that has at least
// the given timestamp and at least the given offset.
func (b Batch) FirstAtOrAfter(timestamp, minOffset int64) (offset, foundTimestamp int64, ok bool, err error) {
	if b.MaxTimestamp() < timestamp {
		return 0, 0, false, nil
	}
	err = b.Walk(func(r Record) bool {
		if r.Offset >= minOffset && r.Timestamp >= timestamp {
			offset, foundTimestamp, ok = r.Offset, r.Timestamp, true
		}
		return !ok
	})
	return offset, foundTimestamp, ok, err
}

// setMaxTimestamp redoes the checksum only if the header changes, which for
// most producers it does not.
func (b Batch) setMaxTimestamp(timestamp int64, logAppendTime bool) {
	if b.MaxTimestamp() == timestamp && b.LogAppendTime() == logAppendTime {
		return
	}
	attributes := b.attributes() &^ logAppendTimeFlag
	if logAppendTime {
		attributes |= logAppendTimeFlag
	}
	binary.BigEndian.PutUint16(b[atAttributes:], attributes)
	binary.BigEndian.PutUint64(b[atMaxTimestamp:], uint64(timestamp))
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
}

func (b Batch) checksum() uint32     { return crc32.Checksum(b[atAttributes:], castagnoli) }
func (b Batch) attributes() uint16   { return binary.BigEndian.Uint16(b[atAttributes:]) }
func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
