package batch

import "encoding/binary"

// Header is one of a record's.
type Header struct {
	Key, Value string
	// Null says that it has no value.
	Null bool
}

// Builder makes an uncompressed batch. The zero value is empty.
type Builder struct {
	records []byte
	count   int32
	// latestMs is the most by which a record is later than the batch.
	latestMs int64
}

// Add appends a record, and reports false instead if the batch would exceed maxBytes. Nil is null.
func (b *Builder) Add(key, value []byte, headers []Header, maxBytes int) bool {
	return b.AddLater(0, key, value, headers, maxBytes)
}

// AddLater is Add for a record whose timestamp lies deltaMs after the batch's.
func (b *Builder) AddLater(deltaMs int64, key, value []byte, headers []Header, maxBytes int) bool {
	appendBytes := func(to, field []byte) []byte {
		if field == nil {
			return binary.AppendVarint(to, -1)
		}
		return append(binary.AppendVarint(to, int64(len(field))), field...)
	}
	record := binary.AppendVarint(binary.AppendVarint([]byte{0}, deltaMs), int64(b.count)) // after the attributes
	record = binary.AppendVarint(appendBytes(appendBytes(record, key), value), int64(len(headers)))
	for _, h := range headers {
		if record = appendBytes(record, []byte(h.Key)); h.Null {
			record = appendBytes(record, nil)
		} else {
			record = appendBytes(record, []byte(h.Value))
		}
	}
	longer := appendBytes(b.records, record)
	if headerSize+len(longer) > maxBytes {
		return false
	}
	b.records, b.count, b.latestMs = longer, b.count+1, max(b.latestMs, deltaMs)
	return true
}

// Len counts the records.
func (b *Builder) Len() int { return int(b.count) }

// Bytes returns the batch, as a producer without an id would send it.
func (b *Builder) Bytes(timestampMs int64) []byte {
	built := append(Empty(0), b.records...)
	binary.BigEndian.PutUint32(built[atLastOffsetDelta:], uint32(b.count-1))
	binary.BigEndian.PutUint64(built[atBaseTimestamp:], uint64(timestampMs))
	binary.BigEndian.PutUint64(built[atMaxTimestamp:], uint64(timestampMs+b.latestMs))
	binary.BigEndian.PutUint32(built[atRecordCount:], uint32(b.count))
	built.reseal(0)
	return built
}
