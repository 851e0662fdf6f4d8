package window

import (
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

var defaults = Env{NowMs: 1, Group: &settings.Group{LockDuration: time.Minute, DeliveryLimit: 5, MaxLocks: 2000, Lookahead: 100_000}}

func TestALotThatKeepsFailingIsHalvedAndItsLastChanceIsTakenAlone(t *testing.T) {
	w := New(defaults, false, &subpb.Progress{}, 0)
	for deliveries, last := range []int64{7, 7, 7, 3, 0} {
		got := w.Acquire(defaults, Demand{Member: "a", Records: 500, LotSize: 500}, 0, []Batch{{First: 0, Last: 7}})
		if want := []Grant{{0, last, int32(deliveries + 1)}}; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		w.ReleaseAll(defaults, "a")
	}
	if start := w.TakeChanges().Start; start != 1 {
		t.Errorf("the cursor is at %d", start)
	}
}

func scanned(keys int) *Window {
	w := New(defaults, true, &subpb.Progress{}, 0)
	var records []Record
	for offset := range int64(2 * keys) {
		records = append(records, Record{offset, 1 + uint64(offset)%uint64(keys)})
	}
	w.Scan(0, int64(len(records)), records)
	return w
}

func TestKeysAreSharedOutAmongMembersThatHaveYetToFetch(t *testing.T) {
	for _, tc := range []struct{ keys, present, expected, want, wantNext int }{
		{1000, 1, 1, 500, 500},
		{1000, 1, 16, 63, 1},
		{32, 1, 16, leastShare, 1},
		{32, 16, 16, 2, 1},
	} {
		w, d := scanned(tc.keys), Demand{Member: "a", Records: 500}
		first := w.Ready(defaults, d, tc.present, tc.expected)
		w.AcquireReady(defaults, "a", first)
		if next := w.Ready(defaults, d, tc.present, tc.expected); len(first) != tc.want || len(next) != tc.wantNext {
			t.Errorf("%+v: got %d, and then %d", tc, len(first), len(next))
		}
	}
}

func TestASkippedRecordThatIsInFlightStillHoldsItsKeyAndIsNotOfferedAgain(t *testing.T) {
	w, d := scanned(2), Demand{Member: "a", Records: 500}
	w.AcquireReady(defaults, "a", []int64{0})
	w.SkipTo(2)
	if got := w.Ready(defaults, d, 1, 1); !slices.Equal(got, []int64{3}) {
		t.Errorf("got %v beside the record in flight", got)
	}
	w.ReleaseAll(defaults, "a")
	if got := w.Ready(defaults, d, 1, 1); !slices.Equal(got, []int64{2, 3}) {
		t.Errorf("got %v after its release", got)
	}
}
