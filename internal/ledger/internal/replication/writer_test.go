package replication

import (
	"errors"
	"testing"

	"github.com/quiremq/quire/internal/entry"
)

func writerWith(t *testing.T, entries int, write, ack int32, ensemble ...entry.BookieID) (*Writer, *script) {
	s := &script{t: t}
	w := NewWriter(newLedger(write, ack, ensemble...), s)
	for range entries {
		w.Append(Record{Payload: []byte("x"), Positions: 1})
	}
	return w, s
}

func TestEntriesAreStripedOverTheEnsemble(t *testing.T) {
	_, s := writerWith(t, 3, 2, 2, a, b, c)
	s.expect("add 0 to a, add 0 to b, add 1 to b, add 1 to c, add 2 to a, add 2 to c")
}

func TestEntriesAreConfirmedInOrderAtTheAckQuorum(t *testing.T) {
	w, s := writerWith(t, 2, 3, 2, a, b, c)
	s.skip()
	w.Added(a, 1, nil)
	w.Added(b, 1, nil)
	w.Added(a, 0, nil)
	w.Added(a, 0, nil)
	s.expect("")
	w.Added(c, 0, nil)
	s.expect("confirm 0, confirm 1")
}

func TestOneFencedReplyEndsTheWriter(t *testing.T) {
	w, s := writerWith(t, 1, 3, 2, a, b, c)
	s.skip()
	s.spares = []entry.BookieID{d}
	w.Added(a, 0, entry.ErrFenced)
	w.Added(b, 0, nil)
	w.Added(c, 0, nil)
	s.expect("")
	if !errors.Is(w.Err(), entry.ErrFenced) {
		t.Fatalf("got %v", w.Err())
	}
}

func TestAReplacedMembersAcksAreForgotten(t *testing.T) {
	w, s := writerWith(t, 3, 2, 2, a, b)
	s.spares = []entry.BookieID{c}
	w.Added(a, 0, nil)
	w.Added(b, 0, nil)
	w.Added(a, 1, nil)
	s.skip()

	w.Added(a, 2, errTimeout)
	s.expect("commit [c b] from 1")
	w.Added(b, 1, nil)
	s.expect("") // Entry 1 has two acks, but one is from the member that is leaving.

	w.FragmentCommitted()
	s.expect("add 1 to c, add 2 to c")
	w.Added(a, 1, nil)
	s.expect("")
	w.Added(c, 1, nil)
	s.expect("confirm 1")
}

func TestWithNoSpareWritingGoesOnAndAMemberThatReturnsIsUsed(t *testing.T) {
	w, s := writerWith(t, 0, 3, 2, a, b, c)
	s.refusing = map[entry.BookieID]error{c: entry.ErrUnavailable}
	w.Append(Record{Positions: 1})
	w.Added(a, 0, nil)
	w.Added(b, 0, nil)
	s.expect("add 0 to a, add 0 to b, confirm 0")

	s.refusing = nil
	w.Append(Record{Positions: 1})
	s.expect("add 1 to a, add 1 to b, add 1 to c")
}

func TestLosingTheAckQuorumEndsTheWriter(t *testing.T) {
	w, _ := writerWith(t, 1, 3, 2, a, b, c)
	if w.Added(a, 0, errTimeout); w.Err() != nil {
		t.Fatalf("one failure of three ended the writer: %v", w.Err())
	}
	if w.Added(b, 0, errTimeout); !errors.Is(w.Err(), errTimeout) {
		t.Fatalf("got %v", w.Err())
	}
}

func TestHeadersCarryRunningTotalsAndTheLastCompleteCheckpoint(t *testing.T) {
	w, _ := writerWith(t, 0, 1, 1, a)
	w.AppendCheckpoint(nil, 4)
	w.Added(a, 0, nil)
	w.Append(Record{Payload: []byte("abc"), Positions: 5, MaxTime: 90})
	w.Append(Record{Payload: []byte("de"), Positions: 1, MaxTime: 20})
	w.AppendCheckpoint([]byte("123456"), 4)

	want := []entry.Header{
		{Ledger: 7, ID: 1, LAC: 0, Kind: entry.Data, First: 100, End: 105, Bytes: 3, MaxTime: 90, Checkpoint: 0},
		{Ledger: 7, ID: 2, LAC: 0, Kind: entry.Data, First: 105, End: 106, Bytes: 5, MaxTime: 90, Checkpoint: 0},
		{Ledger: 7, ID: 3, LAC: 0, Kind: entry.CheckpointPart, First: 106, End: 106, Bytes: 5, MaxTime: 90, Checkpoint: 0},
		{Ledger: 7, ID: 4, LAC: 0, Kind: entry.CheckpointEnd, First: 106, End: 106, Bytes: 5, MaxTime: 90, Checkpoint: 3},
	}
	for i := range want {
		if got := w.entries.At(i).Header; got != want[i] {
			t.Errorf("\n got %+v\nwant %+v", got, want[i])
		}
	}
}

type acknowledging struct{ script }

func (*acknowledging) Send(entry.BookieID, *entry.Entry) error { return nil }
func (*acknowledging) Confirmed(*entry.Entry)                  {}

func TestAnAppendAllocatesNothing(t *testing.T) {
	w := NewWriter(newLedger(3, 2, a, b, c), &acknowledging{})
	record := Record{Payload: make([]byte, 100), Positions: 1}
	allocations := testing.AllocsPerRun(100, func() {
		w.Append(record)
		for _, member := range []entry.BookieID{a, b, c} {
			w.Added(member, w.Last().ID, nil)
		}
	})
	if allocations != 0 || !w.Drained() {
		t.Fatalf("%v allocations, drained: %v", allocations, w.Drained())
	}
}
