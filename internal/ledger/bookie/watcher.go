package bookie

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// The watcher makes a round every watchInterval, and lookInterval after a change of metadata.
	watchInterval = 500 * time.Millisecond
	lookInterval  = 200 * time.Millisecond
	// A look at all ledgers is followed by lookRestFactor times as long without one.
	lookRestFactor = 40
	// checkpointInterval is the longest that a group stays after the checkpoint.
	checkpointInterval = 30 * time.Second
	// The log is busy for busyPeriod after it last grew at busyBytesPerSecond.
	// Only then are dead files worth keeping, and the newest not worth replacing.
	busyBytesPerSecond = 2 << 20
	busyPeriod         = time.Second
)

// watcher is what the watcher remembers from round to round.
type watcher struct {
	*Bookie
	lookedAt uint64
	// told says that the metadata has changed since the last look.
	told                 bool
	nextLook             time.Time
	lastRound, lastSweep time.Time
	lastAppended         int64
}

func (b *Bookie) runWatcher(ctx context.Context) {
	w := watcher{Bookie: b, told: true, lastRound: time.Now(), lastSweep: time.Now()}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	// The pause comes first, so that cleaning does not compete with a node's start.
	for pace.Sleep(ctx, lookInterval) && b.Err() == nil {
		b.failOn(errors.Join(b.catalog.Err(), w.dropReleased()))
		if b.Err() == nil {
			b.failOn(w.tend(time.Now()))
		}
		select {
		case <-b.metadataChanged:
			w.told = true
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (w *watcher) dropReleased() error {
	view, began := w.config.Metadata(), time.Now()
	if view == nil || began.Before(w.nextLook) && w.HasRoom() {
		return nil
	}
	w.mu.Lock()
	var ledgers []uint64
	if w.told || view.Index() != w.lookedAt || w.gate.LookAgain() {
		ledgers = w.gate.Ledgers()
	}
	w.mu.Unlock()
	w.lookedAt, w.told = view.Index(), false
	// In order, the look-ups stay in the CPU's cache.
	slices.Sort(ledgers)
	ledgers = slices.DeleteFunc(ledgers, func(id uint64) bool { return !view.Released(id, w.id) })
	w.nextLook = began.Add(min(lookRestFactor*time.Since(began), checkpointInterval))

	w.mu.Lock()
	ledgers = w.gate.Condemn(view, ledgers)
	w.mu.Unlock()
	if len(ledgers) == 0 {
		return nil
	}
	// Fences go with their ledgers, so from now on no older view may admit one.
	if err := w.dir.UpdateIdentity(func(id *logdir.Identity) { id.Floor = max(id.Floor, view.Index()) }); err != nil {
		return err
	}
	if err := w.catalog.Drop(ledgers); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gate.Forget(ledgers)
	return nil
}

func (b *Bookie) busy() bool { return time.Now().UnixNano() < b.busyUntil.Load() }

// tend measures the disk, and sets off whatever would free some of it.
func (w *watcher) tend(now time.Time) error {
	usage := w.dir.Usage()
	if float64(usage.Appended-w.lastAppended) > now.Sub(w.lastRound).Seconds()*busyBytesPerSecond {
		w.busyUntil.Store(now.Add(busyPeriod).UnixNano())
	}
	w.lastRound, w.lastAppended = now, usage.Appended
	if err := w.measure(); err != nil {
		return err
	}
	if !w.busy() || !w.HasRoom() {
		if err := w.dir.DropSpares(); err != nil {
			return err
		}
	}

	newest, _ := w.catalog.File(w.catalog.Progress().File)
	w.mu.Lock()
	roll := decide.ShouldRoll(newest, usage.Ahead, !w.busy(), &w.gate.Space)
	stale := w.indexed > w.checkpointed && now.Sub(w.lastSweep) >= checkpointInterval
	w.mu.Unlock()
	var err error
	if roll {
		err = w.roll()
	}
	sealed := w.catalog.Sealed()
	if stale || slices.ContainsFunc(sealed, func(f decide.File) bool { return f.Items == 0 }) {
		w.lastSweep = now
		pace.Nudge(w.sweepWanted)
	}
	if len(sealed) > 0 {
		pace.Nudge(w.rewriteWanted)
	}
	return err
}

// measure tells the gate how much room there is.
func (b *Bookie) measure() error {
	b.measureMu.Lock()
	defer b.measureMu.Unlock()
	// In this order, space that is allocated meanwhile is not counted as free twice.
	usage := b.dir.Usage()
	space, err := b.config.FS.Space(b.config.Dir)
	if err != nil {
		return err
	}
	indexBytes, err := b.catalog.Bytes()
	if err != nil {
		return err
	}
	b.mu.Lock()
	b.gate.Space.Measure(decide.Measurement{
		Cap: b.config.MaxDiskBytes, Used: usage.Logged + indexBytes + logdir.BallastBytes,
		Total: space.Total, Free: space.Free + usage.Spare, Ahead: usage.Ahead, Appended: usage.Appended,
	})
	b.publishRoomLocked()
	hasRoom := b.gate.Space.HasRoom()
	b.mu.Unlock()

	if full := !hasRoom; full != b.reportedFull {
		if b.reportedFull = full; full {
			b.config.Log.Warn("The disk is nearly full; new records are refused until space is freed",
				zap.Int64("log_bytes", usage.Logged), zap.Int64("free_bytes", space.Free), zap.Int64("max_disk_bytes", b.config.MaxDiskBytes))
		} else {
			b.config.Log.Info("The disk has room again")
		}
	}
	if space.Free < logdir.BallastBytes/2 {
		return b.dir.Relieve()
	}
	if hasRoom {
		b.dir.TakeBallast()
	}
	return nil
}
