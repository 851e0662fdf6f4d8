package ledger

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/ledger/bookie"
	"github.com/quiremq/quire/raftmeta"
	"github.com/quiremq/quire/raftmeta/metatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// faultyBookie is a real bookie behind a network that a test controls.
type faultyBookie struct {
	entry.Bookie
	down, full atomic.Bool
	// refuse, if set, picks the ordinary adds that never arrive.
	refuse atomic.Pointer[func(entry.Header) bool]
	reads  atomic.Int64

	mu      sync.Mutex
	holding bool
	held    []func(error) // replies to adds that are stored
}

func (b *faultyBookie) HasRoom() bool { return !b.full.Load() }

func (b *faultyBookie) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	found, err := b.Bookie.Read(ctx, read)
	b.reads.Add(int64(len(found)))
	return found, err
}

type addedFunc func(int64, error)

func (f addedFunc) Added(id int64, err error) { f(id, err) }

func (b *faultyBookie) Add(add entry.Add, waiter entry.AddWaiter) error {
	if refuse := b.refuse.Load(); refuse != nil && !add.Recovery && (*refuse)(add.Entry.Header) {
		return entry.ErrUnavailable
	}
	if b.full.Load() && !add.Reserved && !add.Recovery {
		return entry.ErrFull
	}
	return b.Bookie.Add(add, addedFunc(func(id int64, err error) {
		b.mu.Lock()
		hold := b.holding && err == nil
		if hold {
			b.held = append(b.held, func(err error) { waiter.Added(id, err) })
		}
		b.mu.Unlock()
		if !hold {
			waiter.Added(id, err)
		}
	}))
}

func (b *faultyBookie) refuseIf(f func(entry.Header) bool) { b.refuse.Store(&f) }

// holdReplies runs start, and withholds the next n replies until the function
// returned delivers them with the given outcome.
func (b *faultyBookie) holdReplies(t *testing.T, n int, start func()) (deliver func(error)) {
	b.mu.Lock()
	b.holding = true
	b.mu.Unlock()
	start()
	var held []func(error)
	eventually(t, "the adds are stored", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.held) >= n {
			held, b.held, b.holding = b.held, nil, false
		}
		return held != nil
	})
	return func(err error) {
		for _, reply := range held {
			reply(err)
		}
	}
}

// cluster is the real metadata store and real bookies, with one chain.
type cluster struct {
	t       *testing.T
	meta    *raftmeta.Store
	bookies map[entry.BookieID]*faultyBookie
	id      metapb.ChainID
}

func newCluster(t *testing.T, bookies int) *cluster {
	c := &cluster{t: t, meta: metatest.New(t), bookies: map[entry.BookieID]*faultyBookie{}}
	for i := range bookies {
		b, err := bookie.Open(bookie.Config{
			FS: simdisk.New(uint64(i)), Dir: "/bookie", Cluster: c.meta.View().ClusterID(), Log: zap.NewNop(),
			Metadata: func() bookie.MetadataView { return c.meta.View() }, MemoryBytes: 32 << 20,
		})
		must(t, err)
		t.Cleanup(func() { must(t, b.Close()) })
		c.bookies[b.ID()] = &faultyBookie{Bookie: b}
		_, err = c.meta.Register(t.Context(), &metapb.Node{Id: int32(100 + i), Bookie: b.ID()})
		must(t, err)
	}
	c.newOwner()
	topic, err := c.meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "t", Partitions: 1})
	must(t, err)
	c.id.Topic = topic.ID()
	return c
}

// newOwner restarts the broker, without stopping its earlier self.
func (c *cluster) newOwner() *Client {
	session, err := c.meta.Register(c.t.Context(), &metapb.Node{Id: 1, Broker: true})
	must(c.t, err)
	client := NewClient(Config{
		Meta: c.meta, Session: session, CacheBytes: 1 << 20, Log: zap.NewNop(),
		Bookies: func(id entry.BookieID) entry.Bookie {
			if b := c.bookies[id]; !b.down.Load() {
				return b
			}
			return nil
		},
	})
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) ledgers() (ledgers []*metapb.Ledger) {
	view := c.meta.View()
	for _, id := range view.Chain(c.id).Ledgers {
		ledgers = append(ledgers, view.Ledger(id))
	}
	return ledgers
}

