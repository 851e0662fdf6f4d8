package partition

import (
	"errors"
	"reflect"
	"testing"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/serial"
)

func transactional(producer int64, sequence int32) batch.Batch {
	b := header(producer, 0, sequence, 1)
	b[22] |= 0x10
	return b
}

func (l *stagingLog) begin(t *testing.T, producer int64, sequence int32) {
	t.Helper()
	w := l.write(transactional(producer, sequence))
	w.admitted = true
	if _, staged := w.Stage(l.end); !staged {
		t.Fatal(w.Err)
	}
	l.end++
}

// mark stages a marker, which is confirmed by its Done.
func (l *stagingLog) mark(m Marker) *markerWrite {
	w := &markerWrite{Marker: m, partition: &l.Partition, done: func(error) {}}
	record, _ := w.Stage(l.end)
	l.end += record.Positions
	return w
}

func (l *stagingLog) reload(t *testing.T) {
	t.Helper()
	state := (*chainState)(&l.Partition)
	if err := state.Restore(state.Checkpoint(0)); err != nil {
		t.Fatal(err)
	}
}

func (l *stagingLog) wantStable(t *testing.T, confirmed, want int64) {
	t.Helper()
	if got := l.transactions.stable(confirmed); got != want {
		t.Fatalf("the log up to %d is stable up to %d, want %d", confirmed, got, want)
	}
}

func TestATransactionIsUnstableUntilItsMarkerIsConfirmed(t *testing.T) {
	var l stagingLog
	l.begin(t, 1, 0)
	marker := l.mark(Marker{ProducerID: 1, Commit: true})
	l.wantStable(t, 1, 0)
	l.wantStable(t, 2, 2)
	if marker.Done(nil); l.transactions.unstable != nil {
		t.Fatalf("%v are left", l.transactions.unstable)
	}
}

func TestARepeatedMarkerIsNotWrittenAndEndsNothing(t *testing.T) {
	var l stagingLog
	l.begin(t, 1, 0)
	l.mark(Marker{ProducerID: 1, Commit: true, Serial: 4}).Done(nil)
	l.begin(t, 1, 1)
	l.reload(t)
	for _, number := range []serial.Number{3, 4} {
		if w := l.mark(Marker{ProducerID: 1, Commit: true, Serial: number}); l.end != 3 || w.refusal != nil {
			t.Fatalf("marker %d left the end at %d, with %v", number, l.end, w.refusal)
		}
	}
	l.wantStable(t, 3, 2)
}

func TestOnlyAdmittedTransactionalBatchesJoinAnOpenTransaction(t *testing.T) {
	var l stagingLog
	l.expect(t, transactional(1, 0), 0, ErrNoTransaction)
	l.begin(t, 1, 0)
	l.expect(t, header(1, 0, 1, 1), 0, ErrNoTransaction)
}

func TestAnAdmissionDoesNotOutliveItsMarker(t *testing.T) {
	var p Partition
	ask := func() *Admission {
		a := &Admission{ProducerID: 1, partition: &p, granted: serial.None, ended: serial.None}
		p.admissions.byProducer = map[int64][]*Admission{1: {a}}
		return a
	}
	for _, tc := range []struct {
		before, after serial.Number // markers that come before and after the coordinator's answer, which is 5
		stands        bool
	}{{serial.None, serial.None, true}, {4, 4, true}, {5, serial.None, false}, {serial.None, 5, false}} {
		a := ask()
		p.admissions.closeLocked(&Marker{ProducerID: 1, Serial: tc.before})
		a.decide(5, nil)
		repeat := p.admissions.closeLocked(&Marker{ProducerID: 1, Serial: tc.after})
		if stands := len(p.admissions.byProducer) > 0; stands != tc.stands || repeat != stands {
			t.Errorf("%+v: the admission stands: %t; the marker is a repeat: %t", tc, stands, repeat)
		}
	}
	if ask().decide(5, errors.New("fenced")); len(p.admissions.byProducer) > 0 {
		t.Error("a refused admission is kept")
	}
}

func TestTheAbortedIndexIsBoundedByARollover(t *testing.T) {
	var l stagingLog
	l.begin(t, 2, 0)
	for i := range int32(maxLedgerAborts) {
		if l.transactions.crowded.Load() {
			t.Fatalf("a rollover is wanted after %d aborts", i)
		}
		l.begin(t, 1, i)
		l.mark(Marker{ProducerID: 1, Serial: serial.Number(i)}).Done(nil)
	}
	want := l.transactions.aborted.list
	if l.reload(t); !reflect.DeepEqual(l.transactions.aborted.list, want) || len(want) != maxLedgerAborts || !l.transactions.crowded.Load() {
		t.Fatal("the index is not restored, or no rollover is wanted")
	}
	if (*chainState)(&l.Partition).Checkpoint(l.end); len(l.transactions.aborted.list) > 0 || l.transactions.crowded.Load() {
		t.Fatal("the next ledger has the index of the last")
	}
}

func TestOpenTransactionsAreBoundedButGoOn(t *testing.T) {
	var l stagingLog
	for producer := range int64(maxOpenTransactions) {
		l.begin(t, producer, 0)
	}
	w := l.write(transactional(maxOpenTransactions, 0))
	w.admitted = true
	if _, staged := w.Stage(l.end); staged || !errors.Is(w.Err, ledger.ErrBusy) {
		t.Fatalf("one too many got %v", w.Err)
	}
	l.begin(t, 0, 1)
	l.mark(Marker{Commit: true}).Done(nil)
	l.begin(t, maxOpenTransactions, 0)
}

func TestAProducerWithAnOpenTransactionNeverExpires(t *testing.T) {
	var l stagingLog
	l.begin(t, 1, 0)
	if l.producers.expire(1 << 62); l.producers.byID[1] == nil {
		t.Fatal("it has expired")
	}
}

func TestTheCacheOfClosedIndexesIsBounded(t *testing.T) {
	var cache closedIndexes
	for id := range uint64(100) {
		cache.keep(id, closedIndex{list: make([]Aborted, maxLedgerAborts)})
	}
	if _, newest := cache.byLedger[99]; !newest || len(cache.byLedger)*maxLedgerAborts > maxCachedAborts {
		t.Fatalf("%d indexes are kept, or not the newest", len(cache.byLedger))
	}
}
