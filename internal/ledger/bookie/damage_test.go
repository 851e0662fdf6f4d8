package bookie

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
)

// wipeGroup zeroes the one-block group that holds an entry.
func (r *rig) wipeGroup(ledger uint64, id int64) {
	path, offset := r.locate(ledger, id)
	r.overwrite(path, offset&^(disk.BlockBytes-1), make([]byte, disk.BlockBytes))
}

func TestFlippedBitTouchesOneEntryUntilItIsRepaired(t *testing.T) {
	for name, discover := range map[string]func(*rig){
		"by a read":    func(r *rig) { r.want(r.read(1, 2), entry.ErrDamaged) },
		"by a replay":  (*rig).crash,
		"by a rebuild": (*rig).rebuild,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(t *testing.T, r *rig) {
				// The checkpoint that follows a start must lie before the group.
				pass(time.Second)
				r.fillTogether(4, 100, 1, 2)
				pass(idleMarkDelay)
				r.flip(1, 2)
				discover(r)
				r.want(r.add(1, 5, 100), entry.ErrDamaged)
				r.must(r.Close())
				r.open()
				r.want(r.add(1, 5, 100), entry.ErrDamaged)
				for seek, key := range map[entry.Seek]int64{entry.ByID: 2, entry.ByPosition: 25, entry.ByTime: 100} {
					for _, last := range []int64{2, 9} {
						_, err := r.seek(entry.Read{Ledger: 1, Seek: seek, Key: key, Last: last})
						r.want(err, entry.ErrDamaged)
					}
				}
				if ids, err := r.seek(entry.Read{Ledger: 1, Seek: entry.ByID, Last: 9, MaxBytes: mib}); len(ids) != 2 {
					t.Fatalf("read %v, %v; want the two entries before the damage", ids, err)
				}
				r.wantHeld(1, 3, 4)
				r.want(r.read(1, 5), entry.ErrNoSuchEntry)
				r.wantHeld(2, 0, 4)
				r.must(r.add(2, 5, 100))

				r.must(r.recoveryAdd(1, 2, 100))
				r.must(r.add(1, 5, 100))
				r.rebuild()
				r.must(r.add(1, 6, 100))
				r.wantHeld(1, 0, 6)
			})
		})
	}
}

func TestFirstReadThatMeetsDamageDoesNotCallItAbsent(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fillTogether(4, 100, 1)
		r.flip(1, 2)
		_, err := r.seek(entry.Read{Ledger: 1, Seek: entry.ByPosition, Key: 25, Last: 2})
		r.want(err, entry.ErrDamaged)
	})
}

func TestAnyFlippedBitCostsAtMostOneEntryAndNoFence(t *testing.T) {
	random := rand.New(rand.NewPCG(seedFor(t), 0))
	for range 30 {
		simulate(t, 0, func(t *testing.T, r *rig) {
			r.fillTogether(3, 100, 1, 2)
			r.fence(3)
			r.must(r.Close())
			paths := append(r.files("log", ".log"), r.files("log", "identity")...)
			path := paths[random.IntN(len(paths))]
			if random.IntN(4) > 0 {
				path, _ = r.locate(1, 0)
			}
			// Aim at what is not padding.
			contents := r.contents(path)
			offset := random.IntN(len(contents))
			for contents[offset] == 0 {
				offset = random.IntN(len(contents))
			}
			r.must(r.disk.FlipBit(path, int64(offset), random.UintN(8)))
			r.rebuild()
			damaged := 0
			for i := range 8 {
				if err := r.read(uint64(1+i%2), int64(i/2)); err != nil {
					r.want(err, entry.ErrDamaged)
					damaged++
				}
			}
			if damaged > 1 {
				t.Fatalf("byte %d of %s cost %d entries", offset, path, damaged)
			}
			r.want(r.add(3, 0, 1), entry.ErrFenced)
		})
	}
}

