package bookie

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testCluster = "cluster"
	testDir     = "/data"
	kib         = 1 << 10
	mib         = 1 << 20
)

// seedFor returns QUIRE_SEED, or a random seed.
func seedFor(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(os.Getenv("QUIRE_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("QUIRE_SEED=%d", seed)
	return seed
}

// view is metadata in which every ledger is open, but for those listed.
type view struct {
	index   uint64
	cluster string
	// closed maps a ledger to whether it still names the bookie.
	closed map[uint64]bool
}

func (v *view) Index() uint64     { return v.index }
func (v *view) ClusterID() string { return v.cluster }

func (*view) Uncertain(uint64) bool { return false }

func (v *view) Released(ledger uint64, bookie entry.BookieID) bool {
	named, closed := v.closed[ledger]
	return closed && (!named || bookie == 0)
}

// rig is a bookie on a simulated disk.
type rig struct {
	*Bookie
	t      testing.TB
	disk   *simdisk.Disk
	config Config
	view   atomic.Pointer[view]
}

func newRig(t testing.TB, fs disk.FS, dir string) *rig {
	r := &rig{t: t}
	r.disk, _ = fs.(*simdisk.Disk)
	r.view.Store(&view{index: 1, cluster: testCluster, closed: map[uint64]bool{}})
	r.config = Config{FS: fs, Dir: dir, Cluster: testCluster, Metadata: func() MetadataView { return r.view.Load() }}
	t.Cleanup(func() {
		if r.Bookie != nil {
			_ = r.Close()
		}
	})
	return r
}

// simulate runs a test on an open bookie, under a clock that moves only when all is at rest.
func simulate(t *testing.T, maxDiskBytes int64, test func(t *testing.T, r *rig)) {
	seed := seedFor(t)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, simdisk.New(seed), testDir)
		r.config.MaxDiskBytes = maxDiskBytes
		r.open()
		test(t, r)
	})
}

// pass moves the simulated clock, and lets the bookie do what is due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) tryOpen() (err error) {
	if r.disk != nil {
		r.config.FS = r.disk
	}
	r.Bookie, err = Open(r.config)
	return err
}

func (r *rig) open() {
	r.t.Helper()
	r.must(r.tryOpen())
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) want(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got error %v, want %v", err, want)
	}
}

// powerCut leaves the bookie closed, and the rig on the disk that survives.
func (r *rig) powerCut() {
	survivor := r.disk.Crash()
	_ = r.Close()
	r.disk, r.config.FS = survivor, survivor
}

func (r *rig) crash() {
	r.t.Helper()
	r.powerCut()
	r.open()
}

// rebuild restarts the bookie without its index.
func (r *rig) rebuild() {
	r.t.Helper()
	r.must(r.Close())
	r.rebuildClosed()
}

func (r *rig) rebuildClosed() {
	r.t.Helper()
	r.must(index.Erase(r.config.FS, r.config.Dir+"/index"))
	r.open()
}

// publish makes a view one newer, in which the ledgers are closed.
func (r *rig) publish(named bool, ledgers ...uint64) {
	old := r.view.Load()
	next := &view{index: old.index + 1, cluster: old.cluster, closed: maps.Clone(old.closed)}
	for _, id := range ledgers {
		next.closed[id] = named
	}
	r.view.Store(next)
	r.MetadataChanged()
}

func (r *rig) release(ledgers ...uint64) { r.publish(false, ledgers...) }

func (r *rig) target() entry.Target {
	return entry.Target{Cluster: testCluster, Bookie: r.ID(), AuthorizedAt: 1}
}

// payloadOf starts with a tag that occurs nowhere else.
func payloadOf(ledger uint64, id int64, size int) []byte {
	unit := binary.BigEndian.AppendUint64(fmt.Appendf(nil, "<%d:%d>", ledger, id), ledger*31+uint64(id))
	return bytes.Repeat(unit, size/len(unit)+1)[:size]
}

// entryOf covers ten positions, and is a hundred milliseconds newer than every second entry before.
func entryOf(ledger uint64, id int64, size int) entry.Entry {
	return entry.Entry{
		Header: entry.Header{
			Ledger: ledger, ID: id, LAC: id - 1, Kind: entry.Data, First: 10 * id, End: 10*id + 10,
			Bytes: id + 1, MaxTime: id / 2 * 100, Checkpoint: entry.None,
		},
		Payload: payloadOf(ledger, id, size),
	}
}

func (r *rig) request(ledger uint64, id int64, size int) entry.Add {
	return entry.Add{Target: r.target(), Entry: entryOf(ledger, id, size)}
}

func (r *rig) start(add entry.Add) outcome {
	done := make(outcome, 1)
	if err := r.Add(add, done); err != nil {
		done <- err
	}
	return done
}

func (r *rig) add(ledger uint64, id int64, size int) error {
	return <-r.start(r.request(ledger, id, size))
}

func (r *rig) recoveryAdd(ledger uint64, id int64, size int) error {
	add := r.request(ledger, id, size)
	add.Recovery, add.Reserved = true, true
	return <-r.start(add)
}

