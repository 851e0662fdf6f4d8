package batch

import "encoding/binary"

// A marker's one record. Its key and its value each start with a version of 0.
//
//	key:   int16 version, int16 type (0 abort, 1 commit)
//	value: int16 version, int32 coordinator epoch
var markerRecord = [...]byte{
	16 << 1, 0, 0, 0, // length, attributes, timestamp delta, offset delta
	4 << 1, 0, 0, 0, 0,
	6 << 1, 0, 0, 0, 0, 0, 0,
	0, // headers
}

const (
	// MarkerBytes is the size of a marker.
	MarkerBytes = headerSize + len(markerRecord)

	abortKey, commitKey = "\x00\x00\x00\x00", "\x00\x00\x00\x01"

	// A rewrite may lengthen the timestamp delta, so these count from the end.
	markerTypeFromEnd  = 9
	markerEpochFromEnd = 5
)

// Marker returns the control batch that ends a producer's transaction.
func Marker(producerID int64, producerEpoch int16, commit bool, coordinatorEpoch int32, nowMs int64) Batch {
	b := append(make(Batch, headerSize, MarkerBytes), markerRecord[:]...)
	if commit {
		b[len(b)-markerTypeFromEnd] = 1
	}
	put := binary.BigEndian
	put.PutUint32(b[len(b)-markerEpochFromEnd:], uint32(coordinatorEpoch))
	put.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	b[atMagic] = currentMagic
	put.PutUint16(b[atAttributes:], transactionalFlag|controlFlag)
	put.PutUint64(b[atBaseTimestamp:], uint64(nowMs))
	put.PutUint64(b[atMaxTimestamp:], uint64(nowMs))
	put.PutUint64(b[atProducerID:], uint64(producerID))
	put.PutUint16(b[atProducerEpoch:], uint16(producerEpoch))
	put.PutUint32(b[atBaseSequence:], 1<<32-1)
	put.PutUint32(b[atRecordCount:], 1)
	put.PutUint32(b[atCRC:], b.checksum())
	return b
}

// SetAppendTime labels a marker's time as the broker's, as on a topic with LogAppendTime.
func (b Batch) SetAppendTime() { b.setMaxTimestamp(b.MaxTimestamp(), true) }

// Control reports whether a broker wrote the batch, as a marker.
func (b Batch) Control() bool { return b.attributes()&controlFlag != 0 }

// Marker returns what a marker says. For any other batch ok is false.
func (b Batch) Marker() (commit bool, coordinatorEpoch int32, ok bool) {
	if !b.Control() || len(b) < MarkerBytes {
		return false, 0, false
	}
	return b[len(b)-markerTypeFromEnd] == 1, b.int32At(len(b) - markerEpochFromEnd), true
}

// isKnownMarker reports whether a control batch is one record with a marker's key and value.
func (b Batch) isKnownMarker() bool {
	if b.Codec() != Uncompressed || b.Records() != 1 {
		return false
	}
	records := recordReader{chunk: b[headerSize:]}
	if _, err := records.next(); err != nil || records.expectEnd() != nil {
		return false
	}
	key, value, headers := partsOf(b[headerSize:])
	return (string(key) == abortKey || string(key) == commitKey) && len(value) == 6 && value[0] == 0 && value[1] == 0 && len(headers) == 0
}
