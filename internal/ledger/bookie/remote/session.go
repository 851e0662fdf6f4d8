package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
)

const (
	// addOverhead is what an add is taken to cost beside its payload.
	addOverhead = 256
	// A read is charged what it may return, within these bounds. The lower one
	// keeps down the number that run at once.
	minReadCharge, maxReadCharge = 64 << 10, 8 << 20
	// maxBacklogBytes of unsent answers end a connection, whose client asks and does not read.
	maxBacklogBytes = 64 << 20
)

var (
	errTooManyCalls = fmt.Errorf("%w: too many requests are waiting", entry.ErrUnavailable)
	errNotReading   = errors.New("the client does not read its answers")
)

// session is the server's end of one connection.
type session struct {
	server *Server
	frames *frameReader
	out    *outbox
	// reads is this connection's share of the server's budget, of readBytes.
	reads     *buffer.Budget
	readBytes int
	calls     atomic.Int32
	cluster   string // as the last request named it
	tasks     sync.WaitGroup
}

// impatientReader fails a read that gets no byte in time.
type impatientReader struct {
	conn    net.Conn
	silence time.Duration
}

func (r impatientReader) Read(b []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(r.silence)); err != nil {
		return 0, err
	}
	return r.conn.Read(b)
}

// serve returns why the connection ended.
func (s *Server) serve(ctx context.Context, conn net.Conn) error {
	ctx, end := context.WithCancelCause(ctx)
	share := max(s.config.BudgetBytes/readShares, 1)
	c := &session{
		server: s, out: newOutbox(), reads: buffer.NewBudget(share), readBytes: int(share),
		frames: newFrameReader(impatientReader{conn, s.config.clientSilence}, maxRequestHeadBytes),
	}
	c.tasks.Go(func() { end(c.receive(ctx)) })
	c.tasks.Go(func() { end(c.out.run(ctx, conn)) })
	<-ctx.Done()
	conn.Close()
	c.out.close()
	c.tasks.Wait()
	return context.Cause(ctx)
}

func (c *session) receive(ctx context.Context) error {
	for {
		f, err := c.frames.next()
		if err != nil {
			return err
		}
		switch f.kind {
		case kindPing:
			c.out.put(kindPong, f.tag, appendStatus(nil, c.server.status()), nil)
		case kindAdd:
			err = c.add(ctx, f)
		case kindFence, kindRead, kindCheckUnfenced, kindHoldings:
			err = c.startCall(ctx, f)
		default:
			err = fmt.Errorf("%w: kind %d is no request", errBadFrame, f.kind)
		}
		if err != nil {
			return err
		}
		if c.out.backlog() > maxBacklogBytes {
			return errNotReading
		}
	}
}

// add waits for the budget before it reads the payload, which is what slows a
// client down to the pace of the disk.
func (c *session) add(ctx context.Context, f frame) error {
	s := c.server
	add, err := decodeAdd(f, c.cluster)
	if err != nil {
		return err
	}
	c.cluster = add.Cluster
	cost := f.payloadBytes + addOverhead
	if err := s.adds.Acquire(ctx, cost); err != nil {
		return err
	}
	memory, err := c.frames.payload(f)
	if err != nil {
		s.adds.Release(cost)
		return err
	}
	defer memory.Release()
	add.Entry.Payload, add.Entry.Buffer = memory.Bytes, memory
	waiter := servedAdds.Get().(*servedAdd)
	*waiter = servedAdd{session: c, tag: f.tag, cost: cost}
	s.progress.waiting.Add(1)
	if err := s.bookie.Add(add, waiter); err != nil {
		waiter.finish(err)
	}
	return nil
}

// servedAdd is an add that waits for the bookie.
type servedAdd struct {
	session *session
	tag     uint64
	cost    int
}

var servedAdds = sync.Pool{New: func() any { return new(servedAdd) }}

func (a *servedAdd) Added(_ int64, err error) {
	a.session.server.progress.answered.Add(1)
	a.finish(err)
}

func (a *servedAdd) finish(err error) {
	s := a.session.server
	s.progress.waiting.Add(-1)
	s.adds.Release(a.cost)
	a.session.answer(a.tag, nil, err)
	a.session = nil
	servedAdds.Put(a)
}

func (c *session) answer(tag uint64, head []byte, err error) {
	if err != nil {
		c.out.put(kindFailed, tag, encodeError(err), nil)
	} else {
		c.out.put(kindDone, tag, head, nil)
	}
}

// startCall never waits, so that the pings behind a call are answered at once.
func (c *session) startCall(ctx context.Context, f frame) error {
	q, err := decodeQuery(f.head, c.cluster)
	if err != nil {
		return err
	}
	c.cluster = q.Cluster
	// Twice a client's own bound, since the calls that it has given up still run.
	if c.calls.Load() >= 2*maxCalls {
		c.answer(f.tag, nil, errTooManyCalls)
		return nil
	}
	c.calls.Add(1)
	c.tasks.Go(func() {
		defer c.calls.Add(-1)
		c.call(ctx, f.kind, f.tag, q)
	})
	return nil
}

func (c *session) call(ctx context.Context, k kind, tag uint64, q entry.Read) {
	bookie := c.server.bookie
	switch k {
	case kindFence:
		lac, err := bookie.Fence(ctx, q.Target, q.Ledger)
		c.answer(tag, appendInts(nil, lac), err)
	case kindCheckUnfenced:
		c.answer(tag, nil, bookie.CheckUnfenced(ctx, q.Target, q.Ledger))
	case kindHoldings:
		spans, err := bookie.Holdings(ctx, q.Target, q.Ledger, q.Key)
		c.answer(tag, encodeSpans(spans), err)
	case kindRead:
		if err := c.read(ctx, tag, q); err != nil {
			c.answer(tag, nil, err)
		}
	}
}

// read answers, unless it returns an error.
func (c *session) read(ctx context.Context, tag uint64, q entry.Read) error {
	s := c.server
	if q.Fence {
		// Outside the budget, so that the fences of a takeover share one sync.
		if _, err := s.bookie.Fence(ctx, q.Target, q.Ledger); err != nil {
			return err
		}
	}
	charge := min(max(q.MaxBytes, minReadCharge), maxReadCharge, c.readBytes)
	q.MaxBytes = min(q.MaxBytes, charge)
	if err := c.reads.Acquire(ctx, charge); err != nil {
		return err
	}
	if err := s.reads.Acquire(ctx, charge); err != nil {
		c.reads.Release(charge)
		return err
	}
	refund := func() {
		s.reads.Release(charge)
		c.reads.Release(charge)
	}
	entries, err := s.bookie.Read(ctx, q)
	if err != nil {
		refund()
		return err
	}
	defer entry.Release(entries)
	sent := entries[:min(len(entries), maxReadEntries)]
	c.out.put(kindDone, tag, encodeHeaders(sent), refund, sent...)
	return nil
}
