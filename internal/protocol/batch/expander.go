package batch

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
)

// Codec is how a batch's records are compressed.
type Codec uint8

// The codecs, numbered as in a batch's attributes.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// decoder turns one codec's bytes into chunks. It keeps its tables and windows
// from one batch to the next.
type decoder interface {
	open(compressed []byte) error
	// next returns a chunk that is valid until the next call, or io.EOF. It
	// may fail with ErrTooLarge instead of yielding more than room bytes.
	next(room int64) ([]byte, error)
	// close lets go of the compressed bytes, also after a failed open.
	close()
}

// decoderTurns bounds the decoders at work, and with them their memory. Decoding never
// waits for anything, so more would add no speed; the spare ones keep small
// batches moving while large ones are expanded.
var decoderTurns = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

// inspectedTurns are the same for batches with an Inspector, which may take far longer than decoding does.
var inspectedTurns = make(chan struct{}, cap(decoderTurns))

// idleExpanders are pooled by codec, so a codec out of use costs no memory.
var idleExpanders [Zstd + 1]sync.Pool

// expander holds a decoder to the limit on expansion, and gives its errors
// their meaning.
type expander struct {
	codec           Codec
	decoder         decoder
	expanded, limit int64
	turns           chan struct{}
}

func expand(c Codec, compressed []byte, limit int64, turns chan struct{}) (*expander, error) {
	if c > Zstd {
		return nil, fmt.Errorf("%w: %d", ErrCodec, c)
	}
	turns <- struct{}{}
	e, _ := idleExpanders[c].Get().(*expander)
	if e == nil {
		e = &expander{codec: c, decoder: newDecoder(c)}
	}
	e.expanded, e.limit, e.turns = 0, limit, turns
	if err := e.decoder.open(compressed); err != nil {
		e.close()
		return nil, undecodable(err)
	}
	return e, nil
}

func newDecoder(c Codec) decoder {
	switch c {
	case Gzip:
		return new(gzipDecoder)
	case Snappy:
		return new(snappyDecoder)
	case LZ4:
		return new(lz4Decoder)
	default:
		return new(zstdDecoder)
	}
}

// next returns a chunk that is not empty, or io.EOF.
func (e *expander) next() ([]byte, error) {
	for {
		chunk, err := e.decoder.next(e.limit - e.expanded)
		e.expanded += int64(len(chunk))
		switch {
		case e.expanded > e.limit || errors.Is(err, ErrTooLarge):
			return nil, fmt.Errorf("%w: it expands past the limit of %d bytes", ErrTooLarge, e.limit)
		case errors.Is(err, errZstdWindow):
			return nil, fmt.Errorf("%w: %w", ErrTooLarge, err)
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		case err != nil:
			return nil, undecodable(err)
		case len(chunk) > 0:
			return chunk, nil
		}
	}
}

func (e *expander) close() {
	e.decoder.close()
	turns := e.turns
	idleExpanders[e.codec].Put(e)
	<-turns
}

// undecodable is not ErrCorrupt: the checksum held, so a retry cannot help.
func undecodable(cause error) error {
	return fmt.Errorf("%w: cannot decompress: %s", ErrInvalid, cause.Error())
}

// window is where a streaming decoder puts each chunk. It fits the CPU's cache.
type window struct {
	bytes [64 << 10]byte
	err   error // came with the last chunk
}

func (w *window) fill(from io.Reader) ([]byte, error) {
	if w.err != nil {
		return nil, w.err
	}
	var n int
	n, w.err = from.Read(w.bytes[:])
	return w.bytes[:n], nil
}
