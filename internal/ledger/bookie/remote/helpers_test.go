package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testCluster = "cluster"
	never       = time.Hour
	testTimeout = time.Minute
)

// allOpen is metadata in which every ledger is open.
type allOpen struct{}

func (allOpen) Index() uint64                        { return 1 }
func (allOpen) ClusterID() string                    { return testCluster }
func (allOpen) Uncertain(uint64) bool                { return false }
func (allOpen) Released(uint64, entry.BookieID) bool { return false }

// gate lets goroutines pass, except while it is shut.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while open
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened = make(chan struct{})
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

func (g *gate) pass() {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		<-opened
	}
}

// gatedBookie is a real bookie whose answers a test can hold back.
type gatedBookie struct {
	*bookie.Bookie
	acks, reads         gate
	addsSeen, readsSeen atomic.Int64
}

type waiterFunc func(int64, error)

func (f waiterFunc) Added(id int64, err error) { f(id, err) }

func (b *gatedBookie) Add(add entry.Add, waiter entry.AddWaiter) error {
	b.addsSeen.Add(1)
	return b.Bookie.Add(add, waiterFunc(func(id int64, err error) {
		b.acks.pass()
		waiter.Added(id, err)
	}))
}

func (b *gatedBookie) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	b.readsSeen.Add(1)
	b.reads.pass()
	return b.Bookie.Read(ctx, read)
}

type options struct {
	secret       string
	maxDiskBytes int64
	server       ServerConfig
	queueBytes   int64
	// patience is endless where it is not set, so that a slow machine fails no test.
	patience patience
}

// rig is a pool, a network and a served bookie.
type rig struct {
	options
	t      testing.TB
	bookie *gatedBookie
	target entry.Target
	port   *rpc.Port
	served *Server
	dialer *rpc.Dialer
	pool   *Pool
	// address is what the pool is told.
	address          atomic.Value
	toBookie, toPool gate
}

func newRig(t testing.TB, o options) *rig {
	b, err := bookie.Open(bookie.Config{
		FS: simdisk.New(1), Dir: "/data", Cluster: testCluster, MaxDiskBytes: o.maxDiskBytes,
		Metadata: func() bookie.MetadataView { return allOpen{} },
	})
	must(t, err)
	o.server.clientSilence = cmp.Or(o.server.clientSilence, never)
	r := &rig{options: o, t: t, bookie: &gatedBookie{Bookie: b}}
	r.target = entry.Target{Cluster: testCluster, Bookie: b.ID(), AuthorizedAt: 1}
	r.serve()
	r.dialer = r.port.NewDialer()
	r.dialer.SetCluster(testCluster)
	r.pool = r.newPool()
	t.Cleanup(func() {
		for _, g := range []*gate{&r.toBookie, &r.toPool, &r.bookie.acks, &r.bookie.reads} {
			g.open()
		}
		r.dialer.Close()
		r.stop()
		b.Close()
	})
	return r
}

func (r *rig) newPool() *Pool {
	p := r.patience
	pool := NewPool(PoolConfig{
		Dialer: r.dialer, QueueBytes: r.queueBytes,
		Address:  func(entry.BookieID) string { return r.address.Load().(string) },
		patience: patience{20 * time.Millisecond, cmp.Or(p.silence, never), cmp.Or(p.stall, never), cmp.Or(p.call, never)},
	})
	r.t.Cleanup(pool.Close)
	return pool
}

// serve puts the bookie on a new port.
func (r *rig) serve() {
	port, err := rpc.Listen(rpc.Config{Listen: "127.0.0.1:0", Secret: []byte(r.secret)})
	must(r.t, err)
	port.SetCluster(testCluster)
	r.port, r.served = port, Serve(port.Accept(rpc.Entries, Recipient(r.target.Bookie)), r.bookie, r.server)
	r.address.Store(port.Addr().String())
}

