package batch

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame is its magic, flags, a block size class, an optional content
// size and a header checksum; then blocks, each after its length, up to a zero
// length. Numbers are little-endian.
const (
	lz4Magic      = 0x184d2204
	lz4HeaderSize = 7

	lz4Independent     = 0x20
	lz4BlockChecksums  = 0x10
	lz4ContentSize     = 0x08
	lz4ContentChecksum = 0x04

	lz4StoredBlock = 1 << 31
)

var errLZ4Frame = errors.New("not exactly one LZ4 frame of independent blocks")

// lz4Decoder needs two pooled blocks, of at most 4 MiB by the format. The
// content size in the header is verified and sizes nothing.
type lz4Decoder struct {
	input  bytes.Reader
	stream *lz4.Reader
	window window
}

func (d *lz4Decoder) open(compressed []byte) error {
	if d.stream == nil {
		d.stream = lz4.NewReader(&d.input)
	}
	if !isPortableLZ4(compressed) {
		return errLZ4Frame
	}
	d.input.Reset(compressed)
	return nil
}

func (d *lz4Decoder) next(int64) ([]byte, error) { return d.window.fill(d.stream) }

func (d *lz4Decoder) close() {
	d.input.Reset(nil)
	d.stream.Reset(&d.input)
	d.window.err = nil
}

// isPortableLZ4 keeps out what the library reads and the Java consumer does
// not: legacy, skippable and concatenated frames, and linked blocks.
func isPortableLZ4(frame []byte) bool {
	if len(frame) < lz4HeaderSize || binary.LittleEndian.Uint32(frame) != lz4Magic {
		return false
	}
	flags := frame[4]
	sizeIf := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	for at := lz4HeaderSize + sizeIf(lz4ContentSize, 8); at+4 <= len(frame); {
		length := binary.LittleEndian.Uint32(frame[at:])
		at += 4
		if length == 0 {
			return flags&lz4Independent != 0 && at+sizeIf(lz4ContentChecksum, 4) == len(frame)
		}
		if length == lz4StoredBlock {
			return false // Java takes an empty stored block for the end
		}
		at += int(length&^lz4StoredBlock) + sizeIf(lz4BlockChecksums, 4)
	}
	return false
}
