package tier

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quiremq/quire/internal/entry"
)

// perBlock entries of entryBytes fill a block.
const (
	perBlock   = 16
	entryBytes = blockBytes/perBlock - 32
	roundTrip  = 50 * time.Millisecond
)

// withBlocks runs a test on a fake clock, with a ledger of so many blocks in a store that takes roundTrip to answer.
func withBlocks(t *testing.T, blocks int, cacheBytes int64, test func(*testing.T, *rig, *sample)) {
	s := evenSample(1, blocks*perBlock, entryBytes)
	object := objectOf(t, s)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cacheBytes, object)
		r.store.latency = roundTrip
		test(t, r, s)
	})
}

func total(ranges []int64) (bytes int64) {
	for _, length := range ranges {
		bytes += length
	}
	return bytes
}

func TestAConsumerCausesFewLongRequestsAndSeldomWaits(t *testing.T) {
	withBlocks(t, 48, 64*mib, func(t *testing.T, r *rig, s *sample) {
		const perRead = 10 * time.Millisecond
		began := time.Now()
		must(t, r.readAll(s, func() { time.Sleep(perRead) }))
		ranges := r.store.takeRanges()
		if len(ranges) > 12 || total(ranges) != s.Offload.Bytes() || slices.Max(ranges) > rangeBytes {
			t.Errorf("%d bytes were downloaded as %v", s.Offload.Bytes(), ranges)
		}
		if waited := time.Since(began) - 48*perRead; waited > 4*roundTrip {
			t.Errorf("the consumer waited %s", waited)
		}
		if must(t, r.readAll(s, func() {})); len(r.store.takeRanges()) > 0 {
			t.Error("what is cached was downloaded again")
		}
	})
}

func TestALookUpTakesTheIndexAndOneBlock(t *testing.T) {
	withBlocks(t, 6, 64*mib, func(t *testing.T, r *rig, s *sample) {
		var lookUps sync.WaitGroup
		for range 5 {
			lookUps.Go(func() {
				if ids, err := r.read(s, entry.Read{Seek: entry.ByTime, Key: 40, Last: s.End.LastEntry}, patient); !slices.Equal(ids, []int64{40}) {
					t.Errorf("got %v and %v", ids, err)
				}
			})
		}
		lookUps.Wait()
		synctest.Wait()
		if ranges := r.store.takeRanges(); len(ranges) != 2 || ranges[0] != int64(s.Offload.IndexBytes) || ranges[1] > blockBytes {
			t.Errorf("five look-ups downloaded %v", ranges)
		}
	})
}

func TestASmallLedgerTakesOneRequestAndNothingOfItsNeighbours(t *testing.T) {
	s := evenSample(2, 100, 1000)
	r := newRig(t, mib, objectOf(t, evenSample(1, 100, 1000), s, evenSample(3, 100, 1000)))
	must(t, r.readAll(s, func() {}))
	if ranges := r.store.takeRanges(); !slices.Equal(ranges, []int64{s.Offload.Bytes()}) {
		t.Errorf("%d bytes were downloaded as %v", s.Offload.Bytes(), ranges)
	}
}

func TestPrefetchedBlocksAreReadWithoutWaiting(t *testing.T) {
	withBlocks(t, 6, 64*mib, func(t *testing.T, r *rig, s *sample) {
		r.Prefetch(s.Ledger, s.entries[2*perBlock].First, 2*mib)
		time.Sleep(3 * roundTrip)
		for block, want := range []error{ErrPending, ErrPending, nil, nil} {
			if _, err := r.read(s, s.from(int64(block*perBlock), 0), 0); !errors.Is(err, want) {
				t.Errorf("block %d: got %v, want %v", block, err, want)
			}
		}
	})
}

func TestManyConsumersStayWithinTheBoundAndAllFinish(t *testing.T) {
	const bound = 6 * mib
	var samples []*sample
	for id := range uint64(8) {
		samples = append(samples, evenSample(id+1, 3*perBlock, entryBytes))
	}
	object := objectOf(t, samples...)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, bound, object)
		r.store.latency = roundTrip
		check := func() {
			if held := r.Bytes(); held > bound+blockBytes+blockBytes/4 {
				t.Errorf("the cache holds %d bytes", held)
			}
		}
		var consumers sync.WaitGroup
		for _, s := range samples {
			consumers.Go(func() {
				for id, refusals := int64(0), 0; id <= s.End.LastEntry; check() {
					ids, err := r.read(s, s.from(id, mib), patient)
					if id += int64(len(ids)); err == nil {
						continue
					}
					if refusals++; !errors.Is(err, ErrPending) || refusals > 20 {
						t.Errorf("ledger %d: %v, after %d refusals", s.Id, err, refusals)
						return
					}
					time.Sleep(roundTrip)
				}
			})
		}
		consumers.Wait()
		if downloaded := total(r.store.takeRanges()); downloaded > 2*int64(len(object)) {
			t.Errorf("%d bytes were downloaded to read %d", downloaded, len(object))
		}
	})
}

func TestABlockLargerThanTheCacheIsServed(t *testing.T) {
	s := evenSample(1, 2, 3*mib)
	must(t, newRig(t, mib, objectOf(t, s)).readAll(s, func() {}))
}

