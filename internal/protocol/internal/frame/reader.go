package frame

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/buffer"
)

const (
	prefixSize = 4
	// An idle connection waits on idleSize bytes of its own, enough for most
	// requests that carry no records. A busy one borrows readAheadSize.
	idleSize      = 256
	readAheadSize = 16 << 10

	// stallTimeout is the time allowed for each stage of a frame: its start,
	// and then every doubling. Clients give up on a request after about as long.
	stallTimeout = 30 * time.Second
	// watchDelay spares requests that do not park the cost of being watched.
	watchDelay = 50 * time.Millisecond
)

var (
	// ErrIdle means that no frame began in time. The Reader remains usable.
	ErrIdle = errors.New("the connection is idle")
	// ErrStalled means that a frame began and did not go on fast enough.
	ErrStalled = errors.New("the client is too slow in sending a request")
)

// Reader reads one connection's frames: Next, optionally Peek, then Read.
type Reader struct {
	ctx    context.Context
	socket net.Conn
	budget *Budget

	space      []byte // idle[:] or borrowed.Bytes
	start, end int    // space[start:end] has been read ahead
	borrowed   *buffer.Buffer
	idle       [idleSize]byte
	party      string
	largest    int // of the frames that arrived whole

	gone       func()
	watchTimer *time.Timer
	watching   sync.WaitGroup

	stopInterrupt func() bool
	interrupting  sync.WaitGroup
}

// NewReader returns a Reader that fails once ctx ends. It calls gone if the
// client leaves between Watch and Unwatch.
func NewReader(ctx context.Context, socket net.Conn, budget *Budget, gone func()) *Reader {
	r := &Reader{ctx: ctx, socket: socket, budget: budget, gone: gone}
	r.space = r.idle[:]
	r.interrupting.Add(1)
	r.stopInterrupt = context.AfterFunc(ctx, func() {
		defer r.interrupting.Done()
		r.interrupt()
	})
	return r
}

// SendFor has the frames from now on count against a party.
func (r *Reader) SendFor(party string) { r.party = party }

// Close frees the Reader's memory and leaves the socket to the caller.
func (r *Reader) Close() {
	if !r.stopInterrupt() {
		r.interrupting.Wait()
	}
	r.consume(r.buffered())
}

// Buffered reports whether input has been read ahead.
func (r *Reader) Buffered() bool { return r.buffered() > 0 }

// Next waits for a frame, and returns the size that it claims.
func (r *Reader) Next(idleTimeout time.Duration) (int, error) {
	if err := r.fill(1, idleTimeout); errors.Is(err, ErrStalled) {
		return 0, ErrIdle
	} else if err != nil {
		return 0, err
	}
	prefix, err := r.Peek(prefixSize)
	if err != nil {
		return 0, err
	}
	size := int32(binary.BigEndian.Uint32(prefix))
	r.consume(prefixSize)
	return int(size), nil
}

// Peek returns the next few bytes, which are valid until the next call.
func (r *Reader) Peek(n int) ([]byte, error) {
	if err := r.fill(n, stallTimeout); err != nil {
		return nil, err
	}
	return r.space[r.start : r.start+n], nil
}

// Read returns the frame that Next announced. A small frame takes budget only if
// the caller means to queue it, so a backlog of those delays no other request.
func (r *Reader) Read(size int, queued bool) (Frame, error) {
	if err := r.ctx.Err(); err != nil {
		return Frame{}, err
	}
	head, err := r.Peek(min(size, readAheadSize))
	if err != nil {
		return Frame{}, err
	}
	if size > readAheadSize {
		return r.readLarge(size)
	}
	var f Frame
	if queued {
		if err := r.budget.small.Acquire(r.ctx, size); err != nil {
			return Frame{}, err
		}
		f.small, f.smallBytes = r.budget.small, size
	}
	f.Buffer = buffer.Get(size)
	r.consume(copy(f.Buffer.Bytes, head))
	return f, nil
}

// Watch looks out for the client leaving while the caller does something else.
// The Reader must not be used until Unwatch. A client that leaves behind more
// requests than can be read ahead goes unnoticed.
func (r *Reader) Watch() {
	// Cleared here, as in watch it could undo the interruption by Unwatch.
	_ = r.setDeadline(time.Time{})
	r.watching.Add(1)
	if r.watchTimer == nil {
		r.watchTimer = time.AfterFunc(watchDelay, r.watch)
	} else {
		r.watchTimer.Reset(watchDelay)
	}
}

// Unwatch ends Watch.
func (r *Reader) Unwatch() {
	if r.watchTimer.Stop() {
		r.watching.Done()
		return
	}
	r.interrupt()
	r.watching.Wait()
}

func (r *Reader) watch() {
	defer r.watching.Done()
	for r.buffered() < readAheadSize {
		if err := r.readAhead(); err != nil {
			if !isTimeout(err) {
				r.gone()
			}
			return
		}
	}
}

// fill reads until n bytes are buffered.
func (r *Reader) fill(n int, timeout time.Duration) error {
	if r.buffered() >= n {
		return nil
	}
	err := r.setDeadline(time.Now().Add(timeout))
	for err == nil && r.buffered() < n {
		err = r.readAhead()
	}
	if !isTimeout(err) {
		return err
	}
	if err := r.ctx.Err(); err != nil {
		return err
	}
	return ErrStalled
}

// readAhead reads once. It borrows a buffer only when its own has been filled.
func (r *Reader) readAhead() error {
	if r.end == len(r.space) {
		unread := r.space[r.start:r.end]
		if r.borrowed == nil {
			r.borrowed = buffer.Get(readAheadSize)
			r.space = r.borrowed.Bytes
		}
		r.start, r.end = 0, copy(r.space, unread)
	}
	n, err := r.socket.Read(r.space[r.end:])
	r.end += n
	if n > 0 {
		return nil // an error will come again
	}
	return err
}

func (r *Reader) buffered() int { return r.end - r.start }

func (r *Reader) consume(n int) {
	r.start += n
	if r.start == r.end {
		r.borrowed.Release()
		r.space, r.start, r.end, r.borrowed = r.idle[:], 0, 0, nil
	}
}

// setDeadline looks at the context afterwards, in case it has just undone the
// interruption that the context's end causes.
func (r *Reader) setDeadline(deadline time.Time) error {
	if err := r.socket.SetReadDeadline(deadline); err != nil {
		return err
	}
	return r.ctx.Err()
}

func (r *Reader) interrupt() { _ = r.socket.SetReadDeadline(time.Unix(1, 0)) }

func isTimeout(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
