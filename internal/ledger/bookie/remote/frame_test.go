package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/rpc"
)

func encodeFrame(k kind, tag uint64, head, payload []byte) []byte {
	return slices.Concat(appendPrefix(nil, k, tag, len(head), len(payload)), head, payload)
}

// awaitHangUp sends bytes to the server, and waits for it to close the connection.
func (r *rig) awaitHangUp(sent []byte) {
	r.t.Helper()
	conn, err := r.dialer.Dial(r.t.Context(), r.port.Addr().String(), rpc.Entries, Recipient(r.target.Bookie))
	must(r.t, err)
	defer conn.Close()
	must(r.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	if _, err = conn.Write(sent); err == nil {
		_, err = io.ReadAll(conn)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Errorf("the server kept the connection after %q", sent)
	}
}

func TestBadFramesEndOnlyTheirConnection(t *testing.T) {
	r := newRig(t, options{})
	b := r.reach()
	add := appendAdd(nil, &entry.Add{Target: r.target, Entry: testEntry(1, 0, 10)})
	for _, bad := range [][]byte{
		appendPrefix(nil, kindAdd, 0, len(add), entry.MaxPayloadBytes+1),
		appendPrefix(nil, kindRead, 0, maxRequestHeadBytes+1, 0),
		appendPrefix(nil, kindPing, 0, 0, 1),
		encodeFrame(kindDone, 0, nil, nil),
		encodeFrame(kindAdd, 0, add, make([]byte, 9)),
		encodeFrame(kindAdd, 0, add[:len(add)-1], make([]byte, 10)),
		encodeFrame(kindFence, 0, nil, nil),
	} {
		r.awaitHangUp(bad)
	}
	must(t, r.add(b, testEntry(1, 0, 10)))
}

// said is a client that has sent all that it will.
type said struct {
	net.Conn
	from io.Reader
}

func (s said) Read(b []byte) (int, error)    { return s.from.Read(b) }
func (said) Write(b []byte) (int, error)     { return len(b), nil }
func (said) SetReadDeadline(time.Time) error { return nil }
func (said) Close() error                    { return nil }

// refusingBookie has nothing and takes nothing.
type refusingBookie struct{}

func (refusingBookie) Add(entry.Add, entry.AddWaiter) error { return entry.ErrFull }
func (refusingBookie) HasRoom() bool                        { return false }
func (refusingBookie) FreeBytes() int64                     { return 0 }

func (refusingBookie) Fence(context.Context, entry.Target, uint64) (int64, error) {
	return entry.None, nil
}

func (refusingBookie) Read(context.Context, entry.Read) ([]entry.Entry, error) {
	return nil, entry.ErrNoSuchEntry
}

func (refusingBookie) CheckUnfenced(context.Context, entry.Target, uint64) error { return nil }

func (refusingBookie) Holdings(context.Context, entry.Target, uint64, int64) ([]entry.Span, error) {
	return nil, nil
}

func FuzzRequests(f *testing.F) {
	target := entry.Target{Cluster: testCluster, Bookie: 1}
	add := entry.Add{Target: target, Entry: testEntry(1, 0, 10)}
	f.Add(append(encodeFrame(kindAdd, 0, appendAdd(nil, &add), add.Entry.Payload), encodeFrame(kindPing, 0, nil, nil)...))
	for _, k := range []kind{kindFence, kindRead, kindCheckUnfenced, kindHoldings} {
		f.Add(encodeFrame(k, 1, appendQuery(nil, &entry.Read{Target: target, Ledger: 1, MaxBytes: -1}), nil))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		const budget = 1 << 20
		s := &Server{config: ServerConfig{BudgetBytes: budget}, bookie: refusingBookie{}, adds: buffer.NewBudget(budget), reads: buffer.NewBudget(budget)}
		_ = s.serve(t.Context(), said{from: bytes.NewReader(sent)})
		if !s.adds.TryAcquire(budget) || !s.reads.TryAcquire(budget) || s.progress.waiting.Load() != 0 {
			t.Error("a connection that has ended still holds something")
		}
	})
}

func FuzzAnswers(f *testing.F) {
	e := testEntry(1, 0, 10)
	f.Add(slices.Concat(
		encodeFrame(kindPong, 0, appendStatus(nil, status{}), nil),
		encodeFrame(kindDone, 1, appendInts(nil, 5), nil),
		encodeFrame(kindDone, 2, encodeHeaders([]entry.Entry{e}), e.Payload),
		encodeFrame(kindFailed, 3, encodeError(entry.ErrFenced), nil),
		encodeFrame(kindDone, 4, encodeSpans([]entry.Span{{}}), nil),
	))
	f.Add(slices.Concat(encodeFrame(kindDone, 1, nil, nil), encodeFrame(kindFailed, 0, nil, nil), encodeFrame(kindDone, 1, nil, nil)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		b := &peer{pool: NewPool(PoolConfig{})}
		defer b.pool.Close()
		l := newLink(b)
		b.link.Store(l)
		adds := make(outcomes, 3)
		for range 2 {
			must(t, l.add(&entry.Add{Entry: e}, adds))
		}
		var calls []sentCall
		for _, k := range []kind{kindFence, kindRead, kindCheckUnfenced, kindHoldings} {
			calls = append(calls, sentCall{kind: k, done: make(chan answer, 2)})
			_, err := l.sendCall(calls[len(calls)-1], &entry.Read{})
			must(t, err)
		}
		_ = l.receive(bytes.NewReader(sent), l.addAnswered)
		_ = l.receive(bytes.NewReader(sent), l.callAnswered)
		l.failAdds(entry.ErrUnavailable)
		l.failCalls(entry.ErrUnavailable)
		if len(adds) != 2 {
			t.Errorf("2 adds got %d answers", len(adds))
		}
		for _, call := range calls {
			if len(call.done) != 1 {
				t.Fatalf("a call got %d answers", len(call.done))
			}
			a := <-call.done
			if call.kind == kindRead && (a.err == nil) == (len(a.entries) == 0) {
				t.Errorf("a read gave %d entries and %v", len(a.entries), a.err)
			}
			entry.Release(a.entries)
		}
	})
}
