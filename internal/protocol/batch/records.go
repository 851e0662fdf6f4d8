package batch

import (
	"errors"
	"fmt"
	"io"
	"math"
)

var (
	errTruncated = fmt.Errorf("%w: the records end early", ErrInvalid)
	errSurplus   = fmt.Errorf("%w: bytes follow the last record", ErrInvalid)
	errMalformed = fmt.Errorf("%w: malformed record", ErrInvalid)
)

// The longest encodings of a 32-bit and a 64-bit varint.
const (
	maxVarintBytes  = 5
	maxVarlongBytes = 10
)

// record is what the broker needs to know of one. On the wire it is, with every
// number a zigzag varint and -1 as the length of null:
//
//	length, one byte of attributes, timestamp delta, offset delta,
//	key length, key, value length, value,
//	header count, and for each: key length, key, value length, value
type record struct {
	length, timestampDelta, offsetDelta int64
	hasKey                              bool
}

// recordReader steps over records, whose bytes come in chunks: one for a plain
// batch, and as many as its codec yields for a compressed one. A record may
// span chunks, so none is ever held whole.
type recordReader struct {
	chunk  []byte
	at     int       // in chunk
	passed int64     // bytes in the chunks before this one
	source *expander // nil for a plain batch
	err    error     // the first; reads after it yield zeros
}

func (b Batch) records(maxExpandedBytes int64, turns chan struct{}) (recordReader, error) {
	if b.Codec() == Uncompressed {
		return recordReader{chunk: b[headerSize:]}, nil
	}
	source, err := expand(b.Codec(), b[headerSize:], maxExpandedBytes, turns)
	return recordReader{source: source}, err
}

func (r *recordReader) close() {
	if r.source != nil {
		r.source.close()
	}
}

func (r *recordReader) next() (record, error) {
	if rec, size := commonRecord(r.chunk[r.at:]); size > 0 {
		r.at += size
		return rec, nil
	}
	return r.anyRecord()
}

// commonRecord reads, all in registers, a well-formed record that lies wholly
// in b and has no number above three bytes. For any other, size is 0.
func commonRecord(b []byte) (rec record, size int) {
	length, start := shortVarint(b, 0)
	timestampDelta, at := shortVarint(b, start+1)
	offsetDelta, at := shortVarint(b, at)
	keyLength, at := shortVarint(b, at)
	valueLength, at := shortVarint(b, at+max(keyLength, 0))
	headers, at := shortVarint(b, at+max(valueLength, 0))
	for ; headers > 0 && at < len(b); headers-- {
		var n int
		if n, at = shortVarint(b, at); n < 0 {
			return record{}, 0
		}
		n, at = shortVarint(b, at+n)
		at += max(n, 0)
	}
	if headers != 0 || at > len(b) || at != start+length {
		return record{}, 0
	}
	return record{int64(length), int64(timestampDelta), int64(offsetDelta), keyLength >= 0}, at
}

// shortVarint fails by returning a position past the end of b, which makes every
// later call fail too. It is small enough to be inlined.
func shortVarint(b []byte, at int) (value, next int) {
	for shift := 0; shift < 21 && uint(at) < uint(len(b)); shift += 7 {
		c := int(b[at])
		at++
		value |= (c & 0x7f) << shift
		if c < 0x80 {
			return value>>1 ^ -(value & 1), at
		}
	}
	return 0, len(b) + 1
}

func (r *recordReader) anyRecord() (record, error) {
	length := r.varint(maxVarintBytes)
	end := r.position() + length
	r.skip(1)
	rec := record{length: length, timestampDelta: r.varint(maxVarlongBytes), offsetDelta: r.varint(maxVarintBytes)}
	keyLength := r.varint(maxVarintBytes)
	rec.hasKey = keyLength >= 0
	r.skip(keyLength)
	r.skip(r.varint(maxVarintBytes))
	headers := r.varint(maxVarintBytes)
	for ; headers > 0 && r.err == nil && r.position() < end; headers-- {
		nameLength := r.varint(maxVarintBytes)
		if nameLength < 0 {
			r.fail(errMalformed)
		}
		r.skip(nameLength)
		r.skip(r.varint(maxVarintBytes))
	}
	if headers != 0 || r.position() != end || length > math.MaxInt32 {
		r.fail(errMalformed)
	}
	return rec, r.err
}

// expectEnd also drives a codec to its end, where it verifies its checksums.
func (r *recordReader) expectEnd() error {
	if r.at < len(r.chunk) || r.nextChunk() {
		return errSurplus
	}
	if errors.Is(r.err, errTruncated) {
		return nil
	}
	return r.err
}

func (r *recordReader) position() int64 { return r.passed + int64(r.at) }

func (r *recordReader) varint(maxBytes int) int64 {
	var value uint64
	for i := range maxBytes {
		if r.at == len(r.chunk) && !r.nextChunk() {
			return 0
		}
		b := r.chunk[r.at]
		r.at++
		value |= uint64(b&0x7f) << (7 * i)
		if b >= 0x80 {
			continue
		}
		// Consumers disagree on what an overflowing number means.
		if (maxBytes == maxVarintBytes && value > math.MaxUint32) || (i == maxVarlongBytes-1 && b > 1) {
			break
		}
		return int64(value>>1) ^ -int64(value&1)
	}
	r.fail(errMalformed)
	return 0
}

// skip steps over n bytes. A negative n is a null field, which has none.
func (r *recordReader) skip(n int64) {
	r.at += int(max(n, 0))
	for r.at > len(r.chunk) && r.nextChunk() {
	}
}

// piece returns the next bytes: at most n, and none only after a failure. They
// are valid until the reader leaves their chunk.
func (r *recordReader) piece(n int64) []byte {
	if r.at == len(r.chunk) && !r.nextChunk() {
		return nil
	}
	from := r.at
	r.at += int(min(n, int64(len(r.chunk)-from)))
	return r.chunk[from:r.at:r.at]
}

func (r *recordReader) nextChunk() bool {
	if r.err != nil || r.source == nil {
		r.fail(errTruncated)
		return false
	}
	chunk, err := r.source.next()
	if errors.Is(err, io.EOF) {
		err = errTruncated
	}
	if err != nil {
		r.fail(err)
		return false
	}
	r.passed += int64(len(r.chunk))
	r.at -= len(r.chunk)
	r.chunk = chunk
	return true
}

func (r *recordReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.chunk, r.at = nil, 0
}
