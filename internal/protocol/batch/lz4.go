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

var lz4Levels = [maxEffort + 1]lz4.CompressionLevel{
	lz4.Fast, lz4.Level1, lz4.Level2, lz4.Level3, lz4.Level4, lz4.Level5, lz4.Level6, lz4.Level7, lz4.Level8, lz4.Level9,
}

// lz4Effort follows Kafka, whose default level picks the fast compressor, and
// every other from 1 to 17 the thorough one.
func lz4Effort(level int) int {
	const kafkaDefault = 9
	if level <= 0 || level == kafkaDefault {
		return 0
	}
	return min((level+1)/2, maxEffort)
}

// newLZ4Encoder writes frames as the Java producer does: independent blocks of
// 64 KiB, and no checksum but the header's.
func newLZ4Encoder(effort int) (encoder, error) {
	w := lz4.NewWriter(nil)
	return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(lz4Levels[effort]))
}