func (r *rig) stop() {
	r.served.Close()
	r.port.Close()
}

// interpose sends later connections through the gates toBookie and toPool.
func (r *rig) interpose() {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.t, err)
	r.t.Cleanup(func() { l.Close() })
	upstream := r.port.Addr().String()
	r.address.Store(l.Addr().String())
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", upstream)
			if err != nil {
				near.Close()
				continue
			}
			go relay(far, near, &r.toBookie)
			go relay(near, far, &r.toPool)
		}
	}()
}

func relay(to, from net.Conn, g *gate) {
	defer to.Close()
	b := make([]byte, 32<<10)
	for {
		n, err := from.Read(b)
		g.pass()
		if _, writeErr := to.Write(b[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func (r *rig) get() entry.Bookie { return r.pool.Get(r.target.Bookie) }

// reach returns the bookie once it has answered through the pool.
func (r *rig) reach() (b entry.Bookie) {
	r.t.Helper()
	eventually(r.t, "the bookie is reached", func() bool {
		b = r.get()
		return b != nil && b.CheckUnfenced(r.t.Context(), r.target, 999) == nil
	})
	return b
}

func (r *rig) awaitUnreachable() {
	r.t.Helper()
	eventually(r.t, "the bookie is unreachable", func() bool { return r.get() == nil })
}

// testEntry has a different value in every field.
func testEntry(ledger uint64, id int64, size int) entry.Entry {
	return entry.Entry{
		Header: entry.Header{
			Ledger: ledger, ID: id, LAC: id - 1, Kind: entry.Data, First: 10 * id, End: 10*id + 10,
			Bytes: 1000 + id, MaxTime: 2000 + id, Checkpoint: entry.None,
		},
		Payload: bytes.Repeat([]byte{byte(ledger), byte(id), 7}, size/3+1)[:size],
	}
}

// outcomes collects the answers to adds.
type outcomes chan error

func (o outcomes) Added(_ int64, err error) { o <- err }

func (o outcomes) next(t testing.TB) error {
	t.Helper()
	select {
	case err := <-o:
		return err
	case <-time.After(testTimeout):
		t.Error("an add got no answer")
		return nil
	}
}

// send adds from a pooled buffer that it lets go of at once, as the writer may.
func (r *rig) send(b entry.Bookie, e entry.Entry, waiter entry.AddWaiter) error {
	e.Buffer = buffer.Get(len(e.Payload))
	defer e.Buffer.Release()
	copy(e.Buffer.Bytes, e.Payload)
	e.Payload = e.Buffer.Bytes
	return b.Add(entry.Add{Target: r.target, Entry: e}, waiter)
}

func (r *rig) add(b entry.Bookie, e entry.Entry) error {
	done := make(outcomes, 1)
	if err := r.send(b, e, done); err != nil {
		return err
	}
	return done.next(r.t)
}

func (r *rig) readOf(ledger uint64, id int64) entry.Read {
	return entry.Read{Target: r.target, Ledger: ledger, Seek: entry.ByID, Key: id, Last: 1 << 40, MaxBytes: 1 << 20}
}

// startRead reads in the background.
func (r *rig) startRead(ctx context.Context, b entry.Bookie, read entry.Read) outcomes {
	done := make(outcomes, 1)
	go func() {
		entries, err := b.Read(ctx, read)
		entry.Release(entries)
		done <- err
	}()
	return done
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantOnly checks that err is one refusal and no other.
func wantOnly(t testing.TB, err, want error) {
	t.Helper()
	for _, refusal := range refusals {
		if errors.Is(err, refusal) != errors.Is(want, refusal) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// awaitIdle checks that nothing is left charged to a budget.
func awaitIdle(t testing.TB, budget *buffer.Budget) {
	t.Helper()
	const all = 1 << 40
	eventually(t, "the budget is free", func() bool { return budget.TryAcquire(all) })
	budget.Release(all)
}
