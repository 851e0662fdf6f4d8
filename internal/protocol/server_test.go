package protocol

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestIdleConnectionIsClosedUnlessARequestIsInFlight(t *testing.T) {
	run(t, Config{IdleTimeout: time.Minute}, func(t *testing.T, f *fixture) {
		idle, busy := f.dial(), f.dial()
		busy.send(1, produce(nil))
		time.Sleep(59 * time.Second)
		idle.expectSilence()
		time.Sleep(2 * time.Second)
		idle.expectClosed()
		finishAll(f.takeStarted(1))
		busy.receive(1)
		busy.expectServed()
	})
}

func TestClientsOverTheLimitWaitForAPlace(t *testing.T) {
	run(t, Config{Connections: func() ConnectionLimits { return ConnectionLimits{Total: 1, PerAddress: 2} }}, func(t *testing.T, f *fixture) {
		first, second := f.dial(), f.dial()
		first.expectServed()
		second.send(1, metadata(1, 0))
		second.expectSilence()
		_ = first.conn.Close()
		second.receive(1)
	})
}

func TestShutdownWakesTheParkedAndAnswersWhatHasStarted(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		idle, parked, producer := f.dial(), f.dial(), f.dial()
		parked.send(1, fetch(time.Hour))
		producer.send(1, produce(nil))
		w := f.takeStarted(1)[0]

		stopped := make(chan error, 1)
		go func() { stopped <- f.server.Shutdown(t.Context()) }()
		idle.expectClosed()
		parked.receive(1)
		parked.expectClosed()
		producer.send(2, produce(nil))
		if f.takeStarted(0); len(stopped) > 0 || w.ctx.Err() != nil || f.woken.Load() != 1 {
			t.Fatal("the produce should go on, and the fetch be woken")
		}
		w.finish()
		producer.receive(1)
		producer.expectClosed()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
}

func TestShutdownGivesUpWhenItsContextEnds(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.send(1, produce(nil))
		w := f.takeStarted(1)[0]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || w.ctx.Err() == nil {
			t.Errorf("got %v, and the handler's context has %v", err, w.ctx.Err())
		}
		c.expectClosed()
		w.finish()
	})
}

type flakyListener struct {
	net.Listener
	failures int
}

func (l *flakyListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, errors.New("too many open files")
	}
	return l.Listener.Accept()
}

func TestServeOutlastsFailuresToAccept(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		f.listener = secondListener(f, 20)
		f.dial().expectServed()
	})
}

func secondListener(f *fixture, failures int) *pipeListener {
	synctest.Wait()
	l := &pipeListener{conns: make(chan net.Conn, 1), closed: make(chan struct{})}
	go func() { _ = f.server.Serve("second", &flakyListener{l, failures}) }()
	return l
}

type finished struct{ reply Reply }

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (*finished) Done() <-chan struct{} { return closedChannel }
func (*finished) Deadline() time.Time   { return time.Time{} }
func (f *finished) Reply() Reply        { return f.reply }

// sink serves Produce over TCP with a handler that allocates nothing.
func sink(tb testing.TB) (addr string) {
	mux, pending := NewMux(), &finished{Reply{Segments: [][]byte{[]byte("ok")}}}
	HandlePipelined(mux, 9, 9, func(context.Context, *Call, *kmsg.ProduceRequest) Pending { return pending })
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	server := NewServer(Config{Mux: mux})
	go func() { _ = server.Serve("tcp", l) }()
	tb.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	return l.Addr().String()
}

// roundTrips returns a function that sends depth requests and reads the replies.
func roundTrips(tb testing.TB, addr string, size, depth int) func() {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = conn.Close() })
	var requests []byte
	for id := range int32(depth) {
		requests = append(requests, encode(id, produce(make([]byte, size)))...)
	}
	reader, reply := bufio.NewReader(conn), make([]byte, 11)
	return func() {
		if _, err := conn.Write(requests); err != nil {
			tb.Fatal(err)
		}
		for id := range uint32(depth) {
			if _, err := io.ReadFull(reader, reply); err != nil || binary.BigEndian.Uint32(reply[4:]) != id {
				tb.Fatalf("reply %d is %x, %v", id, reply, err)
			}
		}
	}
}

func TestARequestCostsFewAllocations(t *testing.T) {
	for _, size := range []int{100, 1 << 20} {
		trip, least := roundTrips(t, sink(t), size, 1), 1e9
		for range 30 { // the least of several, since a pool may drop a buffer at any time
			least = min(least, testing.AllocsPerRun(1, trip))
		}
		// The decoded request accounts for three, or five under the race detector.
		if least > 10 {
			t.Errorf("%v allocations for a request of %d bytes", least, size)
		}
	}
}

func TestIdleConnectionsHoldOneGoroutineAndLittleHeap(t *testing.T) {
	measure := func() (goroutines, heap int) {
		synctest.Wait()
		runtime.GC()
		runtime.GC() // the second empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return runtime.NumGoroutine(), int(stats.HeapAlloc)
	}
	run(t, Config{}, func(t *testing.T, f *fixture) {
		const count = 500
		defer f.finishEverything()()
		request := encode(1, produce(make([]byte, 20<<10)))
		goroutinesBefore, heapBefore := measure()
		for range count {
			ours, theirs := net.Pipe()
			f.listener.conns <- theirs
			_, _ = ours.Write(request)
			(&client{t: t, conn: ours}).receive(1)
		}
		goroutines, heap := measure()
		if goroutines-goroutinesBefore > count+10 || (heap-heapBefore)/count > 6<<10 {
			t.Errorf("%d connections, pipes included, hold %d goroutines and %d bytes each", count, goroutines-goroutinesBefore, (heap-heapBefore)/count)
		}
	})
}

func BenchmarkProduceOverTCP(b *testing.B) {
	for _, tc := range []struct{ size, depth int }{{100, 1}, {100, 64}, {1 << 20, 4}} {
		b.Run(fmt.Sprintf("%dB/depth%d", tc.size, tc.depth), func(b *testing.B) {
			trip := roundTrips(b, sink(b), tc.size, tc.depth)
			b.SetBytes(int64(tc.size * tc.depth))
			b.ReportAllocs()
			for b.Loop() {
				trip()
			}
		})
	}
}

func TestShutdownResetsAConnectionThatIsStillNew(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	mux := NewMux()
	Handle(mux, 0, 0, func(context.Context, *Call, *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
		return kmsg.NewPtrApiVersionsResponse()
	})
	server := NewServer(Config{Mux: mux})
	go func() { _ = server.Serve("PLAINTEXT", listener) }()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	c := newClient(t, conn)
	c.send(1, kmsg.NewPtrApiVersionsRequest())
	c.receive(1)
	if err := server.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.expectRead(syscall.ECONNRESET)
}
