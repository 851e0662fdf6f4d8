package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"github.com/quiremq/quire/internal/buffer"
)

// Producers send either one raw block or xerial's framing: this magic, two
// int32 versions, then blocks that each follow their int32 length.
var xerialMagic = []byte("\x82SNAPPY\x00")

const (
	xerialHeaderSize = 16
	// Snappy's densest element makes 64 bytes of three.
	maxSnappyRatio = 22
)

var (
	errXerialFraming = errors.New("truncated snappy framing")
	errSnappyClaim   = errors.New("a snappy block claims more bytes than it can hold")
)

// snappyDecoder yields a block at a time, since an element may refer to any
// earlier byte of its block.
type snappyDecoder struct {
	rest   []byte
	framed bool
	block  *buffer.Buffer
}

func (d *snappyDecoder) open(compressed []byte) error {
	d.rest, d.framed = compressed, bytes.HasPrefix(compressed, xerialMagic)
	if d.framed {
		if len(compressed) < xerialHeaderSize {
			return errXerialFraming
		}
		d.rest = compressed[xerialHeaderSize:]
	}
	return nil
}

func (d *snappyDecoder) next(room int64) ([]byte, error) {
	compressed, err := d.nextBlock()
	if err != nil {
		return nil, err
	}
	size, err := snappy.DecodedLen(compressed)
	switch {
	case err != nil:
		return nil, err
	case size > len(compressed)*maxSnappyRatio:
		return nil, errSnappyClaim
	case int64(size) > room:
		return nil, ErrTooLarge
	}
	d.block.Release()
	d.block = buffer.Get(size)
	// The lenient decoder takes S2's extensions, which consumers cannot read.
	return snappy.DecodeStrict(d.block.Bytes, compressed)
}

func (d *snappyDecoder) nextBlock() ([]byte, error) {
	if len(d.rest) == 0 {
		return nil, io.EOF
	}
	size := len(d.rest)
	if d.framed {
		if size < 4 {
			return nil, errXerialFraming
		}
		size, d.rest = int(binary.BigEndian.Uint32(d.rest)), d.rest[4:]
		if size > len(d.rest) {
			return nil, errXerialFraming
		}
	}
	block := d.rest[:size]
	d.rest = d.rest[size:]
	return block, nil
}

func (d *snappyDecoder) close() {
	d.block.Release()
	*d = snappyDecoder{}
}

// snappyEncoder writes xerial's framing, as Kafka does, which needs only a block
// at a time. Some Python clients recognise it only with both versions at 1.
type snappyEncoder struct {
	to      io.Writer
	started bool
	scratch []byte
}

func (e *snappyEncoder) Reset(to io.Writer) { e.to, e.started = to, false }

func (e *snappyEncoder) Write(p []byte) (int, error) {
	if e.scratch == nil {
		e.scratch = make([]byte, xerialHeaderSize+4+s2.MaxEncodedLen(stagedBytes))
	}
	for block := range slices.Chunk(p, stagedBytes) {
		head := e.scratch[:0]
		if !e.started {
			head, e.started = append(append(head, xerialMagic...), 0, 0, 0, 1, 0, 0, 0, 1), true
		}
		size := len(s2.EncodeSnappy(e.scratch[len(head)+4:], block))
		head = binary.BigEndian.AppendUint32(head, uint32(size))
		if _, err := e.to.Write(e.scratch[:len(head)+size]); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (e *snappyEncoder) Close() error { return nil }
