package bookie

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

func (r *rig) wantRefusal(words string) {
	r.t.Helper()
	if err := r.tryOpen(); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		r.t.Fatalf("got error %v, want one line with %q", err, words)
	}
}

func (r *rig) setVersion(path string, version uint32) {
	block := r.contents(path)[:disk.BlockBytes]
	binary.LittleEndian.PutUint32(block[12:], version)
	binary.LittleEndian.PutUint32(block, crc32.Checksum(block[4:], crc32.MakeTable(crc32.Castagnoli)))
	r.overwrite(path, 0, block)
}

func TestANewerFileBeforeTheCheckpointIsNeitherReadNorCleanedNorCountedAsDamage(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 0, 100)
		r.fill(2, 0, 0, mib)
		r.must(r.roll())
		r.must(r.Close())
		path, _ := r.locate(1, 0)
		r.setVersion(path, logfile.Version+1)
		r.open()
		r.release(2)
		pass(5 * time.Second)
		r.want(r.read(1, 0), entry.ErrNewerFormat)
		r.must(r.add(1, 1, 100))

		r.setVersion(path, logfile.Version)
		r.wantHeld(1, 0, 1)
	})
}

func TestNewerFormatStopsStartUp(t *testing.T) {
	for _, suffix := range []string{"identity", ".log"} {
		t.Run(suffix, func(t *testing.T) {
			simulate(t, 0, func(_ *testing.T, r *rig) {
				r.must(r.Close())
				for _, path := range r.files("log", suffix) {
					r.setVersion(path, logfile.Version+1)
				}
				r.wantRefusal("format version 2 is newer than this build's 1: run the release")
			})
		})
	}
}

func TestStartUpRefusesWhatItCannotTrust(t *testing.T) {
	remove := func(r *rig, paths ...string) {
		for _, path := range paths {
			r.must(r.disk.Remove(path))
		}
	}
	for words, spoil := range map[string]func(*rig){
		"belongs to cluster":      func(r *rig) { r.config.Cluster = "other" },
		"allow 32 MiB or more":    func(r *rig) { r.config.MaxDiskBytes = 8 * mib },
		"no identity file":        func(r *rig) { remove(r, r.files("log", "identity")...) },
		"has lost its log files":  func(r *rig) { remove(r, r.files("log", ".log")...) },
		"is missing or cut short": func(r *rig) { remove(r, r.dir.Path(r.catalog.Progress().File)) },
	} {
		t.Run(words, func(t *testing.T) {
			simulate(t, 0, func(_ *testing.T, r *rig) {
				r.fill(1, 0, 0, mib)
				r.must(r.roll())
				r.must(r.Close())
				spoil(r)
				r.wantRefusal(words)
			})
		})
	}
}

func TestNewBookieDoesNotBelieveItsPredecessorsIndex(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 0, 10)
		old := r.ID()
		r.must(r.Close())
		for _, path := range r.files("log", "") {
			r.must(r.disk.Remove(path))
		}
		r.open()
		if r.ID() == old {
			t.Fatal("a wiped log kept its incarnation")
		}
		r.want(r.read(1, 0), entry.ErrNoSuchEntry)
	})
}

func TestHighestLedgerOutlivesTheLedgerAndTheIndex(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(9, 0, 1, mib)
		r.release(9)
		pass(5 * time.Second)
		r.wantLogBelow(mib)
		if r.rebuild(); r.HighestLedger() != 9 {
			t.Fatalf("got %d", r.HighestLedger())
		}
	})
}

func TestExistsTellsABookieFromAnEmptyDirectory(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		for dir, want := range map[string]bool{testDir: true, "/elsewhere": false} {
			if got, err := Exists(r.disk, dir); got != want || err != nil {
				t.Errorf("%s: got %v, %v", dir, got, err)
			}
		}
	})
}

func TestStartUpReadsOnlyTheLogAfterTheCheckpoint(t *testing.T) {
	simulate(t, 64*mib, func(t *testing.T, r *rig) {
		r.fill(1, 0, 79, 256*kib)
		pass(2 * checkpointInterval)
		r.fill(1, 80, 80, 10)
		r.powerCut()
		_, read := r.countLog(simdisk.Read)
		r.open()
		if read.Load() > 3*mib {
			t.Fatalf("start-up read %d bytes of log", read.Load())
		}
		r.wantHeld(1, 0, 80)
	})
}

func TestVolumeStartsACheckpointAndWritesWaitForOneFarBehind(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		pass(time.Second)
		flush := make(chan struct{})
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync && strings.HasSuffix(op.Path, ".sst") {
				<-flush
			}
			return nil
		})
		// As if that much had been written since the checkpoint.
		r.mu.Lock()
		r.appended += maxReplayBytes - 100*kib
		r.indexed += maxReplayBytes - 100*kib
		r.mu.Unlock()
		r.must(r.add(1, 0, 200*kib))
		held := r.start(r.request(1, 1, 10))
		pass(time.Second)
		answers, before := len(held), time.Now()
		close(flush)
		if answers > 0 {
			t.Fatal("the log ran further ahead of the checkpoint")
		}
		if r.must(<-held); time.Since(before) > 0 {
			t.Fatal("the checkpoint waited for a timer")
		}
	})
}

func TestDamagedIndexIsRebuiltAndNeverAnswersWrongly(t *testing.T) {
	random := rand.New(rand.NewPCG(seedFor(t), 0))
	for range 6 {
		simulate(t, 0, func(_ *testing.T, r *rig) {
			r.fill(1, 0, 399, 10)
			r.fence(1)
			r.must(r.roll())
			pass(5 * time.Second)
			r.fill(2, 0, 399, 10)
			r.must(r.Close())
			var paths []string
			for _, path := range r.files("index", "") {
				if len(r.contents(path)) > 0 {
					paths = append(paths, path)
				}
			}
			path := paths[random.IntN(len(paths))]
			r.must(r.disk.FlipBit(path, random.Int64N(int64(len(r.contents(path)))), random.UintN(8)))
			r.open()
			var err error
			for id := int64(0); id < 800 && err == nil; id += 7 {
				err = r.read(uint64(1+id%2), id/2)
			}
			if err != nil {
				r.want(err, entry.ErrUnavailable)
				_ = r.Close()
				r.open()
			}
			r.wantHeld(1, 0, 399)
			r.wantHeld(2, 0, 399)
			r.want(r.add(1, 400, 1), entry.ErrFenced)
		})
	}
}

func TestIndexFromBeforeASweepIsRebuilt(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 9, 10)
		r.must(r.Close())
		stale := map[string][]byte{}
		for _, path := range r.files("index", "") {
			stale[path] = r.contents(path)
		}
		r.open()
		pass(5 * time.Second)
		r.must(r.Close())
		for _, path := range r.files("index", "") {
			r.must(r.disk.Remove(path))
		}
		for path, contents := range stale {
			file, err := r.disk.Open(path, disk.Create)
			r.must(err)
			_, err = file.WriteAt(contents, 0)
			r.must(errors.Join(err, file.Close()))
		}
		r.open()
		r.wantHeld(1, 0, 9)
		r.must(r.add(1, 10, 10))
	})
}

func TestIdleBookieIsSmallAndLeavesTheDiskAlone(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 9, 100)
		pass(2 * checkpointInterval)
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind != simdisk.Read {
				t.Errorf("an idle bookie did %+v", op)
			}
			return nil
		})
		pass(3 * checkpointInterval)
		r.disk.Intercept(nil)
		if used := r.disk.Used(); used > 5*mib {
			t.Fatalf("it takes %d bytes", used)
		}
	})
}
