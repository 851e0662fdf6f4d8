package remote

import (
	"context"
	"net"
	"sync"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/rpc"
)

const (
	// inlineBytes is the largest payload that is cheaper to copy than to list
	// as a piece of its own.
	inlineBytes = 256
	// keptBytes is the largest batch whose memory is kept for the next.
	keptBytes = 256 << 10
)

// outbox gathers frames while the write before them is under way, and sends
// them with one vectored write. No timer delays a lone frame.
type outbox struct {
	wake chan struct{}

	mu     sync.Mutex
	next   batch
	closed bool
}

type batch struct {
	// inline is everything but the larger payloads, which go in between.
	inline   []byte
	payloads []payloadAt
	// sent are called once the batch is written or abandoned.
	sent []func()
}

type payloadAt struct {
	offset int
	bytes  []byte
	hold   *buffer.Buffer
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

// put queues a frame whose payload is that of the entries, and holds their
// buffers for as long as it needs them. Sent may be nil. Once the outbox is
// closed, put drops the frame.
func (o *outbox) put(k kind, tag uint64, head []byte, sent func(), entries ...entry.Entry) {
	payloadBytes := entry.PayloadBytes(entries)
	o.mu.Lock()
	defer o.mu.Unlock()
	b := &o.next
	first := len(b.inline) == 0
	b.inline = append(appendPrefix(b.inline, k, tag, len(head), payloadBytes), head...)
	for i := range entries {
		if e := &entries[i]; len(e.Payload) <= inlineBytes {
			b.inline = append(b.inline, e.Payload...)
		} else {
			e.Buffer.Retain()
			b.payloads = append(b.payloads, payloadAt{len(b.inline), e.Payload, e.Buffer})
		}
	}
	if sent != nil {
		b.sent = append(b.sent, sent)
	}
	if o.closed {
		b.finish()
	} else if first {
		pace.Nudge(o.wake)
	}
}

// backlog measures the frames that wait, without their larger payloads.
func (o *outbox) backlog() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.next.inline)
}

// run writes until ctx ends or a write fails.
func (o *outbox) run(ctx context.Context, conn net.Conn) error {
	var b batch
	var pieces net.Buffers
	for {
		select {
		case <-o.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		o.mu.Lock()
		b, o.next = o.next, b
		o.mu.Unlock()
		pieces = b.appendPieces(pieces[:0])
		err := rpc.WriteBuffers(conn, pieces)
		b.finish()
		if err != nil {
			return err
		}
	}
}

// close abandons what waits.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.next.finish()
}

func (b *batch) appendPieces(pieces net.Buffers) net.Buffers {
	from := 0
	for _, p := range b.payloads {
		if p.offset > from {
			pieces = append(pieces, b.inline[from:p.offset])
		}
		pieces, from = append(pieces, p.bytes), p.offset
	}
	if from < len(b.inline) {
		pieces = append(pieces, b.inline[from:])
	}
	return pieces
}

func (b *batch) finish() {
	for _, p := range b.payloads {
		p.hold.Release()
	}
	for _, sent := range b.sent {
		sent()
	}
	clear(b.payloads)
	clear(b.sent)
	if len(b.inline) > keptBytes {
		*b = batch{}
	}
	b.inline, b.payloads, b.sent = b.inline[:0], b.payloads[:0], b.sent[:0]
}
