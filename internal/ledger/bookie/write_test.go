package bookie

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

func TestEntriesAndFencesSurviveRestartsOnARealDisk(t *testing.T) {
	r := newRig(t, disk.OS(), t.TempDir()+"/new/bookie")
	r.open()
	id := r.ID()
	r.fill(1, 0, 20, 100)
	r.fill(2, 0, 3, 300*kib)
	r.fence(1)
	r.must(r.Close())
	r.open()
	for _, restart := range []func(){func() {}, r.rebuild} {
		restart()
		r.wantHeld(1, 0, 20)
		r.wantHeld(2, 0, 3)
		r.want(r.add(1, 21, 1), entry.ErrFenced)
		if lac := r.fence(1); lac != 19 || r.ID() != id {
			t.Fatalf("LAC %d of bookie %x, want 19 of %x", lac, r.ID(), id)
		}
	}
}

func TestAddAndItsDuplicatesWaitForTheSync(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		resume := r.holdSyncs()
		original := r.start(r.request(1, 0, 10))
		synctest.Wait()
		again := r.request(1, 0, 10)
		duplicate := r.start(again)
		again.Recovery = true
		recovery := r.start(again)
		synctest.Wait()
		answers, unsynced := len(original)+len(duplicate)+len(recovery), r.read(1, 0)
		resume()
		if answers > 0 {
			t.Fatal("an add was answered before its sync")
		}
		r.want(unsynced, entry.ErrNoSuchEntry)
		r.must(errors.Join(<-original, <-duplicate, <-recovery))
		r.wantHeld(1, 0, 0)
	})
}

func TestLoneAddIsWrittenWithoutDelay(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		before := time.Now()
		r.fill(1, 0, 9, 10)
		if waited := time.Since(before); waited != 0 {
			t.Fatalf("the adds waited %v for a timer", waited)
		}
	})
}

func TestAddsThatArriveDuringASyncShareTheNext(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		var syncs atomic.Int32
		gate := make(chan struct{})
		r.disk.Intercept(func(op simdisk.Op) error {
			if isLog(op, simdisk.Sync) {
				syncs.Add(1)
				<-gate
			}
			return nil
		})
		var adds []outcome
		for ledger := range uint64(100) {
			adds = append(adds, r.start(r.request(ledger+1, 0, 100)))
			synctest.Wait()
		}
		close(gate)
		for _, done := range adds {
			r.must(<-done)
		}
		if syncs.Load() != 2 {
			t.Fatalf("%d syncs, want 2", syncs.Load())
		}
	})
}

type waiterFunc func(int64, error)

func (f waiterFunc) Added(id int64, err error) { f(id, err) }

func TestSlowWaiterDoesNotHoldUpTheDisk(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		stuck := make(chan struct{})
		defer close(stuck)
		r.must(r.Add(r.request(1, 0, 10), waiterFunc(func(int64, error) { <-stuck })))
		synctest.Wait()
		syncs, _ := r.countLog(simdisk.Sync)
		for id := range int64(10) {
			r.start(r.request(2, id, 10))
			synctest.Wait()
		}
		if syncs.Load() != 10 {
			t.Errorf("%d syncs behind a stuck waiter, want 10", syncs.Load())
		}
	})
}

func TestWaiterMayAdd(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		second := make(outcome, 1)
		r.must(r.Add(r.request(1, 0, 10), waiterFunc(func(int64, error) {
			if err := r.Add(r.request(1, 1, 10), second); err != nil {
				second <- err
			}
		})))
		r.must(<-second)
	})
}

func TestAddKeepsItsOwnHoldOnTheBuffer(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		resume := r.holdSyncs()
		r.start(r.request(2, 0, 1))
		synctest.Wait()
		add := r.request(1, 0, 1000)
		memory := buffer.Get(1000)
		copy(memory.Bytes, add.Entry.Payload)
		add.Entry.Payload, add.Entry.Buffer = memory.Bytes, memory
		done := r.start(add)
		memory.Release()
		clear(buffer.Get(1000).Bytes)
		resume()
		r.must(<-done)
		r.wantHeld(1, 0, 0)
	})
}

