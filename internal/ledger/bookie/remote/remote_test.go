package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
)

func TestEntriesOfManyLedgersComeBackUnchanged(t *testing.T) {
	sizes := []int{0, 1, inlineBytes, inlineBytes + 1, 5000, socketReadBytes + 1, 90}
	const ledgers, count = 6, 70
	for name, secret := range map[string]string{"plain": "", "TLS": "a secret that is long enough"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{secret: secret, server: ServerConfig{BudgetBytes: 1 << 20}})
			b := r.get() // Not dialled yet.
			done := make(outcomes, ledgers*count)
			var writers sync.WaitGroup
			for ledger := uint64(1); ledger <= ledgers; ledger++ {
				writers.Go(func() {
					for id := range int64(count) {
						if err := r.send(b, testEntry(ledger, id, sizes[int(id)%len(sizes)]), done); err != nil {
							done <- err
						}
					}
				})
			}
			writers.Wait()
			for range ledgers * count {
				must(t, done.next(t))
			}
			for ledger := uint64(1); ledger <= ledgers; ledger++ {
				for id := int64(0); id < count; {
					entries, err := b.Read(t.Context(), r.readOf(ledger, id))
					must(t, err)
					for _, got := range entries {
						if want := testEntry(ledger, id, sizes[int(id)%len(sizes)]); got.Header != want.Header || !bytes.Equal(got.Payload, want.Payload) {
							t.Fatalf("got %+v, want %+v, or the payloads differ", got.Header, want.Header)
						}
						id++
					}
					entry.Release(entries)
				}
			}
			awaitIdle(t, r.served.adds)
			awaitIdle(t, r.served.reads)
		})
	}
}

func TestEveryRequestMeansWhatItDoesLocally(t *testing.T) {
	r := newRig(t, options{})
	b, ctx := r.reach(), t.Context()
	for _, id := range []int64{0, 1, 2, 5} {
		must(t, r.add(b, testEntry(1, id, 100)))
	}
	for _, read := range []entry.Read{
		{Seek: entry.ByPosition, Key: 15, Last: 9, MaxBytes: 100},
		{Seek: entry.ByTime, Key: 2001, Last: 1, MaxBytes: 1000},
	} {
		read.Target, read.Ledger = r.target, 1
		entries, err := b.Read(ctx, read)
		if err != nil || len(entries) != 1 || entries[0].ID != 1 {
			t.Errorf("%+v gave %d entries, %v", read, len(entries), err)
		}
		entry.Release(entries)
	}
	spans, err := b.Holdings(ctx, r.target, 1, 1)
	if want := []entry.Span{{First: 1, Last: 2}, {First: 5, Last: 5}}; err != nil || !slices.Equal(spans, want) {
		t.Errorf("it holds %v, %v", spans, err)
	}
	must(t, b.CheckUnfenced(ctx, r.target, 1))
	if lac, err := b.Fence(ctx, r.target, 1); lac != 4 || err != nil {
		t.Errorf("the fence gave %d, %v", lac, err)
	}
	wantOnly(t, b.CheckUnfenced(ctx, r.target, 1), entry.ErrFenced)
	wantOnly(t, r.add(b, testEntry(1, 6, 100)), entry.ErrFenced)
	done := make(outcomes, 1)
	must(t, b.Add(entry.Add{Target: r.target, Entry: testEntry(1, 3, 100), Recovery: true}, done))
	must(t, done.next(t))

	fencing := r.readOf(2, 0)
	fencing.Fence = true
	wantOnly(t, r.startRead(ctx, b, fencing).next(t), entry.ErrNoSuchEntry)
	wantOnly(t, r.add(b, testEntry(2, 0, 100)), entry.ErrFenced)
	wantOnly(t, b.CheckUnfenced(ctx, entry.Target{Cluster: "other", Bookie: r.target.Bookie}, 3), entry.ErrWrongBookie)
}

func TestErrorsKeepTheirIdentityAndGainNone(t *testing.T) {
	for _, refusal := range refusals {
		sent := fmt.Errorf("while testing: %w", refusal)
		got := decodeError(encodeError(sent))
		wantOnly(t, got, refusal)
		if got.Error() != sent.Error() {
			t.Errorf("%q became %q", sent, got)
		}
	}
	wantOnly(t, decodeError(encodeError(errors.New(entry.ErrNoSuchEntry.Error()))), nil)
	wantOnly(t, decodeError(nil), nil)
}

