package bookie

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
)

func (r *rig) wantLogBelow(limit int64) {
	r.t.Helper()
	infos, err := r.disk.List(testDir + "/log")
	r.must(err)
	total := int64(-logdir.BallastBytes)
	for _, info := range infos {
		total += info.Size
	}
	if total >= limit {
		r.t.Fatalf("the log takes %d bytes, want under %d: %v", total, limit, infos)
	}
}

func TestReleasedLedgersAreDroppedAndTheirDiskFreed(t *testing.T) {
	for name, maxDiskBytes := range map[string]int64{"in the active file": 0, "in many files": 64 * mib} {
		t.Run(name, func(t *testing.T) {
			simulate(t, maxDiskBytes, func(_ *testing.T, r *rig) {
				r.fill(2, 0, 2, 100)
				r.fill(1, 0, 199, 64*kib)
				r.release(1)
				pass(time.Second)
				r.want(r.read(1, 0), decide.ErrDropped)
				pass(2 * time.Second)
				r.wantLogBelow(mib)
				r.crash()
				r.wantHeld(2, 0, 2)
			})
		})
	}
}

func TestOnlyAViewOfThisClusterAsNewAsTheAddsDropsALedger(t *testing.T) {
	for name, authorize := range map[string]func(r *rig, add entry.Add) error{
		"add": func(r *rig, add entry.Add) error { return <-r.start(add) },
		"duplicate that is not written": func(r *rig, add entry.Add) error {
			add.Recovery = true
			return errors.Join(r.add(1, 0, 100), <-r.start(add))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(_ *testing.T, r *rig) {
				add := r.request(1, 0, 100)
				add.AuthorizedAt = 10
				r.must(authorize(r, add))
				released := map[uint64]bool{1: false}
				r.view.Store(&view{index: 9, cluster: testCluster, closed: released})
				for _, restart := range []func(){func() {}, r.crash, r.rebuild} {
					restart()
					pass(5 * time.Second)
					r.wantHeld(1, 0, 0)
				}
				r.view.Store(&view{index: 11, cluster: "other", closed: released})
				pass(5 * time.Second)
				r.wantHeld(1, 0, 0)
				r.view.Store(&view{index: 10, cluster: testCluster, closed: released})
				pass(time.Second)
				r.want(r.read(1, 0), decide.ErrDropped)
			})
		})
	}
}

func TestFenceOutlivesItsLedger(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 3, mib)
		r.fill(2, 0, 0, 10)
		r.fence(1)
		lagging := r.view.Load()
		r.release(1)
		newest := r.view.Load()
		pass(5 * time.Second)
		r.wantLogBelow(mib)
		r.want(r.add(1, 4, 10), entry.ErrFenced)
		r.want(r.recoveryAdd(1, 4, 10), entry.ErrFenced)
		r.want(r.CheckUnfenced(t.Context(), r.target(), 1), entry.ErrFenced)

		// A restarted replica is back before the deletion.
		r.powerCut()
		r.view.Store(lagging)
		r.open()
		r.want(r.add(1, 4, 10), entry.ErrUnavailable)
		r.want(r.add(3, 0, 10), entry.ErrUnavailable)
		r.want(r.read(1, 0), entry.ErrUnavailable)
		r.must(r.add(2, 1, 10))
		r.view.Store(newest)
		r.want(r.add(1, 4, 10), entry.ErrFenced)
		r.must(r.add(3, 0, 10))

		// Repair brings the ledger back, without its fence.
		r.publish(true, 1)
		r.must(r.recoveryAdd(1, 0, 10))
		r.want(r.add(1, 4, 10), entry.ErrFenced)
	})
}

// Otherwise a crash could leave neither the fence nor the index that refuses older views.
func TestLedgerIsDroppedOnlyAfterTheViewsIndexIsSynced(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 0, 100)
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync && strings.HasSuffix(op.Path, "/identity") {
				return syscall.EIO
			}
			return nil
		})
		r.release(1)
		pass(5 * time.Second)
		r.want(r.Err(), syscall.EIO)
		r.wantHeld(1, 0, 0)
	})
}

func TestRebuildDoesNotReopenADroppedLedger(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 0, 10)
		r.fill(2, 0, 0, mib)
		r.must(r.roll())
		r.fence(1)
		r.must(r.roll())
		lagging := r.view.Load()
		r.release(1)
		pass(5 * time.Second)
		r.view.Store(lagging)
		r.rebuild()
		r.wantHeld(1, 0, 0)
		r.want(r.add(1, 1, 10), entry.ErrUnavailable)
	})
}

func TestCleanerCarriesEntriesAndFences(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"by the file's headers": func(*rig) {},
		"without them": func(r *rig) {
			path, offset := r.locate(1, 1)
			block := offset &^ (disk.BlockBytes - 1)
			r.must(errors.Join(r.disk.FlipBit(path, block, 0), r.disk.FlipBit(path, block+disk.BlockBytes-1, 0)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(t *testing.T, r *rig) {
				r.fill(1, 0, 1, 100)
				r.fence(3)
				r.fill(2, 0, 3, mib)
				spoil(r)
				r.release(2)
				pass(5 * time.Second)
				r.wantLogBelow(mib)
				r.rebuild()
				r.wantHeld(1, 0, 1)
				r.want(r.add(3, 0, 1), entry.ErrFenced)
			})
		})
	}
}

