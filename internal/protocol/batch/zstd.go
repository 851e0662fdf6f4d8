package batch

import (
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

// The library allocates the window that a frame's header claims. Honest
// producers at the highest levels claim up to 128 MiB for the smallest batch,
// so such a frame is not refused: it is decoded under a header that claims
// zstdMaxWindow, and fails only if it really refers further back.
const (
	zstdMaxWindowLog = 23
	zstdMaxWindow    = 1 << zstdMaxWindowLog

	zstdAtDescriptor  = 4
	zstdAtWindow      = 5
	zstdSingleSegment = 0x20 // no window byte: the content size stands for it
)

var errZstdWindow = errors.New("it needs a zstd window above 8 MiB")

type zstdDecoder struct {
	input    splicedReader
	header   [zstdAtWindow + 1]byte
	narrowed bool
	claimed  uint64 // the first frame's content size, or 0
	yielded  int
	stream   *zstd.Decoder
	window   window
}

func (d *zstdDecoder) open(compressed []byte) (err error) {
	if d.stream == nil {
		// With a concurrency of one it starts no goroutine, and needs no Close.
		d.stream, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdMaxWindow))
		if err != nil {
			return err
		}
	}
	var header zstd.Header
	if err := header.Decode(compressed); err != nil {
		return err
	}
	d.input = splicedReader{tail: compressed}
	d.claimed, d.yielded = header.FrameContentSize, 0
	d.narrowed = header.WindowSize > zstdMaxWindow || (header.SingleSegment && d.claimed > zstdMaxWindow)
	if d.narrowed {
		copy(d.header[:], compressed)
		d.header[zstdAtDescriptor] &^= zstdSingleSegment
		d.header[zstdAtWindow] = (zstdMaxWindowLog - 10) << 3
		d.input = splicedReader{head: d.header[:], tail: compressed[zstdAtWindow+1:]}
		if header.SingleSegment {
			d.input.tail = compressed[zstdAtWindow:]
		}
	}
	return d.stream.Reset(&d.input)
}

func (d *zstdDecoder) next(room int64) ([]byte, error) {
	if d.yielded == 0 && d.claimed > uint64(room) {
		return nil, ErrTooLarge
	}
	chunk, err := d.window.fill(d.stream)
	d.yielded += len(chunk)
	if err != nil && !errors.Is(err, io.EOF) && d.narrowed && d.yielded >= zstdMaxWindow {
		return nil, errZstdWindow
	}
	return chunk, err
}

func (d *zstdDecoder) close() {
	d.input = splicedReader{}
	d.window.err = nil
}

// splicedReader is io.MultiReader for two slices, without its allocations.
type splicedReader struct{ head, tail []byte }

func (r *splicedReader) Read(p []byte) (int, error) {
	if len(r.head) == 0 {
		r.head, r.tail = r.tail, nil
	}
	if len(r.head) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.head)
	r.head = r.head[n:]
	return n, nil
}

func zstdEffort(level int) int {
	if level == 0 {
		return int(zstd.SpeedDefault)
	}
	return int(zstd.EncoderLevelFromZstd(level))
}

// newZstdEncoder keeps to a window that spans a batch of the usual limit, since
// every consumer allocates what the frame claims.
func newZstdEncoder(effort int) (encoder, error) {
	const window = 1 << 20
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevel(effort)), zstd.WithWindowSize(window),
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
}