func TestPingsCarryTheDisksState(t *testing.T) {
	r := newRig(t, options{maxDiskBytes: 32 << 20})
	b := r.reach()
	eventually(t, "free space is known", func() bool { return b.FreeBytes() > 0 && b.FreeBytes() == r.bookie.FreeBytes() })
	if !b.HasRoom() {
		t.Error("an empty disk has no room")
	}
	var err error
	for id := int64(0); err == nil; id++ {
		err = r.add(r.bookie, testEntry(1, id, 1<<20))
	}
	eventually(t, "the disk is known to be full", func() bool { return !b.HasRoom() })
	wantOnly(t, r.add(b, testEntry(2, 0, 1<<20)), entry.ErrFull)
	done := make(outcomes, 1)
	must(t, b.Add(entry.Add{Target: r.target, Entry: testEntry(3, 0, 100), Reserved: true}, done))
	must(t, done.next(t))
}

func TestALostBookieFailsWhatIsOutstandingAndIsFoundAgain(t *testing.T) {
	for name, fault := range map[string]func(*rig) (heal func()){
		"stopped": func(r *rig) func() {
			r.toBookie.shut()
			r.toPool.shut()
			return func() { r.toBookie.open(); r.toPool.open() }
		},
		"cannot hear":     func(r *rig) func() { r.toBookie.shut(); return r.toBookie.open },
		"cannot be heard": func(r *rig) func() { r.toPool.shut(); return r.toPool.open },
		"killed, and back at a new address": func(r *rig) func() {
			r.port.Close()
			return func() { r.stop(); r.serve() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, options{patience: patience{silence: defaultPatience.silence}})
			r.interpose()
			b := r.reach()
			heal := fault(r)
			read := r.startRead(t.Context(), b, r.readOf(1, 7))
			wantOnly(t, r.add(b, testEntry(1, 0, 100)), entry.ErrUnavailable)
			wantOnly(t, read.next(t), entry.ErrUnavailable)
			if r.get() != nil || b.HasRoom() {
				t.Error("the bookie is still on offer")
			}
			wantOnly(t, r.send(b, testEntry(1, 1, 100), nil), entry.ErrUnavailable)
			heal()
			eventually(t, "the old handle works again", func() bool { return r.add(b, testEntry(1, 2, 100)) == nil })
		})
	}
}

func TestRequestsToABookieThatNeverAnswersTheDialEnd(t *testing.T) {
	r := newRig(t, options{patience: patience{silence: 100 * time.Millisecond}})
	r.interpose()
	r.toPool.shut()
	wantOnly(t, r.add(r.get(), testEntry(1, 0, 100)), entry.ErrUnavailable)
}

func TestAnotherIncarnationAtTheAddressSaysNothingOfEntries(t *testing.T) {
	r := newRig(t, options{})
	r.target.Bookie++
	r.interpose()
	r.toPool.shut()
	read := r.startRead(t.Context(), r.get(), r.readOf(1, 0))
	r.toPool.open()
	wantOnly(t, read.next(t), entry.ErrUnavailable)
	r.awaitUnreachable()
}

func TestABookieWithoutAnAddressIsForgotten(t *testing.T) {
	r := newRig(t, options{})
	r.reach()
	address := r.address.Swap("")
	eventually(t, "the pool forgets it", func() bool {
		r.pool.mu.RLock()
		defer r.pool.mu.RUnlock()
		return len(r.pool.peers) == 0
	})
	if r.get() != nil {
		t.Error("it is on offer")
	}
	r.address.Store(address)
	r.reach()
}

func TestAHungDiskIsGivenUpUntilItMovesAgain(t *testing.T) {
	r := newRig(t, options{patience: patience{stall: 500 * time.Millisecond}, server: ServerConfig{stuckAfter: time.Nanosecond}})
	b := r.reach()
	r.bookie.acks.shut()
	eventually(t, "the bookie holds an add", func() bool {
		wantOnly(t, r.add(b, testEntry(1, 0, 100)), entry.ErrUnavailable)
		return r.bookie.addsSeen.Load() > 0
	})
	// The next dial succeeds, as the bookie answers pings.
	for deadline := time.Now().Add(2 * maxRedialPause); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if r.get() != nil {
			t.Fatal("a bookie that is still stuck is on offer")
		}
	}
	r.bookie.acks.open()
	r.reach()
}

func TestABusyBookieIsBoundedAndNotGivenUp(t *testing.T) {
	t.Parallel()
	const size, budget, queue = 64<<10 - addOverhead, 4, 64
	r := newRig(t, options{queueBytes: queue << 16, server: ServerConfig{BudgetBytes: budget << 16}})
	b := r.reach()
	r.bookie.acks.shut()
	done := make(outcomes, queue)
	for id := range int64(queue) {
		must(t, r.send(b, testEntry(1, id, size), done))
	}
	wantOnly(t, r.send(b, testEntry(1, queue, size), done), entry.ErrUnavailable)
	eventually(t, "the server's budget is used up", func() bool { return r.bookie.addsSeen.Load() >= budget })

	// The server has stopped reading adds. Pings and calls still get answers.
	b.(*peer).freeBytes.Store(0)
	eventually(t, "a ping is answered", func() bool { return b.FreeBytes() > 0 })
	must(t, b.CheckUnfenced(t.Context(), r.target, 1))
	if seen := r.bookie.addsSeen.Load(); seen != budget {
		t.Errorf("the bookie was given %d adds on a budget for %d", seen, budget)
	}
	r.bookie.acks.open()
	for range queue {
		must(t, done.next(t))
	}
	must(t, r.add(b, testEntry(1, queue, 2*queue<<16))) // Larger than both bounds.
}