func TestFileIsDeletedOnlyAfterTheIndexHasDurablySwitched(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 9, 100)
		pass(2 * checkpointInterval)
		path, _ := r.locate(1, 0)
		flush := make(chan struct{})
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync && strings.HasSuffix(op.Path, ".sst") {
				<-flush
			}
			return nil
		})
		r.must(r.roll())
		pass(5 * time.Second)
		before := r.files("log", ".log")
		close(flush)
		pass(time.Second)
		if after := r.files("log", ".log"); before[0] != path || after[0] == path {
			t.Fatalf("%s should be among %v and then not among %v", path, before, after)
		}
	})
}

func TestPaddingIsReclaimed(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 999, 10)
		pass(5 * time.Second)
		r.wantLogBelow(mib)
		r.wantHeld(1, 0, 999)
	})
}

func TestScatteredFileIsRewrittenInLedgerOrderOnceAtACappedRate(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		const ledgers, rounds, size = 64, 40, 2 * kib
		for id := range int64(rounds) {
			resume := r.holdSyncs()
			var adds []outcome
			for ledger := range uint64(ledgers) {
				adds = append(adds, r.start(r.request(ledger+1, id, size)))
			}
			resume()
			for _, done := range adds {
				r.must(<-done)
			}
		}
		r.must(r.roll())
		var first, last, total atomic.Int64
		r.disk.Intercept(func(op simdisk.Op) error {
			if isLog(op, simdisk.Write) && op.Bytes > disk.BlockBytes {
				first.CompareAndSwap(0, time.Now().UnixNano())
				last.Store(time.Now().UnixNano())
				total.Add(int64(op.Bytes))
			}
			return nil
		})
		pass(5 * time.Second)
		if took := time.Duration(last.Load() - first.Load()); float64(total.Load()) > took.Seconds()*rewriteBytesPerSecond {
			t.Fatalf("%d bytes were copied in %v", total.Load(), took)
		}
		r.must(r.roll())
		if pass(5 * time.Second); total.Load() > 1.2*ledgers*rounds*size {
			t.Fatalf("%d bytes were copied", total.Load())
		}
		reads, _ := r.countLog(simdisk.Read)
		if r.wantHeld(7, 0, rounds-1); reads.Load() > 2 {
			t.Fatalf("a ledger takes %d reads", reads.Load())
		}
	})
}

func TestRecycledFileShowsNothingOfItsEarlierUse(t *testing.T) {
	simulate(t, 128*mib, func(t *testing.T, r *rig) {
		var recycled atomic.Int32
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Rename && strings.HasSuffix(op.Path, ".spare") && !strings.HasSuffix(op.Path, "new.spare") {
				recycled.Add(1)
			}
			return nil
		})
		r.fill(1, 0, 39, 256*kib)
		r.release(1)
		var id int64
		for ; recycled.Load() == 0 && id < 100; id++ {
			r.must(r.add(2, id, 256*kib))
			pass(20 * time.Millisecond)
		}
		if recycled.Load() == 0 {
			t.Fatal("no file was reused")
		}
		// The old groups lie exactly where new ones would.
		r.powerCut()
		r.open()
		r.wantHeld(2, 0, id-1)
		r.want(r.read(2, id), entry.ErrNoSuchEntry)
		if l, _ := r.catalog.Ledger(1); l.Last != entry.None {
			t.Fatalf("entry %d of the dropped ledger is back", l.Last)
		}
	})
}

// The hook makes the cleaner win the race between a read's look-up and its disk read.
func TestReadFollowsEntriesThatTheCleanerMoves(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 9, 100)
		var raced atomic.Bool
		r.disk.Intercept(func(op simdisk.Op) error {
			if isLog(op, simdisk.Read) && !raced.Swap(true) {
				r.must(r.roll())
				pass(5 * time.Second)
			}
			return nil
		})
		r.wantHeld(1, 0, 9)
		r.must(r.add(1, 10, 100))
	})
}

func TestTheCleanerRestsWhileAddsArrive(t *testing.T) {
	// Reads are so slow that the capped rate is not what holds the cleaner back.
	timeToClean := func(adding bool) (took time.Duration) {
		simulate(t, 0, func(t *testing.T, r *rig) {
			r.fill(1, 0, 399, 16*kib)
			r.fill(2, 0, 999, 16*kib)
			r.must(r.roll())
			var first, last atomic.Int64
			r.disk.Intercept(func(op simdisk.Op) error {
				if isLog(op, simdisk.Read) {
					first.CompareAndSwap(0, time.Now().UnixNano())
					time.Sleep(10 * time.Millisecond)
					last.Store(time.Now().UnixNano())
				}
				return nil
			})
			r.release(2)
			for id := range int64(2000) {
				if pass(10 * time.Millisecond); adding {
					r.must(r.add(3, id, 10))
				}
			}
			took = time.Duration(last.Load() - first.Load())
		})
		return took
	}
	if alone, disturbed := timeToClean(false), timeToClean(true); alone == 0 || disturbed < 4*alone {
		t.Errorf("cleaning took %v alone and %v among adds", alone, disturbed)
	}
}
