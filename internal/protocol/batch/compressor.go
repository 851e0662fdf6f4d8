package batch

import (
	"bufio"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/quiremq/quire/internal/buffer"
)

const (
	// maxEffort is the most that any codec's levels map to.
	maxEffort = 9
	// stagedBytes is what an encoder is given at a time, and xerial's block size.
	stagedBytes = 32 << 10
)

// encoder writes one codec's bytes. It keeps its tables from one batch to the
// next, and starts no goroutine.
type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// encoderTurns bounds the encoders at work, as decoderTurns does the decoders. Whoever
// needs one of each takes this one first.
var encoderTurns = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

// idleCompressors are pooled by codec and effort, which an encoder cannot change.
var idleCompressors [Zstd + 1][maxEffort + 1]sync.Pool

// compressor builds a batch: a header, then records that pass through an encoder.
type compressor struct {
	pool    *sync.Pool
	staged  *bufio.Writer
	encoder encoder
	output  output
}

// compress starts a batch of at most maxBytes with the header of another.
func compress(like Batch, to Compression, maxBytes int) (*compressor, error) {
	if to.Codec > Zstd {
		return nil, fmt.Errorf("%w: %d", ErrCodec, to.Codec)
	}
	encoderTurns <- struct{}{}
	effort := to.effort()
	pool := &idleCompressors[to.Codec][effort]
	c, _ := pool.Get().(*compressor)
	if c == nil {
		e, err := newEncoder(to.Codec, effort)
		if err != nil {
			<-encoderTurns
			return nil, err
		}
		c = &compressor{pool: pool, encoder: e, staged: bufio.NewWriterSize(e, stagedBytes)}
	}
	c.output.limit = maxBytes
	c.output.resize(len(like))
	c.encoder.Reset(&c.output)
	c.staged.Reset(c.encoder)
	if _, err := c.output.Write(like[:headerSize]); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// effort maps a level of Kafka's to one of the library's.
func (c Compression) effort() int {
	switch c.Codec {
	case Gzip:
		return gzipEffort(c.Level)
	case LZ4:
		return lz4Effort(c.Level)
	case Zstd:
		return zstdEffort(c.Level)
	default:
		return 0
	}
}

func newEncoder(c Codec, effort int) (encoder, error) {
	switch c {
	case Gzip:
		return newGzipEncoder(effort)
	case Snappy:
		return new(snappyEncoder), nil
	case LZ4:
		return newLZ4Encoder(effort)
	case Zstd:
		return newZstdEncoder(effort)
	default:
		return new(plainEncoder), nil
	}
}

// write reports whether all is well so far. The error waits for finish.
func (c *compressor) write(p []byte) bool {
	_, err := c.staged.Write(p)
	return err == nil
}

// spare is an empty slice to append to and pass to the next write.
func (c *compressor) spare() []byte { return c.staged.AvailableBuffer() }

// finish hands over the batch, whose header is still that of the other.
func (c *compressor) finish() (*buffer.Buffer, error) {
	if err := c.staged.Flush(); err != nil {
		return nil, err
	}
	if err := c.encoder.Close(); err != nil {
		return nil, err
	}
	c.output.fit()
	return c.output.take(), nil
}

func (c *compressor) close() {
	c.output.discard()
	c.pool.Put(c)
	<-encoderTurns
}

type plainEncoder struct{ io.Writer }

func (e *plainEncoder) Reset(to io.Writer) { e.Writer = to }
func (e *plainEncoder) Close() error       { return nil }
