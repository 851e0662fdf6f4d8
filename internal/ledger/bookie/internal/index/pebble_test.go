package index

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

// These tests hold Pebble to what the index expects of it, so that an upgrade cannot change that unnoticed.

const testDir = "/index"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configOn(d *simdisk.Disk) Config {
	return Config{FS: d, Dir: testDir, Relieve: func() {}, Log: zap.NewNop()}
}

func openOn(t *testing.T, d *simdisk.Disk) Index {
	t.Helper()
	idx, err := Open(configOn(d))
	must(t, err)
	return idx
}

func runOf(id int64) Run {
	span := decide.Span{First: id, Last: id}
	return Run{Span: span, Records: span, File: 1, Offset: id * id, End: id}
}

// put stores the runs from first to last of a ledger, a step apart, in one batch.
func put(t *testing.T, idx Index, ledger uint64, first, last, step int64) {
	t.Helper()
	b := idx.NewBatch(false)
	for id := first; id <= last; id += step {
		b.PutRun(ledger, runOf(id))
	}
	b.PutLedger(ledger, Ledger{}, nil)
	must(t, b.Commit(Progress{File: 1}))
}

func dropRuns(t *testing.T, idx Index, ledger uint64) {
	t.Helper()
	b := idx.NewBatch(false)
	b.DeleteRuns(ledger)
	must(t, b.Commit(Progress{File: 1}))
}

// check fails the test unless a ledger has exactly the runs from 0 to last, or the index returns an error.
func check(t *testing.T, idx Index, ledger uint64, last int64) error {
	t.Helper()
	runs := idx.Runs(ledger)
	run, ok := runs.Last()
	right := ok == (last >= 0) && (!ok || run == runOf(last))
	next := int64(0)
	for run, ok = runs.From(0); ok; run, ok = runs.Next() {
		right, next = right && run == runOf(next), next+1
	}
	err := runs.Close()
	if err == nil && (!right || next != last+1) {
		t.Fatalf("ledger %d is answered wrongly and without an error, with %d runs of %d", ledger, next, last+1)
	}
	return err
}

func filesOf(t *testing.T, d *simdisk.Disk, suffix string) []disk.Info {
	t.Helper()
	files, err := d.List(testDir)
	must(t, err)
	return slices.DeleteFunc(files, func(f disk.Info) bool { return !strings.HasSuffix(f.Name, suffix) })
}

func TestFlushKeepsABatchLargerThanAMemtableAndThoseAroundIt(t *testing.T) {
	d := simdisk.New(1)
	idx := openOn(t, d)
	put(t, idx, 1, 0, 9, 1)
	put(t, idx, 1, 10, 30_000, 1)
	put(t, idx, 1, 30_001, 30_010, 1)
	must(t, idx.Flush())
	d = d.Crash()
	must(t, idx.Close())

	idx = openOn(t, d)
	defer idx.Close()
	must(t, check(t, idx, 1, 30_010))
}

func TestRestartsKeepTheFormatAndLeaveNoFilesBehind(t *testing.T) {
	d := simdisk.New(1)
	for range 20 {
		idx := openOn(t, d)
		if got := idx.(*store).db.FormatMajorVersion(); got != pebble.FormatTableFormatV6 {
			t.Errorf("the format is %v, which an earlier release may not read", got)
		}
		must(t, idx.Close())
	}
	if files := filesOf(t, d, ""); len(files) > 8 {
		t.Errorf("got %v", files)
	}
}

func TestAFailedReadIsNeverTakenForTheEndOfTheRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The runs of a ledger alternate between two tables, and a third deletes its neighbour's.
		const last = 1999
		d := simdisk.New(1)
		idx := openOn(t, d)
		for first := range int64(2) {
			put(t, idx, 1, first, last, 2)
			put(t, idx, 2, first, last, 2)
			must(t, idx.Flush())
		}
		dropRuns(t, idx, 2)
		must(t, errors.Join(idx.Flush(), idx.Close()))

		// Each round fails a later read, until none is left.
		for step, failed := int32(1), true; failed; step++ {
			idx := openOn(t, d)
			synctest.Wait()
			var reads atomic.Int32
			d.Intercept(func(op simdisk.Op) error {
				if op.Kind == simdisk.Read && reads.Add(1) == step {
					return syscall.ENOMEM
				}
				return nil
			})
			contents, err := idx.Load()
			if err == nil && (contents.Ledgers[1].Last != last || len(contents.Ledgers) != 2) {
				t.Fatalf("read %d: loaded %+v", step, contents)
			}
			err = errors.Join(err, check(t, idx, 1, last), check(t, idx, 2, -1))
			d.Intercept(nil)
			if failed = reads.Load() >= step; step == 1 && !errors.Is(err, syscall.ENOMEM) {
				t.Errorf("got %v", err)
			}
			must(t, errors.Join(check(t, idx, 1, last), idx.Err(), idx.Close()))
		}
	})
}

func TestDamageAnywhereInATableIsHarmlessOrAsksForARebuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		intact := simdisk.New(1)
		idx := openOn(t, intact)
		put(t, idx, 1, 0, 9, 1)
		dropRuns(t, idx, 2)
		must(t, errors.Join(idx.Flush(), idx.Close()))
		table := filesOf(t, intact, ".sst")[0]

		for offset := int64(0); offset < table.Size; offset += 29 {
			d := intact.Crash()
			must(t, d.FlipBit(filepath.Join(testDir, table.Name), offset, 0))
			idx, err := Open(configOn(d))
			if err != nil {
				continue // This start rebuilds it.
			}
			synctest.Wait()
			err = errors.Join(check(t, idx, 1, 9), idx.Err())
			must(t, idx.Close())
			if err != nil && len(filesOf(t, d, damagedName)) == 0 {
				t.Errorf("byte %d of %d: every start would meet %v", offset, table.Size, err)
			}
		}
	})
}

func TestAWaitForRoomIsLoggedOnceAndEndedByClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := simdisk.New(1)
		config := configOn(d)
		core, logs := observer.New(zap.WarnLevel)
		config.Log = zap.New(core)
		idx, err := Open(config)
		must(t, err)
		var full atomic.Bool
		full.Store(true)
		d.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Write && full.Load() {
				return syscall.ENOSPC
			}
			return nil
		})
		// Enough for Pebble to flush by itself, as in a long replay.
		put(t, idx, 1, 0, 30_000, 1)
		time.Sleep(time.Second)
		if logs.Len() != 1 {
			t.Errorf("logged %v", logs.All())
		}

		room := time.AfterFunc(time.Minute, func() { full.Store(false) })
		must(t, idx.Close())
		if !room.Stop() {
			t.Error("Close waited for room")
		}
	})
}
