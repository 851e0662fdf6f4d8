package tier

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
)

const (
	mib      = 1 << 20
	objectID = 77
	patient  = 30 * time.Second
)

// noise is what all payloads are cut from.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 4*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
})

// sample is a closed ledger, with its entries.
type sample struct {
	*metapb.Ledger
	entries []entry.Entry
	last    entry.Header
}

func newSample(id uint64) *sample {
	s := &sample{Ledger: &metapb.Ledger{Id: id, TopicId: bytes.Repeat([]byte{9}, 16), Index: 3, End: &metapb.LedgerEnd{LastEntry: entry.None}}}
	s.last = entry.Header{Ledger: id, ID: entry.None, End: 1000, MaxTime: entry.NoTime, Checkpoint: entry.None}
	return s
}

func (s *sample) add(kind entry.Kind, size int, positions, timestamp int64) {
	h := &s.last
	h.LAC, h.ID, h.Kind, h.First, h.End, h.MaxTime = h.ID, h.ID+1, kind, h.End, h.End+positions, max(h.MaxTime, timestamp)
	switch kind {
	case entry.Data:
		h.Bytes += int64(size)
	case entry.CheckpointEnd:
		h.Checkpoint = h.ID
	}
	s.entries, s.End.LastEntry = append(s.entries, entry.Entry{Header: *h, Payload: noise()[h.ID:][:size]}), h.ID
}

func (s *sample) lose(entries int64) {
	h := &s.last
	s.Lost = append(s.Lost, &metapb.Gap{FirstEntry: h.ID + 1, LastEntry: h.ID + entries, FirstPosition: h.End, EndPosition: h.End + 3*entries})
	h.ID, h.End, s.End.LastEntry = h.ID+entries, h.End+3*entries, h.ID+entries
}

func (s *sample) each(visit func(*entry.Entry) error) error {
	for i := range s.entries {
		if err := visit(&s.entries[i]); err != nil {
			return err
		}
	}
	return nil
}

// evenSample has entries of one size, each with one position and its id as its time.
func evenSample(id uint64, entries, size int) *sample {
	s := newSample(id)
	for i := range entries {
		s.add(entry.Data, size, 1, int64(i))
	}
	return s
}

// objectOf gives the samples their places.
func objectOf(tb testing.TB, samples ...*sample) []byte {
	tb.Helper()
	var object bytes.Buffer
	w := NewWriter(&object, objectID)
	for _, s := range samples {
		var err error
		if s.Offload, err = w.Add(s.Ledger, s.each); err != nil {
			tb.Fatal(err)
		}
	}
	if _, err := w.Finish(); err != nil {
		tb.Fatal(err)
	}
	return object.Bytes()
}

// fakeStore has one object, or none if that is nil.
type fakeStore struct {
	objectstore.Store

	mu      sync.Mutex
	object  []byte
	latency time.Duration
	failure error
	// ranges has the length of each that was asked for.
	ranges []int64
}

func (s *fakeStore) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *fakeStore) takeRanges() (ranges []int64) {
	s.set(func() { ranges, s.ranges = s.ranges, nil })
	return ranges
}

func (s *fakeStore) Get(ctx context.Context, _ string, offset, length int64) (io.ReadCloser, error) {
	s.mu.Lock()
	object, latency, failure := s.object, s.latency, s.failure
	s.ranges = append(s.ranges, length)
	s.mu.Unlock()
	select {
	case <-time.After(latency):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if object == nil {
		failure = objectstore.ErrNotFound
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(object), offset, length)), failure
}

func (s *fakeStore) Size(context.Context, string) (size int64, _ error) {
	s.set(func() { size = int64(len(s.object)) })
	return size, nil
}

// rig is a cache in front of a fake store. Its tests are not parallel, as they count the buffers of the process.
type rig struct {
	*Cache
	t        *testing.T
	store    *fakeStore
	reported []Damage
	// cancel ends the tasks. stop also waits for them, and checks that nothing is left.
	cancel, stop func()
}

func newRig(t *testing.T, cacheBytes int64, object []byte) *rig {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	r, held := &rig{t: t, store: &fakeStore{object: object}, cancel: cancel}, buffer.LargeHeld()
	r.Cache = NewCache(CacheConfig{
		Store: r.store, Keys: Keys{"cluster"}, Bytes: cacheBytes,
		Spawn: func(task func(context.Context)) bool {
			alive := ctx.Err() == nil
			if alive {
				tasks.Go(func() { task(ctx) })
			}
			return alive
		},
		Damaged: func(_ context.Context, d Damage) { r.store.set(func() { r.reported = append(r.reported, d) }) },
	})
	r.stop = sync.OnceFunc(func() {
		cancel()
		tasks.Wait()
		if r.Clear(); r.bytes != 0 || r.pending != 0 || r.unread != 0 || len(r.pieces) != 0 || buffer.LargeHeld() != held {
			t.Errorf("a stopped cache has %d bytes, %d pending, %d unread, %d pieces and %d buffers", r.bytes, r.pending, r.unread, len(r.pieces), buffer.LargeHeld()-held)
		}
	})
	t.Cleanup(r.stop)
	return r
}

// read fails the test if it is served anything but consecutive entries of the sample. It returns their ids.
func (r *rig) read(s *sample, read entry.Read, patience time.Duration) (ids []int64, _ error) {
	found, err := r.Read(context.Background(), s.Ledger, read, patience)
	defer entry.Release(found)
	for i, e := range found {
		at := slices.IndexFunc(s.entries, func(written entry.Entry) bool { return written.ID == e.ID })
		if at < 0 || e.Header != s.entries[at].Header || !bytes.Equal(e.Payload, s.entries[at].Payload) || e.ID != found[0].ID+int64(i) {
			r.t.Errorf("%+v was served %+v, which was not written so", read, e.Header)
		}
		ids = append(ids, e.ID)
	}
	return ids, err
}

func (s *sample) from(id int64, maxBytes int) entry.Read {
	return entry.Read{Seek: entry.ByID, Key: id, Last: s.End.LastEntry, MaxBytes: maxBytes}
}

// readAll reads as a consumer does, and calls between after each read.
func (r *rig) readAll(s *sample, between func()) error {
	for i := 0; i < len(s.entries); between() {
		ids, err := r.read(s, s.from(s.entries[i].ID, mib), patient)
		if err != nil {
			return err
		}
		if ids[0] != s.entries[i].ID {
			r.t.Errorf("a read from entry %d begins at %d", s.entries[i].ID, ids[0])
		}
		i += len(ids)
	}
	return nil
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
