package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
)

// maxCalls bounds the requests other than adds that are under way on a link.
// Further ones wait their turn.
const maxCalls = 4096

var errCallTimeout = fmt.Errorf("%w: it did not answer in time", entry.ErrUnavailable)

type sentCall struct {
	kind kind
	// done gets exactly one answer, from whoever takes the call out of link.waiting.
	done chan answer
}

// answer holds an error, or the field that its request asks for.
type answer struct {
	lac     int64
	entries []entry.Entry
	spans   []entry.Span
	err     error
}

func (l *link) call(ctx context.Context, k kind, q *entry.Read) answer {
	if err := ctx.Err(); err != nil {
		return answer{err: err}
	}
	timeout := time.NewTimer(l.peer.pool.config.patience.call)
	defer timeout.Stop()
	select {
	case l.callSlots <- struct{}{}:
		defer func() { <-l.callSlots }()
	case <-ctx.Done():
		return answer{err: ctx.Err()}
	case <-timeout.C:
		return answer{err: errCallTimeout}
	}
	call := sentCall{kind: k, done: make(chan answer, 1)}
	tag, err := l.sendCall(call, q)
	if err != nil {
		return answer{err: err}
	}
	select {
	case a := <-call.done:
		return a
	case <-ctx.Done():
		err = ctx.Err()
	case <-timeout.C:
		err = errCallTimeout
	}
	if _, ok := l.takeCall(tag); ok {
		return answer{err: err}
	}
	return <-call.done
}

func (l *link) sendCall(call sentCall, q *entry.Read) (tag uint64, err error) {
	var scratch [maxRequestHeadBytes]byte
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.ended(); err != nil {
		return 0, err
	}
	l.lastCall++
	l.waiting[l.lastCall] = call
	l.calls.out.put(call.kind, l.lastCall, appendQuery(scratch[:0], q), nil)
	return l.lastCall, nil
}

func (l *link) takeCall(tag uint64) (sentCall, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	call, ok := l.waiting[tag]
	delete(l.waiting, tag)
	return call, ok
}

func (l *link) callAnswered(f frame, frames *frameReader) (err error) {
	var payload *buffer.Buffer
	if f.payloadBytes > 0 {
		if payload, err = frames.payload(f); err != nil {
			return err
		}
		defer payload.Release()
	}
	call, ok := l.takeCall(f.tag)
	if !ok {
		return nil // Its caller has given up.
	}
	a, err := decodeAnswer(call.kind, f, payload)
	if err != nil {
		a = answer{err: fmt.Errorf("%w: %w", entry.ErrUnavailable, err)}
	}
	call.done <- a
	return err
}

func decodeAnswer(asked kind, from frame, payload *buffer.Buffer) (a answer, err error) {
	f := fields{rest: from.head}
	switch {
	case from.kind == kindFailed:
		a.err = decodeError(from.head)
	case asked == kindRead:
		a.entries, err = decodeEntries(from.head, payload)
	case asked == kindHoldings:
		a.spans, err = decodeSpans(from.head)
	case asked == kindFence:
		a.lac = f.int64()
		err = f.end()
	default:
		err = f.end()
	}
	return a, err
}

func (l *link) failCalls(failure error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, call := range l.waiting {
		call.done <- answer{err: failure}
	}
	clear(l.waiting)
}
