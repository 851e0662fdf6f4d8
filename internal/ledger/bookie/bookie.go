package bookie

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/catalog"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
	"github.com/quiremq/quire/internal/pace"
)

const (
	logDirName   = "log"
	indexDirName = "index"

	defaultMemoryBytes = 32 << 20
)

var errClosed = fmt.Errorf("%w: it is closed", entry.ErrUnavailable)

// Config describes a bookie.
type Config struct {
	// FS holds Dir. Nil means the operating system's.
	FS disk.FS
	// Dir is created if need be. The caller keeps other processes out of it.
	Dir string
	// Cluster is the cluster's id. A directory serves one cluster for good.
	Cluster  string
	Metadata Metadata
	// MaxDiskBytes caps what Dir takes. Zero means the size of the disk.
	MaxDiskBytes int64
	// MemoryBytes bounds the index's caches, which fill as needed. Zero means 32 MiB.
	MemoryBytes int64
	Log         *zap.Logger
	// The scrubber reads at ScrubBytesPerSecond, and pauses for ScrubInterval
	// between rounds. It runs only if both are set, and rests while the rate is 0.
	ScrubBytesPerSecond func() int64
	ScrubInterval       time.Duration
	// Synced, if set, is told of each group that was written and synced: how long
	// that took, its entries and notes, and its size on disk. The next group waits for it.
	Synced func(took time.Duration, items int, bytes int64)
}

// Metadata returns the newest local view. It must be quick, and must not call the bookie.
type Metadata func() MetadataView

// MetadataView is what a bookie asks of the metadata.
type MetadataView = decide.View

// Bookie implements entry.Bookie on a directory.
type Bookie struct {
	config  Config
	id      entry.BookieID
	dir     *logdir.Dir
	catalog *catalog.Catalog
	// writer belongs to the lane whose turn it is.
	writer    *logdir.Writer
	hasRoom   atomic.Bool
	freeBytes atomic.Int64
	// reads has a token for each Read that is at work.
	reads chan struct{}

	// mu is never held during I/O or a waiter's call.
	mu      sync.Mutex
	gate    *decide.Gate
	failure error
	closing bool
	// adds counts those admitted.
	adds uint64
	pipeline

	// damageMu orders changes of a ledger's damage between catalog and gate.
	damageMu sync.Mutex
	// measureMu keeps an older measurement from replacing a newer one.
	measureMu    sync.Mutex
	reportedFull bool
	// newerFormat logs the first such refusal, as a reader may go on to another bookie.
	newerFormat sync.Once

	// These take pace.Nudge.
	metadataChanged, sweepWanted, rewriteWanted chan struct{}
	// busyUntil is when the log stops counting as busy, in Unix nanoseconds.
	busyUntil atomic.Int64

	stop context.CancelFunc
	// feeders are the reads and the goroutines that queue writes; they end before the pipeline.
	feeders, lanes, committer sync.WaitGroup
	close                     func() error
}

var _ entry.Bookie = (*Bookie)(nil)

func (c *Config) complete() error {
	switch {
	case c.Dir == "" || c.Metadata == nil:
		return errors.New("a bookie needs a directory and a source of metadata")
	case c.Cluster == "" || len(c.Cluster) > logdir.MaxClusterBytes:
		return fmt.Errorf("a bookie needs a cluster id of 1 to %d bytes", logdir.MaxClusterBytes)
	case c.MaxDiskBytes != 0 && c.MaxDiskBytes < decide.MinDiskBytes:
		return fmt.Errorf("a disk limit of %d bytes leaves no room for data beside the reserve: allow %d MiB or more", c.MaxDiskBytes, decide.MinDiskBytes>>20)
	}
	if c.FS == nil {
		c.FS = disk.OS()
	}
	if c.MemoryBytes <= 0 {
		c.MemoryBytes = defaultMemoryBytes
	}
	if c.Log == nil {
		c.Log = zap.NewNop()
	}
	return nil
}