func TestReadsHoldUpNeitherAddsNorFences(t *testing.T) {
	r := newRig(t, options{server: ServerConfig{BudgetBytes: 1 << 20}})
	b := r.reach()
	must(t, r.add(b, testEntry(1, 0, 1000)))
	r.bookie.reads.shut()
	ctx, cancel := context.WithCancel(t.Context())
	abandoned, kept := r.startRead(ctx, b, r.readOf(1, 0)), r.startRead(t.Context(), b, r.readOf(1, 0))
	eventually(t, "a read is under way", func() bool { return r.bookie.readsSeen.Load() == 1 })
	must(t, r.add(b, testEntry(1, 1, 1000)))
	_, err := b.Fence(ctx, r.target, 1)
	must(t, err)

	other := r.startRead(t.Context(), r.newPool().Get(r.target.Bookie), r.readOf(1, 0))
	eventually(t, "another broker's read has its own share", func() bool { return r.bookie.readsSeen.Load() == 2 })
	cancel()
	if err := abandoned.next(t); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled read gave %v", err)
	}
	r.bookie.reads.open()
	must(t, errors.Join(kept.next(t), other.next(t)))
	awaitIdle(t, r.served.reads)
}

func TestAReadThatHangsIsUnknownAndFailsAlone(t *testing.T) {
	r := newRig(t, options{patience: patience{call: 50 * time.Millisecond}})
	b := r.get()
	r.bookie.reads.shut()
	wantOnly(t, r.startRead(t.Context(), b, r.readOf(1, 0)).next(t), entry.ErrUnavailable)
	must(t, r.add(b, testEntry(1, 0, 100)))
}

func TestAClientThatStopsInAFrameLosesItsBudget(t *testing.T) {
	r := newRig(t, options{server: ServerConfig{clientSilence: 200 * time.Millisecond}})
	add := entry.Add{Target: r.target, Entry: testEntry(1, 0, 1000)}
	whole := encodeFrame(kindAdd, 0, appendAdd(nil, &add), add.Entry.Payload)
	r.awaitHangUp(whole[:len(whole)-1])
	awaitIdle(t, r.served.adds)
	if r.bookie.addsSeen.Load() != 0 {
		t.Error("a part of an entry reached the bookie")
	}
}

func TestCloseAnswersEveryAddOnceAndWaitersMayAdd(t *testing.T) {
	r := newRig(t, options{})
	b := r.reach()
	var taken, answered atomic.Int64
	var again waiterFunc
	again = func(id int64, _ error) {
		answered.Add(1)
		if r.send(b, testEntry(1, id+8, 500), again) == nil {
			taken.Add(1)
		}
	}
	for id := range int64(8) {
		must(t, r.send(b, testEntry(1, id, 500), again))
		taken.Add(1)
	}
	eventually(t, "adds flow", func() bool { return answered.Load() > 100 })
	r.pool.Close()
	if taken.Load() != answered.Load() || r.get() != nil {
		t.Errorf("%d adds were taken and %d answered, or the bookie is still on offer", taken.Load(), answered.Load())
	}
}

func TestWatchdog(t *testing.T) {
	for name, test := range map[string]struct {
		seen func(tick int) sighting
		want time.Duration // 0: never
	}{
		"idle":   {func(int) sighting { return sighting{heardOnAdds: true, heardOnCalls: true} }, 0},
		"silent": {func(int) sighting { return sighting{} }, 1500 * time.Millisecond},
		"slow on all sides": {func(tick int) sighting {
			return sighting{heardOnCalls: tick%5 == 0, oldestAdd: uint64(tick / 30), oldestAddBytes: 1}
		}, 0},
		"one connection lost": {func(int) sighting { return sighting{heardOnAdds: true} }, 10 * time.Second},
		"one add forgotten":   {func(int) sighting { return sighting{true, true, 0, 1} }, 10 * time.Second},
		"a large add":         {func(int) sighting { return sighting{true, true, 0, 100 << 20} }, 20 * time.Second},
	} {
		dog := watchdog{patience: defaultPatience}
		var got time.Duration
		for tick := 1; tick < 1000 && got == 0; tick++ {
			if dog.step(test.seen(tick)) != nil {
				got = time.Duration(tick) * defaultPatience.tick
			}
		}
		if got != test.want {
			t.Errorf("%s: given up after %v, want %v", name, got, test.want)
		}
	}
}