func TestFenceIsSyncedBeforeItsReplyAndFollowsEarlierAdds(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		resume := r.holdSyncs()
		earlier := r.start(r.request(1, 7, 10))
		synctest.Wait()
		lacs := make(chan int64, 2)
		for range 2 {
			go func() {
				lac, _ := r.Fence(t.Context(), r.target(), 1)
				lacs <- lac
			}()
		}
		synctest.Wait()
		answers, later, check := len(lacs), r.start(r.request(1, 8, 10)), r.CheckUnfenced(t.Context(), r.target(), 1)
		resume()
		if answers > 0 {
			t.Fatal("a fence was answered before its sync")
		}
		r.want(<-later, entry.ErrFenced)
		r.want(check, entry.ErrFenced)
		if a, b := <-lacs, <-lacs; a != 6 || b != 6 {
			t.Fatalf("LACs %d and %d leave out the add before the fence", a, b)
		}
		r.must(<-earlier)
		r.crash()
		r.want(r.add(1, 8, 10), entry.ErrFenced)
		r.must(r.recoveryAdd(1, 8, 10))
	})
}

func TestFenceHoldsForALedgerNeverSeen(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		if lac := r.fence(1); lac != entry.None {
			t.Fatalf("LAC %d of an empty ledger", lac)
		}
		_, err := r.seek(entry.Read{Ledger: 2, Seek: entry.ByID, Fence: true})
		r.want(err, entry.ErrNoSuchEntry)
		r.crash()
		r.want(r.add(1, 0, 10), entry.ErrFenced)
		r.want(r.add(2, 0, 10), entry.ErrFenced)
		r.must(r.CheckUnfenced(t.Context(), r.target(), 3))
	})
}

func TestRecoveryAddOfAHeldEntryIsNotWrittenAgain(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 9, 50*kib)
		_, written := r.countLog(simdisk.Write)
		for id := range int64(10) {
			r.must(r.recoveryAdd(1, id, 50*kib))
		}
		if written.Load() != 0 {
			t.Fatalf("%d bytes were written", written.Load())
		}
	})
}

func TestRecoveryAddReplacesACopyThatHasRottedUnnoticed(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 2, 100)
		r.flip(1, 1)
		r.must(r.recoveryAdd(1, 1, 100))
		r.wantHeld(1, 0, 2)
	})
}

func TestRequestsForAnotherBookieOrClusterAreRefused(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		old := r.target()
		r.must(r.Close())
		r.disk = simdisk.New(1)
		r.open()
		for _, target := range []entry.Target{old, {Cluster: "other", Bookie: r.ID()}} {
			r.want(<-r.start(entry.Add{Target: target, Entry: entryOf(1, 0, 1)}), entry.ErrWrongBookie)
			_, err := r.Fence(t.Context(), target, 1)
			r.want(err, entry.ErrWrongBookie)
			_, err = r.Read(t.Context(), entry.Read{Target: target, Ledger: 1, Seek: entry.ByID})
			r.want(err, entry.ErrWrongBookie)
			r.want(r.CheckUnfenced(t.Context(), target, 1), entry.ErrWrongBookie)
		}
		r.must(r.add(1, 0, 1))
	})
}

func TestMalformedAddsAreRefused(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		for _, e := range []entry.Entry{entryOf(0, 0, 1), entryOf(1, -1, 1), {Header: entry.Header{Ledger: 1}, Payload: make([]byte, entry.MaxPayloadBytes+1)}} {
			if r.Add(entry.Add{Target: r.target(), Entry: e}, nil) == nil {
				t.Errorf("entry %d of ledger %d, of %d bytes, was accepted", e.ID, e.Ledger, len(e.Payload))
			}
		}
	})
}

func TestLargestAndSmallestPayloads(t *testing.T) {
	r := newRig(t, disk.OS(), t.TempDir())
	r.open()
	r.must(errors.Join(r.add(1, 0, 0), r.add(1, 1, entry.MaxPayloadBytes), r.add(1, 2, 1)))
	r.wantHeld(1, 0, 2)
}