// member returns a bookie of the last ledger's last fragment.
func (c *cluster) member(i int) *faultyBookie {
	ledgers := c.ledgers()
	return c.bookies[ledgers[len(ledgers)-1].LastFragment().Ensemble[i]]
}

// counter is a chain whose state is the number of its records. Record n is n
// in decimal, padded, at position n.
type counter struct {
	*Chain
	t      *testing.T
	policy Policy
	// recordBytes and checkpointBytes are the sizes that each is padded to.
	recordBytes, checkpointBytes int

	count    int64
	replayed int
}

func (c *cluster) takeOver(policy Policy) *counter {
	client := c.newOwner()
	if policy.RollBytes == 0 {
		policy.RollBytes = math.MaxInt64
	}
	if policy.RollAfter == 0 {
		policy.RollAfter = time.Hour
	}
	k := &counter{t: c.t, policy: policy, recordBytes: 10}
	k.Chain = client.NewChain(c.id, c.meta.View().Chain(c.id).Epoch, k)
	return k
}

func padded(n int64, size int) []byte {
	digits := strconv.FormatInt(n, 10)
	return []byte(digits + strings.Repeat(" ", max(0, size-len(digits))))
}

func unpadded(b []byte) int64 {
	n, _ := strconv.ParseInt(strings.TrimRight(string(b), " "), 10, 64)
	return n
}

func (k *counter) Policy() Policy         { return k.policy }
func (k *counter) Checkpoint() []byte     { return padded(k.count, k.checkpointBytes) }
func (k *counter) Restore(b []byte) error { k.count, k.replayed = unpadded(b), 0; return nil }

func (k *counter) Replay(e *entry.Entry) error {
	if unpadded(e.Payload) != k.count {
		return fmt.Errorf("replayed record %d after %d records", unpadded(e.Payload), k.count)
	}
	k.count++
	k.replayed++
	return nil
}

type countWrite struct {
	*counter
	time int64
	done chan error
}

func (w countWrite) Size() int      { return w.recordBytes }
func (w countWrite) Done(err error) { w.done <- err }

func (w countWrite) Stage(int64) (Record, bool) {
	w.count++
	return Record{Payload: padded(w.count-1, w.recordBytes), Positions: 1, MaxTime: w.time}, true
}

func (k *counter) submit(timestamp int64) <-chan error {
	w := countWrite{counter: k, time: timestamp, done: make(chan error, 1)}
	k.Submit(w)
	return w.done
}

// write appends n records at once, and waits for them.
func (k *counter) write(n int) {
	k.t.Helper()
	var outcomes []<-chan error
	for range n {
		outcomes = append(outcomes, k.submit(entry.NoTime))
	}
	for _, done := range outcomes {
		must(k.t, <-done)
	}
}

// expect reads the whole chain, which must hold the records from start to end.
func (k *counter) expect(start, end int64) {
	k.t.Helper()
	s, err := k.Snapshot(k.t.Context())
	must(k.t, err)
	if s.Start() != start || s.End() != end || k.count != end {
		k.t.Fatalf("the chain holds %d to %d and counts %d, want %d to %d", s.Start(), s.End(), k.count, start, end)
	}
	for position := start; position < end; {
		entries, err := s.Read(k.t.Context(), position, 64<<10, true)
		must(k.t, err)
		for _, e := range entries {
			if e.First != position || unpadded(e.Payload) != position {
				k.t.Fatalf("read record %d at %d, want %d", unpadded(e.Payload), e.First, position)
			}
			position++
		}
		entry.Release(entries)
	}
}
