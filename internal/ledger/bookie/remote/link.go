package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/fifo"
	"github.com/quiremq/quire/internal/rpc"
)

const warningInterval = time.Minute

var errNoAddress = errors.New("it has no address")

// link is one attempt to stay in touch with a bookie: two connections that
// live and end together. Adds have one to themselves, so that no read holds them
// up, and so that a server which has stopped taking them still answers pings.
type link struct {
	peer        *peer
	adds, calls lane
	callSlots   chan struct{}
	ctx         context.Context
	end         context.CancelCauseFunc
	// failure is set under mu, and is what every request gets from then on.
	failure atomic.Pointer[error]
	// overflowed says that an add has been refused for the bytes queued.
	overflowed atomic.Bool

	mu sync.Mutex
	// unanswered are the adds from the oldest without an answer, whose tag is firstAdd.
	unanswered  fifo.Queue[sentAdd]
	firstAdd    uint64
	queuedBytes int64
	waiting     map[uint64]sentCall
	lastCall    uint64
}

// lane is one connection of a link.
type lane struct {
	out *outbox
	// heard is set when bytes arrive, and cleared by the watchdog.
	heard atomic.Bool
}

func newLink(b *peer) *link {
	l := &link{
		peer: b, adds: lane{out: newOutbox()}, calls: lane{out: newOutbox()},
		callSlots: make(chan struct{}, maxCalls), waiting: make(map[uint64]sentCall),
	}
	l.ctx, l.end = context.WithCancelCause(b.pool.ctx)
	return l
}

// ended returns nil while the link takes requests.
func (l *link) ended() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// run returns why the link ended, once it has failed what was outstanding.
func (l *link) run() error {
	var lanes sync.WaitGroup
	if address := l.peer.pool.config.Address(l.peer.id); address == "" {
		l.end(errNoAddress)
	} else {
		lanes.Go(func() { l.carry(address, &l.adds, l.addAnswered) })
		lanes.Go(func() { l.carry(address, &l.calls, l.callAnswered) })
		l.end(l.watch())
	}
	cause := context.Cause(l.ctx)
	failure := fmt.Errorf("%w: bookie %s: %w", entry.ErrUnavailable, Recipient(l.peer.id), cause)
	l.mu.Lock()
	l.failure.Store(&failure)
	l.mu.Unlock()

	// A caller may reuse a payload once it has its answer, so the writers stop first.
	lanes.Wait()
	l.adds.out.close()
	l.calls.out.close()
	l.failCalls(failure)
	l.failAdds(failure)
	return cause
}

// carry runs one lane until the link ends.
func (l *link) carry(address string, ln *lane, answered func(frame, *frameReader) error) {
	conn, err := l.peer.pool.config.Dialer.Dial(l.ctx, address, rpc.Entries, Recipient(l.peer.id))
	if err != nil {
		l.end(err)
		return
	}
	ln.heard.Store(true)
	ln.ping()
	var tasks sync.WaitGroup
	tasks.Go(func() { l.end(ln.out.run(l.ctx, conn)) })
	tasks.Go(func() { l.end(l.receive(notingReader{conn, &ln.heard}, answered)) })
	<-l.ctx.Done()
	conn.Close()
	tasks.Wait()
}

func (ln *lane) ping() { ln.out.put(kindPing, 0, nil, nil) }

// notingReader counts any byte as a sign of life, since one frame may take long.
type notingReader struct {
	from  io.Reader
	heard *atomic.Bool
}

func (r notingReader) Read(b []byte) (int, error) {
	n, err := r.from.Read(b)
	if n > 0 {
		r.heard.Store(true)
	}
	return n, err
}

func (l *link) receive(from io.Reader, answered func(frame, *frameReader) error) error {
	frames := newFrameReader(from, maxAnswerHeadBytes)
	for {
		f, err := frames.next()
		if errors.Is(err, io.EOF) {
			return errors.New("it closed the connection")
		}
		if err != nil {
			return err
		}
		switch f.kind {
		case kindPong:
			var s status
			if s, err = decodeStatus(f.head); err == nil {
				l.peer.heard(l, s)
			}
		case kindDone, kindFailed:
			err = answered(f, frames)
		default:
			err = fmt.Errorf("%w: kind %d is no answer", errBadFrame, f.kind)
		}
		if err != nil {
			return err
		}
	}
}

// watch pings, and returns once the link has ended or should.
func (l *link) watch() error {
	config := &l.peer.pool.config
	dog := watchdog{patience: config.patience}
	ticker := time.NewTicker(config.patience.tick)
	defer ticker.Stop()
	var warned time.Time
	for {
		select {
		case <-ticker.C:
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		}
		if config.Address(l.peer.id) == "" {
			return errNoAddress
		}
		seen := sighting{heardOnAdds: l.adds.heard.Swap(false), heardOnCalls: l.calls.heard.Swap(false)}
		seen.oldestAdd, seen.oldestAddBytes = l.oldestAdd()
		if err := dog.step(seen); err != nil {
			return err
		}
		if l.overflowed.Swap(false) && time.Since(warned) > warningInterval {
			warned = time.Now()
			l.peer.log.Warn("a bookie has fallen behind, and writes pass it by", zap.Int64("queued_bytes", config.QueueBytes))
		}
		l.adds.ping()
		l.calls.ping()
	}
}
