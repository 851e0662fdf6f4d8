package bookie

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
)

type sector struct {
	path   string
	offset int64
}

// breakSectors fails every read that touches the block at one of the places.
func (r *rig) breakSectors(bad ...sector) {
	r.disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Read && slices.ContainsFunc(bad, func(s sector) bool {
			block := s.offset &^ (disk.BlockBytes - 1)
			return op.Path == s.path && op.Bytes > 0 && op.Offset < block+disk.BlockBytes && block < op.Offset+int64(op.Bytes)
		}) {
			return syscall.EIO
		}
		return nil
	})
}

func TestBadSectorsInASealedFileCostOnlyTheirEntries(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 4, 100)
		r.must(r.roll())
		path, offset := r.locate(1, 2)
		r.must(r.Close())
		r.breakSectors(sector{path, offset}, sector{path, 0}, sector{r.config.Dir + "/log/identity", 0})
		r.rebuildClosed()
		r.must(r.read(1, 0))
		r.must(r.read(1, 4))
		r.want(r.read(1, 2), entry.ErrDamaged)
	})
}

func TestABadSectorInTheNewestFileIsNotTakenForATornWrite(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 4, 100)
		path, offset := r.locate(1, 4)
		r.powerCut()
		r.breakSectors(sector{path, offset})
		if err := r.tryOpen(); err == nil {
			t.Fatal("it started without its last entry")
		}
		r.breakSectors()
		r.open()
		r.wantHeld(1, 0, 4)
	})
}

func TestAnIndexThatCannotBeReadIsRebuilt(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		// Ledgers with many runs, so that a start reads only some of the index's blocks.
		r.fill(1, 0, 1999, 10)
		r.must(r.Close())
		r.open()
		tables := r.files("index", ".sst")
		var rebuilt atomic.Bool
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Remove && strings.HasSuffix(op.Path, "DAMAGED") {
				rebuilt.Store(true)
			}
			if op.Kind == simdisk.Read && op.Bytes > 0 && !rebuilt.Load() && slices.Contains(tables, op.Path) {
				return syscall.EIO
			}
			return nil
		})
		var err error
		for id := int64(0); id < 2000 && err == nil; id += 50 {
			err = r.read(1, id)
		}
		r.want(err, entry.ErrUnavailable)
		if marks := r.files("index", "DAMAGED"); len(marks) != 1 {
			t.Fatalf("the index is not marked for a rebuild: %q", marks)
		}
		_ = r.Close()
		r.open()
		r.wantHeld(1, 0, 1999)
	})
}
