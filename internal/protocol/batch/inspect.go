package batch

import (
	"encoding/binary"
	"fmt"
	"iter"
)

// inspectedRecordBytes bounds a compressed record that must be held whole, unless the topic allows larger batches.
const inspectedRecordBytes = 16 << 20

// Inspector has a say on each record of a batch that is being admitted.
type Inspector interface {
	// Inspect returns why a record is refused. A null key or value is nil. It keeps none of the
	// bytes and, as it may hold one of the process's few decoders, waits for nothing.
	Inspect(key, value []byte, headers Headers) error
}

// Headers are a record's, as they lie in it. They are empty if it has none.
type Headers []byte

// All yields each name and value. A null value is nil.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := []byte(h); len(rest) > 0; {
			var name, value []byte
			name, rest = cutField(rest)
			if value, rest = cutField(rest); !yield(name, value) {
				return
			}
		}
	}
}

// nextWhole is next with the record's bytes, which are valid until the next call.
// Those that lie in several chunks are gathered in spill, as they come.
func (r *recordReader) nextWhole(index int32, spill *output) (record, []byte, error) {
	rest := r.chunk[r.at:]
	if rec, size := commonRecord(rest); size > 0 {
		r.at += size
		return rec, rest[:size], nil
	}
	if length, n := binary.Varint(rest); n > 0 && length >= 0 && length <= int64(len(rest)-n) {
		r.at += n + int(length)
		return readWhole(rest[:n+int(length)])
	}
	length := r.varint(maxVarintBytes)
	if length > int64(spill.limit-maxVarintBytes) {
		return record{}, nil, RecordErrors{{index, fmt.Errorf("%w: it has %d bytes, and this topic validates none above %d", ErrInvalid, length, spill.limit)}}
	}
	var prefix [maxVarintBytes]byte
	spill.truncate()
	_, err := spill.Write(binary.AppendVarint(prefix[:0], length))
	for length > 0 && r.err == nil && err == nil {
		piece := r.piece(length)
		length -= int64(len(piece))
		_, err = spill.Write(piece)
	}
	if err != nil {
		r.fail(err)
	}
	if r.err != nil {
		return record{}, nil, r.err
	}
	return readWhole(spill.bytes())
}

func readWhole(whole []byte) (record, []byte, error) {
	alone := recordReader{chunk: whole}
	rec, err := alone.anyRecord()
	return rec, whole, err
}

// partsOf takes apart a record that is known to be well formed.
func partsOf(whole []byte) (key, value []byte, headers Headers) {
	rest := afterVarint(whole)[1:]
	key, rest = cutField(afterVarint(afterVarint(rest)))
	value, rest = cutField(rest)
	return key, value, afterVarint(rest)
}

func afterVarint(b []byte) []byte {
	last := 0
	for b[last] >= 0x80 {
		last++
	}
	return b[last+1:]
}

func cutField(b []byte) (field, rest []byte) {
	length, n := binary.Varint(b)
	if length < 0 {
		return nil, b[n:]
	}
	end := n + int(length)
	return b[n:end:end], b[end:]
}