func TestDamageToTheLastGroupIsATornWriteOnlyUntilItIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		after func(*rig)
		want  error
	}{
		"unmarked":   {func(*rig) {}, entry.ErrNoSuchEntry},
		"idle":       {func(*rig) { pass(idleMarkDelay) }, entry.ErrDamaged},
		"next group": {func(r *rig) { r.fill(2, 0, 0, 1) }, entry.ErrDamaged},
		"stopped":    {func(r *rig) { r.must(r.Close()) }, entry.ErrDamaged},
		"next file":  {(*rig).crash, entry.ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(_ *testing.T, r *rig) {
				r.fill(1, 0, 1, 100)
				c.after(r)
				r.powerCut()
				r.flip(1, 1)
				r.rebuildClosed()
				r.wantHeld(1, 0, 0)
				r.want(r.read(1, 1), c.want)
				// The verdict stands once later files exist.
				r.rebuild()
				r.want(r.read(1, 1), c.want)
			})
		})
	}
}

func TestLostGroupMakesEarlierLedgersSuspectAndTheRestIsServed(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 0, 100)
		r.fill(2, 0, 0, 100)
		r.fill(1, 1, 1, 100)
		r.powerCut()
		r.wipeGroup(2, 0)
		r.open()
		for range 2 {
			r.wantHeld(1, 0, 1)
			r.want(r.read(2, 0), entry.ErrDamaged)
			r.want(r.read(1, 2), entry.ErrDamaged)
			r.want(r.add(2, 1, 1), entry.ErrDamaged)
			r.want(r.CheckUnfenced(t.Context(), r.target(), 1), entry.ErrDamaged)
			r.must(r.add(3, 0, 1))
			r.want(r.read(3, 1), entry.ErrNoSuchEntry)
			// The suspicion outlives the file that showed it.
			r.must(r.Close())
			r.open()
			pass(5 * time.Second)
			r.rebuild()
		}
	})
}

func TestLossOfAFileOrItsEndIsNeverTakenForAbsence(t *testing.T) {
	for name, lose := range map[string]func(r *rig, path string, offset int64){
		"both headers": func(r *rig, path string, _ int64) { r.overwrite(path, 0, make([]byte, 2*disk.BlockBytes)) },
		"end": func(r *rig, path string, offset int64) {
			file, err := r.disk.Open(path, disk.Write)
			r.must(err)
			r.must(errors.Join(file.Truncate(offset&^(disk.BlockBytes-1)), file.Close()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(_ *testing.T, r *rig) {
				r.fill(1, 0, 1, 100*kib)
				r.must(r.add(1, 2, 100))
				r.crash()
				r.fill(2, 0, 0, 100)
				r.must(r.Close())
				path, offset := r.locate(1, 2)
				lose(r, path, offset)
				r.rebuildClosed()
				r.want(r.read(1, 2), entry.ErrDamaged)
				r.wantHeld(2, 0, 0)
			})
		})
	}
}

func TestDeletedFileReadsAsDamage(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 1, 100*kib)
		r.must(r.roll())
		path, _ := r.locate(1, 0)
		r.must(r.disk.Remove(path))
		r.want(r.read(1, 0), entry.ErrDamaged)
	})
}

func TestTailIsSyncedBeforeItIsReliedOn(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		var survivor *simdisk.Disk
		old := r.disk
		old.Intercept(func(op simdisk.Op) error {
			if isLog(op, simdisk.Sync) {
				survivor = old.Kill()
			}
			return nil
		})
		r.want(r.add(1, 0, 100*kib), simdisk.ErrCrashed)
		r.want(r.Close(), simdisk.ErrCrashed)
		r.disk = survivor
		tail, _ := r.locate(1, 0)
		synced := make(outcome, 10)
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync && op.Path == tail {
				synced <- nil
			} else if op.Kind == simdisk.Read && op.Bytes > 0 && op.Path == tail && len(synced) == 0 {
				return errors.New("the tail was read before it was synced")
			}
			return nil
		})
		r.open()
		r.wantHeld(1, 0, 0)
		r.crash()
		r.wantHeld(1, 0, 0)
	})
}

func TestCleanerKeepsTheEvidenceOfDamage(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 2, 100)
		r.fill(2, 0, 3, mib)
		r.flip(1, 1)
		r.release(2)
		pass(5 * time.Second)
		r.rebuild()
		pass(5 * time.Second)
		r.rebuild()
		r.want(r.read(1, 1), entry.ErrDamaged)
		r.must(r.recoveryAdd(1, 1, 100))
		pass(2 * restPeriod)
		r.wantLogBelow(mib)
		r.wantHeld(1, 0, 2)
	})
}
