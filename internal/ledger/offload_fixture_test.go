package ledger

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
)

var errStoreDown = errors.New("the store is down")

// memoryStore is an object store that a test controls. It ignores contexts, so it shows whatever was attempted.
type memoryStore struct {
	down atomic.Bool
	// before, if set, is called ahead of each request.
	before atomic.Pointer[func(request, key string)]

	mu      sync.Mutex
	objects map[string][]byte
}

func (s *memoryStore) beforeEach(f func(request, key string)) { s.before.Store(&f) }

func (s *memoryStore) admit(request, key string) error {
	if before := s.before.Load(); before != nil {
		(*before)(request, key)
	}
	if s.down.Load() {
		return errStoreDown
	}
	return nil
}

// content is nil for an object that is not there.
func (s *memoryStore) content(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key]
}

func (s *memoryStore) set(key string, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[key] = content; content == nil {
		delete(s.objects, key)
	}
}

func (s *memoryStore) keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

func (s *memoryStore) find(request, key string) ([]byte, error) {
	if err := s.admit(request, key); err != nil {
		return nil, err
	}
	if content := s.content(key); content != nil {
		return content, nil
	}
	return nil, objectstore.ErrNotFound
}

func (s *memoryStore) Put(_ context.Context, key string, _ int64, write func(io.Writer) error) error {
	var content bytes.Buffer
	err := errors.Join(write(&content), s.admit("put", key))
	if err == nil {
		s.set(key, content.Bytes())
	}
	return err
}