func TestQueueOfAddsIsBounded(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		resume := r.holdSyncs()
		r.start(r.request(2, 0, 1))
		synctest.Wait()
		add, queued := r.request(1, 0, 4*mib), 0
		done := make(outcome, 1000)
		var err error
		for ; err == nil && queued < cap(done); queued++ {
			err = r.Add(add, done)
		}
		r.disk.Crash()
		resume()
		r.want(err, entry.ErrUnavailable)
		if queued != decide.MaxQueuedBytes/(4*mib) {
			t.Fatalf("add %d was the first refused", queued)
		}
	})
}

func TestFailedWriteOrSyncEndsWriting(t *testing.T) {
	for _, kind := range []simdisk.OpKind{simdisk.Write, simdisk.Sync} {
		t.Run(string(kind), func(t *testing.T) {
			simulate(t, 0, func(t *testing.T, r *rig) {
				r.fill(1, 0, 2, 100)
				pass(time.Second)
				var changes atomic.Int32
				r.disk.Intercept(func(op simdisk.Op) error {
					if op.Kind != simdisk.Read && (changes.Load() > 0 || isLog(op, kind)) && changes.Add(1) == 1 {
						return syscall.EIO
					}
					return nil
				})
				r.want(r.add(1, 3, 100), entry.ErrUnavailable)
				r.want(r.Err(), syscall.EIO)
				r.want(r.add(1, 3, 100), entry.ErrUnavailable)
				_, err := r.Fence(t.Context(), r.target(), 1)
				r.want(err, entry.ErrUnavailable)
				r.release(2)
				pass(time.Minute)
				r.wantHeld(1, 0, 2)
				r.want(r.Close(), syscall.EIO)
				if changes.Load() != 1 {
					t.Fatalf("%d changes were tried after the failure", changes.Load()-1)
				}
				r.crash()
				r.wantHeld(1, 0, 2)
			})
		})
	}
}

func TestFailingIndexEndsWritingWithoutEndingTheProcess(t *testing.T) {
	// Each round fails a later step of the same checkpoint, until none is left.
	for step, failed := int32(1), true; failed; step++ {
		simulate(t, 0, func(t *testing.T, r *rig) {
			r.fill(1, 0, 9, 100)
			var steps atomic.Int32
			r.disk.Intercept(func(op simdisk.Op) error {
				if op.Kind != simdisk.Read && strings.Contains(op.Path, "/index") && steps.Add(1) == step {
					return syscall.EIO
				}
				return nil
			})
			pass(2 * checkpointInterval)
			if failed = steps.Load() >= step; failed {
				r.want(r.Err(), syscall.EIO)
			} else if step == 1 {
				t.Error("no checkpoint was written")
			}
			r.wantHeld(1, 0, 9)
			r.crash()
			r.wantHeld(1, 0, 9)
		})
	}
}

func TestCloseAnswersWhatWasAdmitted(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		done := make(outcome, 100)
		for id := range int64(100) {
			r.must(r.Add(r.request(1, id, 100*kib), done))
		}
		r.must(r.Close())
		for range 100 {
			r.must(<-done)
		}
		r.want(r.add(1, 100, 1), entry.ErrUnavailable)
		r.want(r.read(1, 0), entry.ErrUnavailable)
		r.crash()
		r.wantHeld(1, 0, 99)
	})
}

func TestARunOfSmallGroupsFindsItsBlocksWritten(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		var reached, fresh int64
		r.disk.Intercept(func(op simdisk.Op) error {
			if end := op.Offset + int64(op.Bytes); isLog(op, simdisk.Write) && end > reached {
				reached, fresh = end, fresh+1
			}
			return nil
		})
		r.fill(1, 0, 499, 100)
		r.disk.Intercept(nil)
		if fresh > 40 {
			t.Errorf("%d writes went to new blocks", fresh)
		}
		r.crash()
		r.wantHeld(1, 0, 499)
	})
}