func TestEntriesOutliveTheCacheAndAFewDoNotPinTheirBlock(t *testing.T) {
	withBlocks(t, 1, 8*mib, func(t *testing.T, r *rig, s *sample) {
		few, err := r.Read(t.Context(), s.Ledger, s.from(3, 0), patient)
		must(t, err)
		defer entry.Release(few)
		all, err := r.Read(t.Context(), s.Ledger, s.from(0, mib), patient)
		must(t, err)
		defer entry.Release(all)
		if time.Sleep(2 * idleTime); r.Bytes() != 0 {
			t.Errorf("an idle cache holds %d bytes", r.Bytes())
		}
		if cap(few[0].Buffer.Bytes) > 2*entryBytes || !slices.Equal(few[0].Payload, s.entries[3].Payload) || !slices.Equal(all[3].Payload, s.entries[3].Payload) {
			t.Errorf("an entry has changed, or pins %d bytes", cap(few[0].Buffer.Bytes))
		}
	})
}

func TestAReadWaitsOnlyForItsPatienceAndTheDownloadGoesOn(t *testing.T) {
	withBlocks(t, 3, 8*mib, func(t *testing.T, r *rig, s *sample) {
		_, err := r.read(s, s.from(0, 0), patient)
		must(t, err)
		r.store.set(func() { r.store.latency = 5 * time.Second })
		began := time.Now()
		// The second does not wait again for a store that has been silent so long.
		for block := range int64(2) {
			if _, err := r.read(s, s.from((block+1)*perBlock, 0), time.Second); !errors.Is(err, ErrPending) || time.Since(began) != time.Second {
				t.Fatalf("got %v after %s", err, time.Since(began))
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := r.Read(ctx, s.Ledger, s.from(perBlock, 0), patient); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		time.Sleep(6 * time.Second)
		_, err = r.read(s, s.from(perBlock, 0), 0)
		if must(t, err); len(r.store.takeRanges()) != 4 {
			t.Error("a block was asked for twice")
		}
	})
}

func TestAStalledDownloadIsEndedAndTriedAgain(t *testing.T) {
	withBlocks(t, 1, 8*mib, func(t *testing.T, r *rig, s *sample) {
		r.store.latency = time.Hour
		if _, err := r.read(s, s.from(0, 0), patient); !errors.Is(err, errStalled) {
			t.Fatalf("got %v", err)
		}
		r.store.set(func() { r.store.latency = roundTrip })
		time.Sleep(2 * failurePause)
		must(t, r.readAll(s, func() {}))
	})
}

func TestAFailureIsTheAnswerForAWhileAndIsNoDamage(t *testing.T) {
	withBlocks(t, 1, 8*mib, func(t *testing.T, r *rig, s *sample) {
		r.store.failure = io.ErrUnexpectedEOF
		for range 25 {
			if _, err := r.read(s, s.from(0, mib), patient); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("got %v", err)
			}
			time.Sleep(failurePause / 10)
		}
		if ranges := r.store.takeRanges(); len(ranges) != 3 || len(r.reported) > 0 {
			t.Errorf("the store was asked %d times in 2.5 pauses, and %v is reported", len(ranges), r.reported)
		}
		r.store.set(func() { r.store.failure = nil })
		time.Sleep(failurePause)
		must(t, r.readAll(s, func() {}))
	})
}

func TestDamageIsReportedOnceSparesOtherBlocksAndEndsWithARestore(t *testing.T) {
	for want, spoil := range map[string]func([]byte) []byte{
		"wrong checksum": func(object []byte) []byte { object[3*mib/2]++; return object },
		"cut off":        func(object []byte) []byte { return object[:3*mib/2] },
		"missing":        func([]byte) []byte { return nil },
	} {
		withBlocks(t, 3, 8*mib, func(t *testing.T, r *rig, s *sample) {
			_, err := r.read(s, s.from(0, 0), patient)
			must(t, err)
			whole, always := r.store.object, func(Damage) bool { return true }
			r.store.set(func() { r.store.object = spoil(slices.Clone(whole)) })
			for range 3 {
				if _, err := r.read(s, s.from(perBlock, mib), patient); !errors.Is(err, entry.ErrDamaged) || !strings.Contains(err.Error(), want) {
					t.Fatalf("got %v, want %q", err, want)
				}
				time.Sleep(2 * failurePause)
			}
			if _, err := r.read(s, s.from(2*perBlock, 0), patient); (err == nil) != (want == "wrong checksum") {
				t.Errorf("%s: the next block reads with %v", want, err)
			}
			time.Sleep(2 * failurePause)
			r.store.set(func() {
				if r.store.object = whole; len(r.reported) != 1 || r.reported[0].Ledger != s.Id || r.reported[0].Object != objectID {
					t.Errorf("%s is reported as %v", want, r.reported)
				}
			})
			before := r.Damages(always)
			if must(t, r.readAll(s, func() {})); len(before) == 0 || len(r.Damages(always)) > 0 {
				t.Errorf("%s is listed as %v, and after a restore as %v", want, before, r.Damages(always))
			}
		})
	}
}

func TestStoppingEndsTheReadsThatWait(t *testing.T) {
	withBlocks(t, 1, 8*mib, func(t *testing.T, r *rig, s *sample) {
		r.store.latency = time.Hour
		failed := make(chan error)
		go func() {
			_, err := r.read(s, s.from(0, mib), patient)
			failed <- err
		}()
		synctest.Wait()
		began := time.Now()
		r.cancel()
		if err := <-failed; err == nil || time.Since(began) > 0 {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}