func (s *memoryStore) Get(_ context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	content, err := s.find("get", key)
	if err != nil {
		return nil, err
	}
	var body io.Reader = io.NewSectionReader(bytes.NewReader(content), offset, length)
	if offset+length > int64(len(content)) {
		body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	return io.NopCloser(body), nil
}

func (s *memoryStore) Size(_ context.Context, key string) (int64, error) {
	content, err := s.find("size", key)
	return int64(len(content)), err
}

func (s *memoryStore) Delete(_ context.Context, key string) error {
	err := s.admit("delete", key)
	if err == nil {
		s.set(key, nil)
	}
	return err
}

func (s *memoryStore) List(_ context.Context, prefix string) iter.Seq2[objectstore.Item, error] {
	return func(yield func(objectstore.Item, error) bool) {
		if err := s.admit("list", prefix); err != nil {
			yield(objectstore.Item{}, err)
			return
		}
		for _, key := range s.keys() {
			if strings.HasPrefix(key, prefix) && !yield(objectstore.Item{Key: key}, nil) {
				return
			}
		}
	}
}

func (s *memoryStore) Discard(ctx context.Context, item objectstore.Item) error {
	return s.Delete(ctx, item.Key)
}

func (s *memoryStore) String() string { return "memory" }

// tieredRecords lie in three closed ledgers of equal size. Record n has the time n.
const tieredRecords = 30

// tieredCluster has an offloader whose steps the test takes one by one.
type tieredCluster struct {
	*cluster
	store *memoryStore
	k     *counter
	o     *offloader
}

func newTieredCluster(t *testing.T, bookies int) *tieredCluster {
	c := &tieredCluster{cluster: newRepairedCluster(t, bookies), store: &memoryStore{objects: map[string][]byte{}}}
	c.config.Objects, c.config.ObjectBytes = c.store, 8<<20
	c.restart()
	must(t, c.k.client.CheckStore(t.Context()))
	for n := range int64(tieredRecords) {
		if must(t, <-c.k.submit(n)); (n+1)%(tieredRecords/3) == 0 {
			c.k.awaitAnswers()
			must(t, c.k.RollPast(t.Context(), n+1))
		}
	}
	eventually(t, "the last ledger has its checkpoint", func() bool { return len(c.plan().uploads) == 3 })
	return c
}

// restart gives the chain an owner with empty caches.
func (c *tieredCluster) restart() {
	c.k = c.takeOver(Policy{})
	c.o = newOffloader(c.k.client.objects, OffloadConfig{
		Policy: func(*metapb.Topic) TierPolicy {
			return TierPolicy{Enabled: true, Uploads: true, LagBytes: -1, LocalBytes: -1, RetentionMs: -1}
		},
		Limits: func() OffloadLimits { return OffloadLimits{} },
	})
}

func (c *tieredCluster) plan() *offloadPlan { return c.o.plan(c.meta.View(), time.Now()) }

func (c *tieredCluster) closed() []*metapb.Ledger { return c.ledgers()[:3] }

func (c *tieredCluster) newUpload(ledgers ...*metapb.Ledger) *upload {
	u := &upload{offloader: c.o, token: rand.Uint64() | 1}
	for _, l := range ledgers {
		u.pack = append(u.pack, tier.Candidate{Ledger: l})
	}
	return u
}

// upload returns the object's key.
func (c *tieredCluster) upload(ledgers ...*metapb.Ledger) string {
	c.t.Helper()
	u := c.newUpload(ledgers...)
	must(c.t, u.run(c.t.Context()))
	return c.keyOf(u)
}

func (c *tieredCluster) keyOf(u *upload) string { return c.o.keys.Object(u.commit.Object) }

func (c *tieredCluster) commit(u *upload) error {
	_, err := c.meta.Propose(c.t.Context(), &metapb.Command{Kind: &metapb.Command_CommitObject{CommitObject: &u.commit}})
	return err
}

// evict does what the plan asks for, and returns how many ledgers are then only in the store.
func (c *tieredCluster) evict() int {
	c.t.Helper()
	must(c.t, c.o.evict(c.t.Context(), c.plan().evictions))
	return len(slices.DeleteFunc(c.ledgers(), func(l *metapb.Ledger) bool { return !l.Evicted() }))
}

// collect does all that the first broker would.
func (c *tieredCluster) collect() {
	c.t.Helper()
	ctx := c.t.Context()
	must(c.t, errors.Join(c.o.abandon(ctx, true), c.o.deleteDead(ctx), c.o.discardReleased(ctx, c.o.keys.Prefix())))
}

// expectObjects leaves out the marker, which must be there too.
func (c *tieredCluster) expectObjects(keys ...string) {
	c.t.Helper()
	keys = append(keys, c.o.keys.Marker(c.meta.View().ObjectStore()))
	if slices.Sort(keys); !slices.Equal(c.store.keys(), keys) {
		c.t.Fatalf("the store has %v, want %v", c.store.keys(), keys)
	}
}

// expectAll reads through a new owner, which has nothing cached.
func (c *tieredCluster) expectAll() {
	c.t.Helper()
	c.restart()
	c.k.expect(0, tieredRecords)
}

func (c *tieredCluster) setBookiesDown(down bool) {
	for _, b := range c.bookies {
		b.down.Store(down)
	}
}

func (c *tieredCluster) snapshot() *Snapshot {
	c.t.Helper()
	s, err := c.k.Snapshot(c.t.Context())
	must(c.t, err)
	return &s
}

func (c *tieredCluster) expectRecord(s *Snapshot, position int64) {
	c.t.Helper()
	entries, err := s.Read(c.t.Context(), position, 0, true)
	must(c.t, err)
	defer entry.Release(entries)
	if got := unpadded(entries[0].Payload); got != position {
		c.t.Fatalf("read record %d at %d", got, position)
	}
}

func (c *tieredCluster) expectTime(s *Snapshot, timestamp int64) {
	c.t.Helper()
	if position, err := s.SeekTime(c.t.Context(), timestamp, 0); err != nil || position != timestamp {
		c.t.Fatalf("found the time %d at %d: %v", timestamp, position, err)
	}
}

func (c *tieredCluster) expectNoTrouble() {
	c.t.Helper()
	if troubles := c.k.client.Troubles(); len(troubles) > 0 {
		c.t.Fatalf("reported %+v", troubles)
	}
}
