package bookie

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
)

func (r *rig) reservedAdd(ledger uint64, id int64, size int) error {
	add := r.request(ledger, id, size)
	add.Reserved = true
	return <-r.start(add)
}

// untilFull calls add with rising ids, and returns the first that finds the disk full.
func (r *rig) untilFull(add func(id int64) error) (id int64) {
	r.t.Helper()
	for ; id < 10000; id++ {
		if err := add(id); err != nil {
			r.want(err, entry.ErrFull)
			return id
		}
	}
	r.t.Fatal("the disk never filled")
	return 0
}

func TestFullDiskRefusesOnlyOrdinaryAddsAndEmptiesItself(t *testing.T) {
	const limit, size = 64 * mib, 128 * kib
	for name, maxDiskBytes := range map[string]int64{"cap": limit, "file system": 0} {
		t.Run(name, func(t *testing.T) {
			simulate(t, maxDiskBytes, func(t *testing.T, r *rig) {
				if maxDiskBytes == 0 {
					r.disk.SetCapacity(limit)
					pass(time.Second)
				}
				var peak atomic.Int64
				r.disk.Intercept(func(simdisk.Op) error {
					peak.Store(max(peak.Load(), r.disk.Used()))
					return nil
				})
				// Interleaved, so that no file is ever wholly dead.
				var afterWarning int
				count := r.untilFull(func(id int64) error {
					if !r.HasRoom() {
						afterWarning += size
					}
					return r.add(uint64(1+id%3), id/3, size)
				})
				if count*size < limit/2 || afterWarning < 4*mib {
					t.Fatalf("%d bytes fitted, %d of them after HasRoom turned false", count*size, afterWarning)
				}
				if reserved := r.untilFull(func(id int64) error { return r.reservedAdd(4, id, size) }); reserved*size < 2*mib {
					t.Fatalf("the reserve took %d bytes", reserved*size)
				}
				r.fence(3)
				r.must(r.recoveryAdd(3, 0, size))
				pass(5 * time.Second)
				r.wantHeld(1, 0, count/3-1)
				r.want(r.add(5, 0, size), entry.ErrFull)

				r.release(1, 4)
				pass(5 * time.Second)
				if !r.HasRoom() || peak.Load() > limit-mib {
					t.Fatalf("HasRoom is %v, and the disk held up to %d bytes", r.HasRoom(), peak.Load())
				}
				r.must(r.add(5, 0, size))
				r.wantHeld(2, 0, count/3-1)
			})
		})
	}
}

// squeeze has another program take all the free space.
func (r *rig) squeeze() {
	r.t.Helper()
	space, err := r.disk.Space(testDir)
	r.must(err)
	file, err := r.disk.Open(testDir+"/intruder", disk.Create)
	r.must(err)
	r.must(errors.Join(file.Allocate(space.Free), file.Sync(), file.Close(), r.disk.SyncDir(testDir)))
}

func TestDiskFilledByAnotherProgramCanBeEmptied(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){"running": func(*rig) {}, "restarted": (*rig).crash} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(t *testing.T, r *rig) {
				r.disk.SetCapacity(64 * mib)
				pass(time.Second)
				r.fill(1, 0, 127, 256*kib)
				pass(5 * time.Second)
				r.squeeze()
				meanwhile(r)
				held := r.untilFull(func(id int64) error { return r.add(2, id, 256*kib) })
				r.must(r.Err())
				if r.HasRoom() {
					t.Fatal("HasRoom on a full disk")
				}
				r.fence(2)
				r.release(1)
				pass(5 * time.Second)
				r.must(r.add(3, 0, 256*kib))
				r.crash()
				r.wantHeld(2, 0, held-1)
			})
		})
	}
}

func TestCheckpointWaitsOutAFullDiskButCloseDoesNot(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		var full atomic.Bool
		r.disk.Intercept(func(op simdisk.Op) error {
			if full.Load() && op.Kind == simdisk.Write && op.Path[len(op.Path)-4:] == ".sst" {
				return syscall.ENOSPC
			}
			return nil
		})
		pass(time.Second)
		full.Store(true)
		r.fill(1, 0, 3, mib)
		r.release(1)
		pass(5 * time.Second)
		r.must(r.add(2, 0, 10))
		full.Store(false)
		pass(time.Second)
		r.wantLogBelow(mib)

		full.Store(true)
		r.must(r.add(2, 1, 10))
		pass(checkpointInterval + time.Second)
		r.must(r.Close())
		r.crash()
		r.wantHeld(2, 0, 1)
	})
}

func TestRecoveryAddIntoAHoleNeedsSpace(t *testing.T) {
	simulate(t, 32*mib, func(_ *testing.T, r *rig) {
		r.untilFull(func(id int64) error { return r.reservedAdd(1, id+1, mib) })
		r.want(r.recoveryAdd(1, 0, mib), entry.ErrFull)
		r.want(r.read(1, 0), entry.ErrNoSuchEntry)
	})
}

func TestFailingToPreallocateIsNotAFailedWrite(t *testing.T) {
	simulate(t, 64*mib, func(_ *testing.T, r *rig) {
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Allocate {
				return syscall.EOPNOTSUPP
			}
			return nil
		})
		r.fill(1, 0, 19, 256*kib)
		r.crash()
		r.wantHeld(1, 0, 19)
	})
}
