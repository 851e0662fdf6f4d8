package batch

import (
	"fmt"

	"github.com/quiremq/quire/internal/buffer"
)

// output collects up to limit bytes in a pooled buffer, which grows as they come.
type output struct {
	buffer *buffer.Buffer
	limit  int
}

func (o *output) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	size := len(o.bytes()) + len(p)
	if size > o.limit {
		return 0, fmt.Errorf("%w: in the topic's compression it exceeds the limit of %d bytes", ErrTooLarge, o.limit)
	}
	if size > cap(o.bytes()) {
		o.resize(max(size, 2*cap(o.bytes())))
	}
	o.buffer.Bytes = append(o.buffer.Bytes, p...)
	return len(p), nil
}

func (o *output) resize(capacity int) {
	moved := buffer.Get(min(capacity, o.limit))
	moved.Bytes = append(moved.Bytes[:0], o.bytes()...)
	o.buffer.Release()
	o.buffer = moved
}

// fit moves to a smaller buffer if most of this one is unused, since a batch may be held for long.
func (o *output) fit() {
	if held := o.bytes(); len(held) < cap(held)/2 {
		o.resize(len(held))
	}
}

func (o *output) bytes() []byte {
	if o.buffer == nil {
		return nil
	}
	return o.buffer.Bytes
}

func (o *output) truncate() {
	if o.buffer != nil {
		o.buffer.Bytes = o.buffer.Bytes[:0]
	}
}

// take hands the buffer over.
func (o *output) take() *buffer.Buffer {
	taken := o.buffer
	o.buffer = nil
	return taken
}

func (o *output) discard() { o.take().Release() }
