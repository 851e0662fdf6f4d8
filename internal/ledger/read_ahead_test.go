package ledger

import (
	"context"
	"sync"
	"testing"

	"github.com/quiremq/quire/internal/entry"
)

// startReadingAhead writes records of 10 bytes, and returns once they have been read ahead.
func startReadingAhead(t *testing.T, c *cluster, records int) (Snapshot, *readAhead) {
	k := c.takeOver(Policy{})
	k.write(records)
	s, err := k.Snapshot(t.Context())
	must(t, err)
	if expected := s.ReadAhead(0, 1<<16); expected != 10*records {
		t.Fatalf("%d bytes are expected of %d records", expected, records)
	}
	ahead := &k.client.ahead
	ahead.await(t, "the read is done", func() bool { return ahead.workers == 0 })
	return s, ahead
}

func (a *readAhead) await(t *testing.T, what string, holds func() bool) {
	eventually(t, what, func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return holds()
	})
}

func expectRecords(t *testing.T, s *Snapshot, from, count int64) {
	t.Helper()
	entries, err := s.Read(t.Context(), from, int(10*count), true)
	must(t, err)
	defer entry.Release(entries)
	if int64(len(entries)) != count || unpadded(entries[0].Payload) != from || entries[count-1].End != from+count {
		t.Fatalf("got %v, want %d records from %d", entries, count, from)
	}
}

func TestWhatIsReadAheadIsReadOnceHoweverItIsTaken(t *testing.T) {
	c := newCluster(t, 1)
	s, ahead := startReadingAhead(t, c, 9)
	for _, from := range []int64{0, 3, 6} {
		s.ReadAhead(from, 1<<16)
		expectRecords(t, &s, from, 3)
	}
	if reads := c.member(0).asked.Load(); reads != 1 || ahead.used != 0 {
		t.Errorf("%d reads were made, and %d bytes are still held", reads, ahead.used)
	}
}

func TestAReadAheadThatFailedIsMadeAgain(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(3)
	s, err := k.Snapshot(t.Context())
	must(t, err)
	c.member(0).down.Store(true)
	s.ReadAhead(0, 1<<16)
	k.client.ahead.await(t, "the read has failed", func() bool { return k.client.ahead.workers == 0 })
	c.member(0).down.Store(false)
	expectRecords(t, &s, 0, 3)
}

func TestReadingAheadIsBoundedInBytesAndTime(t *testing.T) {
	s, ahead := startReadingAhead(t, newCluster(t, 1), 100)
	for position := range int64(100) {
		s.ReadAhead(position, 100)
	}
	ahead.await(t, "the store is full", func() bool { return ahead.used == ahead.limit })
	ahead.await(t, "it has expired", func() bool { return ahead.used == 0 && len(ahead.reads) == 0 && !ahead.expiring })
}

func TestLeftoversGiveWayToAnAnnouncedRead(t *testing.T) {
	s, ahead := startReadingAhead(t, newCluster(t, 1), 9)
	expectRecords(t, &s, 0, 3)
	s.ReadAhead(1, ahead.limit)
	ahead.await(t, "only the new read is held", func() bool {
		return len(ahead.leftovers) == 0 && ahead.reads[aheadKey{s.open.Ledger, 1}] != nil
	})
}

func TestACrewRunsEveryTaskInItsTurn(t *testing.T) {
	client := newCluster(t, 1).newOwner()
	w := crew{client: client, size: 1}
	var order []int
	var started sync.WaitGroup
	started.Add(1)
	w.spawn(func(ctx context.Context) {
		started.Done()
		<-ctx.Done()
		order = append(order, 0)
	})
	started.Wait()
	for i := 1; i < 3; i++ {
		w.spawn(func(context.Context) { order = append(order, i) })
	}
	client.Close()
	if len(order) != 3 || order[0] != 0 || order[1] != 1 || w.spawn(func(context.Context) {}) {
		t.Errorf("the tasks ran as %v, or one was taken after the close", order)
	}
}

func TestSlowReadsYieldAShortAnswerRatherThanALateOne(t *testing.T) {
	c := newCluster(t, 1)
	k := c.takeOver(Policy{})
	k.write(20)
	s, err := k.Snapshot(t.Context())
	must(t, err)
	c.member(0).trickles.Store(true)
	entries, err := s.Read(t.Context(), 0, 1<<20, true)
	must(t, err)
	defer entry.Release(entries)
	if len(entries) == 0 || len(entries) > 5 {
		t.Errorf("got %d of 20 entries, of which 4 can be read in the time allowed", len(entries))
	}
}
