package protocol

import (
	"context"
	"errors"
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

var errNoSeat = errors.New("its namespace has as many connections as it may: see max.connections and --memory")

// tab is what one connection has of the server's memory, beside its frames.
type tab struct {
	server      *Server
	socket      net.Conn
	stopReading func()
	// party is empty until the login.
	party string
	work  hold
}

// endLogin takes the client out of the lobby, and has it count against its party from now on.
func (c *conn) endLogin() error {
	c.guest.leave()
	c.guest = nil
	liftRation(c.socket)
	party := c.call.Session.Party()
	if !c.server.seats.assign(party) {
		return fmt.Errorf("%w: %w", errBadRequest, errNoSeat)
	}
	c.tab.party = party
	c.frames.SendFor(party)
	return nil
}

func (t *tab) close() { t.server.seats.unassign(t.party) }

func (t *tab) evict(why error) {
	cutOff(t.server.config.Log, t.socket, why)
	t.stopReading()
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
func (t *tab) awaitWork(ctx context.Context, bytes int) error {
	if bytes <= ownWorkBytes {
		return nil
	}
	return t.server.work.await(ctx, &t.work, t, int64(bytes))
}

func (t *tab) endWork() { t.server.work.release(&t.work) }

// holdUnsent counts an outbox that has just had a reply added, until endUnsent.
func (t *tab) holdUnsent(out *outbox, added Reply) {
	if out.size() > ownReplyBytes {
		t.server.unsent.force(&out.hold, t, cap(out.encoded)-out.counted, added.Segments)
		out.counted = cap(out.encoded)
	}
}

func (t *tab) endUnsent(out *outbox) { t.server.unsent.release(&out.hold) }
