package bookie

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
)

func span(first, last int64) entry.Span { return entry.Span{First: first, Last: last} }

func (r *rig) wantHoldings(ledger uint64, want ...entry.Span) {
	r.t.Helper()
	if got, err := r.Holdings(r.t.Context(), r.target(), ledger, 0); err != nil || !slices.Equal(got, want) {
		r.t.Fatalf("ledger %d holds %v, %v; want %v", ledger, got, err, want)
	}
}

func (r *rig) startScrubbing(bytesPerSecond int64) {
	r.must(r.Close())
	r.config.ScrubBytesPerSecond, r.config.ScrubInterval = func() int64 { return bytesPerSecond }, 10*time.Second
	r.open()
}

func TestTheScrubberRecordsDamageThatNobodyReads(t *testing.T) {
	for name, harm := range map[string]func(*rig){
		"a flipped bit": func(r *rig) { r.flip(1, 2) },
		"a wiped group": func(r *rig) { r.wipeGroup(1, 2) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(_ *testing.T, r *rig) {
				r.fill(1, 0, 4, 100)
				r.fill(2, 0, 4, 100)
				r.startScrubbing(mib)
				harm(r)
				r.wantHoldings(1, span(0, 4))
				pass(15 * time.Second)
				r.wantHoldings(1, span(0, 1), span(3, 4))
				r.wantHoldings(2, span(0, 4))

				// The bad record stays in the log, but is no longer the copy that counts.
				r.must(r.recoveryAdd(1, 2, 100))
				pass(15 * time.Second)
				r.wantHoldings(1, span(0, 4))
				r.must(r.add(1, 5, 100))
			})
		})
	}
}

func TestTheScrubberTakesWhatStaysUnreadableForDamage(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 2, 100)
		path, _ := r.locate(1, 0)
		r.startScrubbing(mib)
		r.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Read && op.Path == path {
				return syscall.EIO
			}
			return nil
		})
		pass(15 * time.Second)
		r.wantHoldings(1)
		r.want(r.read(1, 1), entry.ErrDamaged)
	})
}

func TestTheScrubberKeepsToItsRate(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 63, 128<<10)
		r.startScrubbing(mib)
		pass(9 * time.Second)
		_, read := r.countLog(simdisk.Read)
		if pass(4 * time.Second); read.Load() < 2*mib || read.Load() > 5*mib {
			t.Fatalf("it read %d bytes in 3 s", read.Load())
		}
	})
}

func TestASuspectLedgerIsServedWholeOnceItsHolesAreFilled(t *testing.T) {
	simulate(t, 0, func(_ *testing.T, r *rig) {
		r.fill(1, 0, 4, 100)
		pass(idleMarkDelay)
		r.wipeGroup(1, 2)
		r.rebuild()
		r.wantHoldings(1, span(0, 1), span(3, 4))
		r.want(r.CheckUnfenced(r.t.Context(), r.target(), 1), entry.ErrDamaged)
		r.must(r.recoveryAdd(1, 2, 100))
		r.wantHoldings(1, span(0, 4))
		r.wantHeld(1, 0, 4)
		r.must(r.add(2, 0, 100))
	})
}

func TestHoldingsComeInPages(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		var adds []outcome
		resume := r.holdSyncs()
		for i := range int64(entry.MaxSpans + 1) {
			adds = append(adds, r.start(r.request(1, 2*i, 1)))
		}
		resume()
		for _, added := range adds {
			r.must(<-added)
		}
		page, err := r.Holdings(t.Context(), r.target(), 1, 0)
		r.must(err)
		rest, err := r.Holdings(t.Context(), r.target(), 1, page[len(page)-1].Last+1)
		if len(page) != entry.MaxSpans || !slices.Equal(rest, []entry.Span{span(2*entry.MaxSpans, 2*entry.MaxSpans)}) {
			t.Fatalf("got %d spans, and then %v, %v", len(page), rest, err)
		}
	})
}

func TestWhatHoldingsListsIsNotDroppedByAnOlderView(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 4, 100)
		// In views that this bookie has yet to see, it is swapped out and then a target again.
		target := r.target()
		target.AuthorizedAt += 100
		_, err := r.Holdings(t.Context(), target, 1, 0)
		r.must(err)
		r.crash()
		r.release(1)
		pass(2 * time.Second)
		r.wantHeld(1, 0, 4)
	})
}

func TestRepairsAddsStayOutOfTheReserve(t *testing.T) {
	simulate(t, 32*mib, func(t *testing.T, r *rig) {
		const size = 256 << 10
		free, id := r.FreeBytes(), int64(1)
		for ; r.add(1, id, size) == nil; id++ {
		}
		if r.FreeBytes() > size+4096 || free < (id-1)*size {
			t.Fatalf("%d entries fitted into %d free bytes, which leaves %d", id-1, free, r.FreeBytes())
		}
		for r.add(1, id, 1) == nil {
			id++
		}
		for _, hole := range []int64{0, id} {
			add := r.request(1, hole, size)
			add.Recovery = true
			r.want(<-r.start(add), entry.ErrFull)
			r.must(r.recoveryAdd(1, hole, size))
		}
	})
}

func TestAFailedDiskSaysSoAndStillListsItsEntries(t *testing.T) {
	simulate(t, 0, func(t *testing.T, r *rig) {
		r.fill(1, 0, 4, 100)
		r.disk.FailNextSync(".log")
		r.want(r.add(1, 5, 100), entry.ErrUnavailable)
		if pass(time.Second); r.HasRoom() || r.FreeBytes() != entry.DiskFailed {
			t.Fatalf("HasRoom is %v, with %d bytes free", r.HasRoom(), r.FreeBytes())
		}
		r.wantHoldings(1, span(0, 4))
	})
}