// Exists reports whether a directory holds a bookie, whole or in part.
func Exists(fsys disk.FS, dir string) (bool, error) {
	files, err := fsys.List(filepath.Join(dir, logDirName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return len(files) > 0, err
}

// Open starts the bookie in a directory, or a new one if that is empty.
func Open(config Config) (*Bookie, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	dir, files, err := logdir.Open(config.FS, filepath.Join(config.Dir, logDirName), config.Cluster)
	if err != nil {
		return nil, err
	}
	recovery, err := catalog.Recover(dir, files, index.Config{
		FS: config.FS, Dir: filepath.Join(config.Dir, indexDirName), MemoryBytes: config.MemoryBytes, Log: config.Log,
		// A failure here ends the log's writing, and is reported by its next write.
		Relieve: func() { _ = dir.Relieve() },
	})
	if err != nil {
		return nil, err
	}
	identity := dir.Identity()
	b := &Bookie{
		config: config, id: identity.Bookie, dir: dir, catalog: recovery.Catalog,
		writer:          dir.NewWriter(recovery.Last, recovery.Catalog.Progress().HighestLedger),
		gate:            decide.NewGate(config.Cluster, identity.Bookie, identity.Floor, identity.SuspectThrough),
		reads:           make(chan struct{}, maxReads),
		metadataChanged: make(chan struct{}, 1), sweepWanted: make(chan struct{}, 1), rewriteWanted: make(chan struct{}, 1),
	}
	b.catalog.EachLedger(func(id uint64, l index.Ledger, damaged bool) { b.gate.Restore(id, l.Standing, l.Last, damaged) })
	if err := b.measure(); err != nil {
		return nil, errors.Join(err, b.catalog.Close())
	}
	b.start()
	// The new file is what marks the last group of the old one as synced.
	if err := b.roll(); err != nil && !errors.Is(err, entry.ErrFull) {
		_ = b.Close() // It would return the same error.
		return nil, err
	}
	if recovery.Replayed > 0 {
		pace.Nudge(b.sweepWanted)
	}
	return b, nil
}

func (b *Bookie) start() {
	ctx, stop := context.WithCancel(context.Background())
	b.stop, b.close = stop, sync.OnceValue(b.shutDown)
	b.laneWake.L, b.turnWake.L, b.commitWake.L, b.checkWake.L = &b.mu, &b.mu, &b.mu, &b.mu
	b.spacing.Interval = spacingPerCore / time.Duration(max(runtime.NumCPU(), 2))
	b.idleTimer = time.AfterFunc(idleMarkDelay, b.markIfIdle)
	for range laneCount {
		b.lanes.Go(b.runLane)
	}
	b.committer.Go(b.runCommitter)
	b.feeders.Go(b.runChecker)
	b.feeders.Go(func() { b.runWatcher(ctx) })
	b.feeders.Go(func() { b.runSweeper(ctx) })
	b.feeders.Go(func() { b.runRewriter(ctx) })
	if b.config.ScrubBytesPerSecond != nil && b.config.ScrubInterval > 0 {
		b.feeders.Go(func() { b.runScrubber(ctx) })
	}
}

// serve calls work after each nudge, until ctx ends or writing has.
func (b *Bookie) serve(ctx context.Context, wanted <-chan struct{}, work func()) {
	for {
		select {
		case <-wanted:
		case <-ctx.Done():
		}
		if ctx.Err() != nil || b.Err() != nil {
			return
		}
		work()
	}
}

// ID returns the incarnation, which lasts as long as the directory's contents.
func (b *Bookie) ID() entry.BookieID { return b.id }

// HighestLedger returns the highest ledger that was ever stored or fenced here, or 0.
func (b *Bookie) HighestLedger() uint64 { return b.catalog.Progress().HighestLedger }

// HasRoom implements entry.Bookie. It turns false a little before ordinary adds
// are refused.
func (b *Bookie) HasRoom() bool { return b.hasRoom.Load() }

// FreeBytes implements entry.Bookie.
func (b *Bookie) FreeBytes() int64 { return b.freeBytes.Load() }

// CapacityBytes returns the size of the disk, or MaxDiskBytes if that is less.
func (b *Bookie) CapacityBytes() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.gate.Space.Capacity()
}

// MetadataChanged asks for a look at which ledgers are released. It never blocks.
func (b *Bookie) MetadataChanged() { pace.Nudge(b.metadataChanged) }

// Err returns the failure that ended writing, or nil.
func (b *Bookie) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failure
}

// fail ends writing for good.
func (b *Bookie) fail(cause error) {
	b.dir.Fail(cause)
	b.catalog.Freeze(cause)
	b.mu.Lock()
	first := b.failure == nil
	if first {
		b.failure = cause
		b.publishRoomLocked()
		b.laneWake.Broadcast()
	}
	b.mu.Unlock()
	if first {
		b.config.Log.Error("The bookie has stopped writing; check the disk and restart", zap.Error(cause))
	}
}

// failOn ends writing after any error but the harmless kinds of a full disk.
func (b *Bookie) failOn(err error) {
	if err == nil || errors.Is(err, entry.ErrFull) {
		return
	}
	b.mu.Lock()
	// A checkpoint that Close did not wait to find space for only makes the next start slower.
	givenUp := b.closing && disk.IsFull(err)
	b.mu.Unlock()
	if !givenUp {
		b.fail(err)
	}
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", entry.ErrUnavailable, cause) }

// refusalLocked returns why nothing can be written, or nil.
func (b *Bookie) refusalLocked() error {
	switch {
	case b.closing:
		return errClosed
	case b.failure != nil:
		return unavailable(b.failure)
	}
	return nil
}

// Close answers the writes already admitted, checkpoints, and returns Err. A
// waiter must not call it.
func (b *Bookie) Close() error { return b.close() }

func (b *Bookie) shutDown() error {
	b.mu.Lock()
	b.closing = true
	b.checkWake.Signal()
	b.laneWake.Broadcast()
	b.mu.Unlock()
	b.stop()
	b.catalog.StopWaiting()
	b.feeders.Wait()
	b.drain()
	b.dir.UnshareAll()

	err := errors.Join(b.writer.Seal(), b.dir.DropSpares())
	if err == nil {
		err = b.catalog.Flush()
	}
	b.failOn(err)
	return errors.Join(b.Err(), b.catalog.Close())
}
