package protocol

import (
	"encoding/binary"
	"net"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/vectored"
)

const (
	// A client has writeTimeout to take a write, and a second more for each
	// slowestWriteRate bytes in it.
	writeTimeout     = 30 * time.Second
	slowestWriteRate = 1 << 20

	maxPooledOutboxBytes = 1 << 20
)

var idleOutboxes = sync.Pool{New: func() any { return new(outbox) }}

// outbox gathers replies for one write. Encoded replies lie end to end in one
// buffer, which is cut wherever a handler's own segments go between them.
type outbox struct {
	encoded      []byte
	cut          int // encoded[:cut] is in vector
	vector       [][]byte
	segmentBytes int
	releases     []func()
	hold         hold
	counted      int         // how much of encoded the hold has
	unwritten    net.Buffers // a field, since a variable would escape
}

func newOutbox() *outbox { return idleOutboxes.Get().(*outbox) }

func (o *outbox) size() int { return len(o.encoded) + o.segmentBytes }

// add leaves the outbox as it was if encoding panics.
func (o *outbox) add(header replyHeader, reply Reply) {
	if reply.Body == nil && reply.Segments == nil {
		return
	}
	start, sizeBefore := len(o.encoded), o.size()
	encoded := binary.BigEndian.AppendUint32(o.encoded, 0) // the length, once known
	if !header.bare {
		encoded = binary.BigEndian.AppendUint32(encoded, uint32(header.correlationID))
	}
	if header.tagged {
		encoded = append(encoded, 0)
	}
	if reply.Body != nil {
		reply.Body.SetVersion(header.version)
		o.encoded = reply.Body.AppendTo(encoded)
	} else {
		o.encoded = encoded
		o.cutEncoded()
		o.vector = append(o.vector, reply.Segments...)
		for _, segment := range reply.Segments {
			o.segmentBytes += len(segment)
		}
	}
	binary.BigEndian.PutUint32(o.encoded[start:], uint32(o.size()-sizeBefore-4))
}

func (o *outbox) cutEncoded() {
	if o.cut < len(o.encoded) {
		o.vector = append(o.vector, o.encoded[o.cut:])
		o.cut = len(o.encoded)
	}
}

func (o *outbox) writeTo(socket net.Conn) error {
	if o.size() == 0 {
		return nil
	}
	timeout := writeTimeout + time.Duration(o.size()/slowestWriteRate)*time.Second
	if err := socket.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	o.cutEncoded()
	o.unwritten = o.vector
	return vectored.Write(socket, &o.unwritten)
}

func (o *outbox) recycle() {
	if cap(o.encoded) > maxPooledOutboxBytes {
		return
	}
	clear(o.vector)
	clear(o.releases)
	*o = outbox{encoded: o.encoded[:0], vector: o.vector[:0], releases: o.releases[:0]}
	idleOutboxes.Put(o)
}
