package protocol

import (
	"context"
	"fmt"
	"net"

	"github.com/quiremq/quire/internal/protocol/internal/layout"
)

const (
	// A connection has this much for a request, and for its replies, without asking. That spares most requests a lock.
	ownWorkBytes  = 32 << 10
	ownReplyBytes = 16 << 10
	// elementBytes is about what a handler and its reply take for each element of a request's lists.
	elementBytes = 128
	maxElements  = 1 << 20
)

// account is what one connection has of the server's memory, beside its frames.
type account struct {
	server      *Server
	socket      net.Conn
	stopReading func()
	// party is empty until the login.
	party string
	work  hold
}

func (a *account) close() { a.server.conns.unassign(a.party) }

func (a *account) evict(why error) {
	cutOff(a.server.config.Log, a.socket, why)
	a.stopReading()
}

// maxFrameBytes is less for an ordinary request, whose strings are copied and then echoed.
func (s *Server) maxFrameBytes(r *route) int {
	if r.pipelined() {
		return int(min(int64(s.config.MaxFrameBytes), s.config.MemoryBytes/8))
	}
	return int(min(int64(s.config.MaxFrameBytes), s.config.MemoryBytes/32))
}

// workBytes returns what a request will take until it is answered or, if it is pipelined, started.
func (s *Server) workBytes(r *route, frameSize int, cost layout.Cost) (int, error) {
	if most := int(min(maxElements, s.config.MemoryBytes/2048)); cost.Elements > most {
		return 0, fmt.Errorf("%w: its lists have %d, and the most is %d", layout.ErrTooComplex, cost.Elements, most)
	}
	bytes := cost.Bytes + elementBytes*cost.Elements
	if !r.pipelined() {
		bytes += 2 * frameSize
	}
	return bytes, nil
}

// awaitWork has the present request hold bytes in all, until endWork.
func (a *account) awaitWork(ctx context.Context, bytes int) error {
	if bytes <= ownWorkBytes {
		return nil
	}
	return a.server.work.await(ctx, &a.work, a, int64(bytes))
}

func (a *account) endWork() { a.server.work.release(&a.work) }

// holdUnsent counts an outbox that has just had a reply added, until endUnsent.
func (a *account) holdUnsent(out *outbox, added Reply) {
	if out.size() > ownReplyBytes {
		a.server.unsent.force(&out.hold, a, cap(out.encoded)-out.counted, added.Segments)
		out.counted = cap(out.encoded)
	}
}

func (a *account) endUnsent(out *outbox) { a.server.unsent.release(&out.hold) }
