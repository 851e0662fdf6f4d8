package protocol

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Most tests run in a synctest bubble over pipes. There, time is exact, a write
// blocks until it is read, and "nothing more happens" can be observed.

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { close(l.closed); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

// acksWithDeadline has the fixture apply a Produce request's time-out.
const acksWithDeadline = 7

// work is a Produce request that the test finishes.
type work struct {
	ctx      context.Context
	request  *kmsg.ProduceRequest
	done     chan struct{}
	deadline time.Time
	finish   func()
	reply    func() Reply
	taken    atomic.Int32
}

func (w *work) Done() <-chan struct{} { return w.done }

func (w *work) Deadline() time.Time { return w.deadline }

func (w *work) Reply() Reply {
	w.taken.Add(1)
	return w.reply()
}

// fixture serves ApiVersions and Metadata at once, parks Fetch for its maximum
// wait, and hands each Produce to the test. Tests may add to mux before dialling.
type fixture struct {
	t        *testing.T
	mux      *Mux
	server   *Server
	listener *pipeListener
	started  chan *work
	calls    chan Call // of Metadata and Fetch
	woken    atomic.Int32
	writes   atomic.Int32
}

func run(t *testing.T, config Config, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			t: t, mux: NewMux(), started: make(chan *work, 1000), calls: make(chan Call, 100),
			listener: &pipeListener{conns: make(chan net.Conn, 10), closed: make(chan struct{})},
		}
		f.route()
		config.Mux = f.mux
		f.server = NewServer(config)
		served := make(chan error, 1)
		go func() { served <- f.server.Serve("test", f.listener) }()
		test(t, f)
		if err := errors.Join(f.server.Shutdown(t.Context()), <-served); err != nil {
			t.Error(err)
		}
	})
}

func (f *fixture) route() {
	Handle(f.mux, 0, 4, func(context.Context, *Call, *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
		resp := kmsg.NewPtrApiVersionsResponse()
		resp.ApiKeys = f.mux.Versions()
		return resp
	})
	Handle(f.mux, 1, 12, func(_ context.Context, call *Call, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
		f.calls <- *call
		resp := kmsg.NewPtrMetadataResponse()
		resp.ControllerID = int32(len(req.Topics))
		return resp
	})
	Handle(f.mux, 4, 12, func(ctx context.Context, call *Call, req *kmsg.FetchRequest) *kmsg.FetchResponse {
		f.calls <- *call
		select {
		case <-ctx.Done():
			f.woken.Add(1)
		case <-time.After(time.Duration(req.MaxWaitMillis) * time.Millisecond):
		}
		return kmsg.NewPtrFetchResponse()
	})
	HandlePipelined(f.mux, 3, 9, func(ctx context.Context, _ *Call, req *kmsg.ProduceRequest) Pending {
		w := &work{ctx: ctx, request: req, done: make(chan struct{})}
		if req.Acks == acksWithDeadline {
			w.deadline = time.Now().Add(time.Duration(req.TimeoutMillis) * time.Millisecond)
		}
		w.finish = sync.OnceFunc(func() { close(w.done) })
		w.reply = func() Reply { return Reply{Body: kmsg.NewPtrProduceResponse()} }
		f.started <- w
		return w
	})
}

// takeStarted returns the Produce requests that can start as things stand.
func (f *fixture) takeStarted(want int) []*work {
	f.t.Helper()
	synctest.Wait()
	if len(f.started) != want {
		f.t.Fatalf("%d requests have started, want %d", len(f.started), want)
	}
	started := make([]*work, want)
	for i := range started {
		started[i] = <-f.started
	}
	return started
}

func finishAll(started []*work) {
	for _, w := range started {
		w.finish()
	}
}

type client struct {
	t      testing.TB
	conn   net.Conn
	outbox chan []byte
}

func (f *fixture) dial() *client {
	ours, theirs := net.Pipe()
	f.listener.conns <- countingConn{theirs, &f.writes}
	return newClient(f.t, ours)
}

func newClient(t testing.TB, conn net.Conn) *client {
	c := &client{t: t, conn: conn, outbox: make(chan []byte, 1000)}
	go func() {
		for b := range c.outbox {
			_, _ = conn.Write(b) // a failure shows as a missing reply
		}
	}()
	t.Cleanup(func() {
		_ = conn.Close()
		close(c.outbox)
	})
	return c
}

func encode(id int32, req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, req, id)
}

func (c *client) send(id int32, req kmsg.Request) { c.outbox <- encode(id, req) }

// receive returns what follows the correlation id, which must be id.
func (c *client) receive(id int32) []byte {
	c.t.Helper()
	var header struct{ Size, ID int32 }
	if err := binary.Read(c.conn, binary.BigEndian, &header); err != nil || header.ID != id {
		c.t.Fatalf("waiting for reply %d, got %+v, %v", id, header, err)
	}
	rest := make([]byte, header.Size-4)
	if _, err := io.ReadFull(c.conn, rest); err != nil {
		c.t.Fatal(err)
	}
	return rest
}

func (c *client) expectRead(want error) {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	if n, err := c.conn.Read(make([]byte, 1)); !errors.Is(err, want) {
		c.t.Fatalf("read %d bytes and %v, want %v", n, err, want)
	}
	_ = c.conn.SetReadDeadline(time.Time{})
}

func (c *client) expectClosed()  { c.t.Helper(); c.expectRead(io.EOF) }
func (c *client) expectSilence() { c.t.Helper(); c.expectRead(os.ErrDeadlineExceeded) }

func (c *client) expectServed() {
	c.t.Helper()
	c.send(77, kmsg.NewPtrApiVersionsRequest())
	c.receive(77)
}

func metadata(version int16, topics int) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Version: version, Topics: make([]kmsg.MetadataRequestTopic, topics)}
}

func fetch(wait time.Duration) *kmsg.FetchRequest {
	return &kmsg.FetchRequest{Version: 4, MaxWaitMillis: int32(wait.Milliseconds())}
}

func produce(records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func (w *work) records() []byte { return w.request.Topics[0].Partitions[0].Records }

func framed(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

// finishEverything stands in for the test until the server has stopped.
func (f *fixture) finishEverything() (stopServer func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case w := <-f.started:
				w.finish()
			case <-f.calls:
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		_ = f.server.Shutdown(f.t.Context())
		close(stopped)
	}
}

func (c *client) discardReplies() { _, _ = io.Copy(io.Discard, c.conn) }

func panicLog() (*zap.Logger, *observer.ObservedLogs) {
	core, logs := observer.New(zap.ErrorLevel)
	return zap.New(core), logs
}