// fill adds the entries from first to last, each in a group of its own.
func (r *rig) fill(ledger uint64, first, last int64, size int) {
	r.t.Helper()
	for id := first; id <= last; id++ {
		r.must(r.add(ledger, id, size))
	}
}

// holdSyncs stops the log's syncs until the returned function is called.
func (r *rig) holdSyncs() (resume func()) {
	gate := make(chan struct{})
	r.disk.Intercept(func(op simdisk.Op) error {
		if isLog(op, simdisk.Sync) {
			<-gate
		}
		return nil
	})
	return func() { close(gate) }
}

// fillTogether adds the entries from 0 to last of some ledgers in one group, if they fit.
func (r *rig) fillTogether(last int64, size int, ledgers ...uint64) {
	r.t.Helper()
	resume := r.holdSyncs()
	r.mu.Lock()
	r.enqueueLocked(write{kind: markWrite})
	r.mu.Unlock()
	synctest.Wait()
	var adds []outcome
	for id := range last + 1 {
		for _, ledger := range ledgers {
			adds = append(adds, r.start(r.request(ledger, id, size)))
		}
	}
	resume()
	for _, done := range adds {
		r.must(<-done)
	}
}

func (r *rig) fence(ledger uint64) int64 {
	r.t.Helper()
	lac, err := r.Fence(r.t.Context(), r.target(), ledger)
	r.must(err)
	return lac
}

// seek returns the ids read, having checked the entries.
func (r *rig) seek(read entry.Read) ([]int64, error) {
	r.t.Helper()
	read.Target = r.target()
	entries, err := r.Read(r.t.Context(), read)
	defer entry.Release(entries)
	var ids []int64
	for _, e := range entries {
		if want := entryOf(read.Ledger, e.ID, len(e.Payload)); e.Header != want.Header || !bytes.Equal(e.Payload, want.Payload) {
			r.t.Errorf("entry %d of ledger %d is not as it was added: %+v", e.ID, read.Ledger, e.Header)
		}
		ids = append(ids, e.ID)
	}
	return ids, err
}

func (r *rig) read(ledger uint64, id int64) error {
	r.t.Helper()
	ids, err := r.seek(entry.Read{Ledger: ledger, Seek: entry.ByID, Key: id, Last: id})
	if err == nil && (len(ids) != 1 || ids[0] != id) {
		r.t.Errorf("asked for entry %d and got %v", id, ids)
	}
	return err
}

func (r *rig) wantHeld(ledger uint64, first, last int64) {
	r.t.Helper()
	for first <= last {
		ids, err := r.seek(entry.Read{Ledger: ledger, Seek: entry.ByID, Key: first, Last: last, MaxBytes: mib})
		if err != nil || ids[0] != first || ids[len(ids)-1] != first+int64(len(ids))-1 {
			r.t.Fatalf("reading ledger %d from %d: got %v, %v", ledger, first, ids, err)
		}
		first += int64(len(ids))
	}
}

func isLog(op simdisk.Op, kind simdisk.OpKind) bool {
	return op.Kind == kind && strings.HasSuffix(op.Path, ".log")
}

// countLog counts the operations of one kind on log files from now on, and their bytes.
func (r *rig) countLog(kind simdisk.OpKind) (ops, bytes *atomic.Int64) {
	ops, bytes = new(atomic.Int64), new(atomic.Int64)
	r.disk.Intercept(func(op simdisk.Op) error {
		if isLog(op, kind) && (op.Bytes > 0 || kind == simdisk.Sync) {
			ops.Add(1)
			bytes.Add(int64(op.Bytes))
		}
		return nil
	})
	return ops, bytes
}

func (r *rig) files(dir, suffix string) (paths []string) {
	r.t.Helper()
	infos, err := r.disk.List(testDir + "/" + dir)
	r.must(err)
	for _, info := range infos {
		if strings.HasSuffix(info.Name, suffix) {
			paths = append(paths, testDir+"/"+dir+"/"+info.Name)
		}
	}
	return paths
}

func (r *rig) contents(path string) []byte {
	r.t.Helper()
	file, err := r.disk.Open(path, disk.ReadOnly)
	r.must(err)
	size, err := file.Size()
	r.must(err)
	b := make([]byte, size)
	_, err = file.ReadAt(b, 0)
	r.must(errors.Join(err, file.Close()))
	return b
}

func (r *rig) overwrite(path string, offset int64, b []byte) {
	r.t.Helper()
	file, err := r.disk.Open(path, disk.Write)
	r.must(err)
	_, err = file.WriteAt(b, offset)
	r.must(errors.Join(err, file.Sync(), file.Close()))
}

// locate returns where the oldest copy of an entry's payload starts.
func (r *rig) locate(ledger uint64, id int64) (path string, offset int64) {
	r.t.Helper()
	for _, path := range r.files("log", ".log") {
		if at := bytes.Index(r.contents(path), fmt.Appendf(nil, "<%d:%d>", ledger, id)); at >= 0 {
			return path, int64(at)
		}
	}
	r.t.Fatalf("entry %d of ledger %d is in no file", id, ledger)
	return "", 0
}

func (r *rig) flip(ledger uint64, id int64) {
	r.t.Helper()
	path, offset := r.locate(ledger, id)
	r.must(r.disk.FlipBit(path, offset, 3))
}
