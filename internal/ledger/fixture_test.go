package ledger

import (
	"context"
	"fmt"
	"math"
	"slices"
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
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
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
	id   entry.BookieID
	node int32
	disk *simdisk.Disk
	// A bookie that hangs answers no read or fence, and is not known to be down.
	down, full, hangs atomic.Bool
	// These fail one kind of request before it arrives.
	losesFences, losesReads atomic.Bool
	// One that trickles is slow to read, and returns one entry at a time.
	trickles atomic.Bool
	// One that skips leaves the second entry out of its answers.
	skips atomic.Bool
	// failsAtSurvey takes it down when it is next surveyed.
	failsAtSurvey atomic.Bool
	// asked counts the reads and surveys, and copied the adds that pass fences.
	asked, surveys, copied atomic.Int64
	// onCopy, if set, sees each add that passes fences, and may refuse it.
	onCopy atomic.Pointer[func(entry.Add) error]
	// refuse, if set, picks the ordinary adds that never arrive.
	refuse atomic.Pointer[func(entry.Header) bool]
	reads  atomic.Int64

	mu      sync.Mutex
	holding bool
	held    []func(error) // replies to adds that are stored
}

func (b *faultyBookie) HasRoom() bool { return !b.full.Load() && b.Bookie.HasRoom() }

func (b *faultyBookie) hang(ctx context.Context) {
	if b.hangs.Load() {
		<-ctx.Done()
	}
}

func (b *faultyBookie) Fence(ctx context.Context, target entry.Target, ledger uint64) (int64, error) {
	if b.hang(ctx); ctx.Err() != nil {
		return entry.None, ctx.Err()
	}
	if b.losesFences.Load() {
		return entry.None, entry.ErrUnavailable
	}
	return b.Bookie.Fence(ctx, target, ledger)
}

func (b *faultyBookie) Holdings(ctx context.Context, target entry.Target, ledger uint64, from int64) ([]entry.Span, error) {
	b.surveys.Add(1)
	if b.failsAtSurvey.Swap(false) {
		b.down.Store(true)
		return nil, entry.ErrUnavailable
	}
	return b.Bookie.Holdings(ctx, target, ledger, from)
}

func (b *faultyBookie) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	b.asked.Add(1)
	if b.losesReads.Load() {
		return nil, entry.ErrUnavailable
	}
	if b.hang(ctx); b.trickles.Load() {
		time.Sleep(gatherTime / 4)
		read.MaxBytes = 0
	}
	found, err := b.Bookie.Read(ctx, read)
	if b.skips.Load() && len(found) > 1 {
		entry.Release(found[1:2])
		found = slices.Delete(found, 1, 2)
	}
	b.reads.Add(int64(len(found)))
	return found, err
}

type addedFunc func(int64, error)

func (f addedFunc) Added(id int64, err error) { f(id, err) }

func (b *faultyBookie) Add(add entry.Add, waiter entry.AddWaiter) error {
	if refuse := b.refuse.Load(); refuse != nil && !add.Recovery && (*refuse)(add.Entry.Header) {
		return entry.ErrUnavailable
	}
	if b.full.Load() && !add.Reserved {
		return entry.ErrFull
	}
	if add.Recovery {
		if see := b.onCopy.Load(); see != nil {
			if err := (*see)(add); err != nil {
				return err
			}
		}
		b.copied.Add(1)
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
	t      *testing.T
	meta   *raftmeta.Store
	id     metapb.ChainID
	stores []*bookie.Bookie
	// config is what owners start from.
	config Config

	mu      sync.RWMutex // lets a test add bookies while owners run
	bookies map[entry.BookieID]*faultyBookie
}

func newCluster(t *testing.T, bookies int) *cluster { return newClusterOn(t, metatest.New(t), bookies) }

// startBookie gives a node an empty disk. The node's earlier bookie, if it had one, is gone.
func (c *cluster) startBookie(node int32, rack string) *faultyBookie {
	fs := simdisk.New(uint64(node))
	b, err := bookie.Open(bookie.Config{
		FS: fs, Dir: "/bookie", Cluster: c.meta.View().ClusterID(), Log: zap.NewNop(),
		Metadata: func() bookie.MetadataView { return c.meta.View() }, MemoryBytes: 32 << 20,
	})
	must(c.t, err)
	c.stores = append(c.stores, b)
	added := &faultyBookie{Bookie: b, id: b.ID(), node: node, disk: fs}
	c.mu.Lock()
	c.bookies[b.ID()] = added
	c.mu.Unlock()
	_, err = c.meta.Register(c.t.Context(), &metapb.Node{Id: node, Bookie: b.ID(), Rack: rack})
	must(c.t, err)
	return added
}

func newClusterOn(t *testing.T, meta *raftmeta.Store, bookies int) *cluster {
	c := &cluster{t: t, meta: meta, bookies: map[entry.BookieID]*faultyBookie{}}
	t.Cleanup(func() {
		for _, b := range c.stores {
			if failed := b.Err() != nil; !failed {
				must(t, b.Close())
			}
			b.Close()
		}
	})
	for i := range bookies {
		c.startBookie(int32(100+i), "")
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
	return c.newClient(session)
}

func (c *cluster) newClient(session raftmeta.Session) *Client {
	config := c.config
	config.Meta, config.Session, config.CacheBytes, config.Log = c.meta, session, 1<<20, zap.NewNop()
	config.Bookies = func(id entry.BookieID) entry.Bookie {
		c.mu.RLock()
		defer c.mu.RUnlock()
		if b := c.bookies[id]; !b.down.Load() {
			return b
		}
		return nil
	}
	client := NewClient(config)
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

	// skipsGaps lets the count follow the positions.
	skipsGaps bool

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

// Policy has the topic's write quorum, unless the test has set one.
func (k *counter) Policy() Policy {
	policy := k.policy
	if policy.WriteQuorum == 0 {
		policy.WriteQuorum = int(k.client.meta.View().Topic(k.id.Topic).GetWriteQuorum())
	}
	return policy
}

func (k *counter) Checkpoint(int64) []byte { return padded(k.count, k.checkpointBytes) }
func (k *counter) Restore(b []byte) error  { k.count, k.replayed = unpadded(b), 0; return nil }

func (k *counter) Replay(e *entry.Entry) error {
	if k.skipsGaps {
		k.count = e.First
	}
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

func (w countWrite) Stage(position int64) (Record, bool) {
	if w.skipsGaps {
		w.count = position
	}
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
