package remote

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
)

// A frame, with all integers big-endian:
//
//	kind (1) | tag (8) | head length (4) | payload length (4) | head | payload
//
// The head holds the fields of the message, and the payload the bytes of
// entries. An answer repeats the tag of its request, and may come in any order.
// The cluster port's protocol version covers this format.
const (
	prefixBytes = 17

	maxRequestHeadBytes = 512
	maxAnswerHeadBytes  = maxReadEntries * headerBytes
	maxReadEntries      = 1 << 16

	// socketReadBytes is how much one system call may bring of small frames.
	// Larger payloads go from the socket straight to their buffers.
	socketReadBytes = 64 << 10
)

type kind uint8

const (
	kindPing kind = iota + 1
	kindAdd
	kindFence
	kindRead
	kindCheckUnfenced
	kindHoldings
	kindPong
	kindDone
	kindFailed
)

var errBadFrame = errors.New("malformed frame")

type frame struct {
	kind kind
	tag  uint64
	// head is valid until the next frame is read.
	head         []byte
	payloadBytes int
}

type frameReader struct {
	in           *bufio.Reader
	maxHeadBytes uint32
	scratch      [maxRequestHeadBytes]byte
}

func newFrameReader(r io.Reader, maxHeadBytes uint32) *frameReader {
	return &frameReader{in: bufio.NewReaderSize(r, socketReadBytes), maxHeadBytes: maxHeadBytes}
}

// next reads a frame up to its payload, which the caller must read next.
func (r *frameReader) next() (frame, error) {
	prefix := r.scratch[:prefixBytes]
	if _, err := io.ReadFull(r.in, prefix); err != nil {
		return frame{}, err
	}
	f := frame{kind: kind(prefix[0]), tag: binary.BigEndian.Uint64(prefix[1:])}
	headBytes, payloadBytes := binary.BigEndian.Uint32(prefix[9:]), binary.BigEndian.Uint32(prefix[13:])
	if headBytes > r.maxHeadBytes || payloadBytes > entry.MaxPayloadBytes || payloadBytes > 0 && f.kind != kindAdd && f.kind != kindDone {
		return frame{}, fmt.Errorf("%w: kind %d with a head of %d bytes and a payload of %d", errBadFrame, f.kind, headBytes, payloadBytes)
	}
	f.payloadBytes = int(payloadBytes)
	if int(headBytes) <= len(r.scratch) {
		f.head = r.scratch[:headBytes]
	} else {
		f.head = make([]byte, headBytes)
	}
	_, err := io.ReadFull(r.in, f.head)
	return f, err
}

func (r *frameReader) payload(f frame) (*buffer.Buffer, error) {
	memory := buffer.Get(f.payloadBytes)
	if _, err := io.ReadFull(r.in, memory.Bytes); err != nil {
		memory.Release()
		return nil, err
	}
	return memory, nil
}

func appendPrefix(b []byte, k kind, tag uint64, headBytes, payloadBytes int) []byte {
	b = binary.BigEndian.AppendUint64(append(b, byte(k)), tag)
	b = binary.BigEndian.AppendUint32(b, uint32(headBytes))
	return binary.BigEndian.AppendUint32(b, uint32(payloadBytes))
}

// fields takes a head apart. Reading past its end gives zeros, and fails end.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) take(n int) []byte {
	if n > len(f.rest) {
		f.rest, f.short = nil, true
		return make([]byte, n)
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) byte() byte     { return f.take(1)[0] }
func (f *fields) bool() bool     { return f.byte() != 0 }
func (f *fields) uint32() uint32 { return binary.BigEndian.Uint32(f.take(4)) }
func (f *fields) uint64() uint64 { return binary.BigEndian.Uint64(f.take(8)) }
func (f *fields) int64() int64   { return int64(f.uint64()) }

func (f *fields) end() error {
	if f.short || len(f.rest) > 0 {
		return fmt.Errorf("%w: its head has the wrong length", errBadFrame)
	}
	return nil
}

func appendInts(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.BigEndian.AppendUint64(b, uint64(v))
	}
	return b
}

func appendBools(b []byte, values ...bool) []byte {
	for _, v := range values {
		if v {
			b = append(b, 1)
		} else {
			b = append(b, 0)
		}
	}
	return b
}
