package bookie

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
)

// expectedRead answers a read from the payload sizes of the entries held, by id; -1 is a hole.
func expectedRead(sizes []int, read entry.Read) (ids []int64) {
	bytes := 0
	for id := int64(0); id < int64(len(sizes)) && id <= read.Last; id++ {
		h := entryOf(1, id, 0).Header
		matches := map[entry.Seek]bool{entry.ByID: id == read.Key, entry.ByPosition: h.End > read.Key, entry.ByTime: h.MaxTime >= read.Key}[read.Seek]
		switch {
		case ids == nil && (sizes[id] < 0 || !matches):
		case ids != nil && (sizes[id] < 0 || bytes+sizes[id] > read.MaxBytes):
			return ids
		default:
			ids, bytes = append(ids, id), bytes+sizes[id]
		}
	}
	return ids
}

func TestReadsAgreeWithAModelOverHolesLateAddsAndDuplicates(t *testing.T) {
	random := rand.New(rand.NewPCG(seedFor(t), 0))
	simulate(t, 0, func(t *testing.T, r *rig) {
		const count = 300
		sizes := slices.Repeat([]int{-1}, count)
		for range 50 {
			var adds []outcome
			first := random.IntN(count)
			for id := first; id < min(count, first+random.IntN(20)); id++ {
				if sizes[id] < 0 {
					sizes[id] = random.IntN(1 << random.IntN(17))
				}
				adds = append(adds, r.start(r.request(1, int64(id), sizes[id])), r.start(r.request(2, int64(id), 10)))
			}
			for _, done := range adds {
				r.must(<-done)
			}
		}
		for _, restart := range []func(){func() {}, r.crash, r.rebuild} {
			restart()
			for range 500 {
				read := entry.Read{Ledger: 1, Seek: entry.Seek(1 + random.IntN(3)), Last: random.Int64N(2*count) - 1, MaxBytes: random.IntN(1 << random.IntN(20))}
				read.Key = random.Int64N(map[entry.Seek]int64{entry.ByID: 1, entry.ByPosition: 10, entry.ByTime: 50}[read.Seek]*(count+10)) - 2
				got, err := r.seek(read)
				want := expectedRead(sizes, read)
				if !slices.Equal(got, want) || (want == nil) != errors.Is(err, entry.ErrNoSuchEntry) {
					t.Fatalf("%+v: got %v, %v; want %v", read, got, err, want)
				}
			}
		}
	})
}

func TestFenceReportsTheHighestLACAfterLateAdds(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.must(errors.Join(r.add(1, 9, 10), r.recoveryAdd(1, 3, 10)))
		for _, restart := range []func(){r.crash, r.rebuild} {
			restart()
			if lac := r.fence(1); lac != 8 {
				t.Fatalf("LAC %d, want 8", lac)
			}
		}
	})
}

func TestNeighbouringEntriesShareADiskRead(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 99, 100)
		reads, _ := r.countLog(simdisk.Read)
		entries, err := r.Read(t.Context(), entry.Read{Target: r.target(), Ledger: 1, Seek: entry.ByID, Last: 99, MaxBytes: mib})
		r.must(err)
		defer entry.Release(entries)
		if len(entries) != 100 || reads.Load() != 1 {
			t.Fatalf("%d entries in %d reads, want 100 in 1", len(entries), reads.Load())
		}
		if pinned := len(entries[0].Buffer.Bytes); pinned != 100*100 {
			t.Fatalf("the entries pin %d bytes, padding and all", pinned)
		}
	})
}

func TestReadErrorIsUnknownAndPasses(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 0, 100)
		r.disk.Intercept(func(op simdisk.Op) error {
			if isLog(op, simdisk.Read) {
				return syscall.EIO
			}
			return nil
		})
		r.want(r.read(1, 0), entry.ErrUnavailable)
		r.disk.Intercept(nil)
		r.must(errors.Join(r.read(1, 0), r.add(1, 1, 100)))
	})
}
