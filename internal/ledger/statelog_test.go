package ledger

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/quiremq/quire/internal/entry"
)

// tally counts its records by their first word, so one applied twice shows.
type tally struct {
	*StateLog
	mu     sync.Mutex
	counts map[string]int
}

func (c *cluster) openTally() *tally {
	m := &tally{counts: map[string]int{}}
	var err error
	m.StateLog, err = c.newOwner().OpenStateLog(c.t.Context(), c.id, m)
	must(c.t, err)
	return m
}

func (m *tally) Apply(record []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	words := strings.Fields(string(record))
	n, err := strconv.Atoi(words[1])
	m.counts[words[0]] += n
	return err
}

func (m *tally) Snapshot(emit func([]byte)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, n := range m.counts {
		emit([]byte(key + " " + strconv.Itoa(n)))
	}
}

func (m *tally) add(records ...string) <-chan error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var encoded [][]byte
	for _, record := range records {
		encoded = append(encoded, []byte(record))
	}
	done := make(chan error, 1)
	if err := m.Append(encoded, func(err error) { done <- err }); err != nil {
		done <- err
	}
	return done
}

func (m *tally) expect(t *testing.T, want map[string]int) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !maps.Equal(m.counts, want) {
		t.Fatalf("got %v, want %v", m.counts, want)
	}
}

func TestAStateLogIsSnapshottedAndTrimmed(t *testing.T) {
	c := newCluster(t, 1)
	m := c.openTally()
	padding := strings.Repeat(" ", 16<<10)
	var writers sync.WaitGroup
	for _, key := range []string{"a", "b", "c"} {
		writers.Go(func() {
			for range 100 {
				if err := <-m.add(key+" 1"+padding, "all 1"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	want := map[string]int{"a": 100, "b": 100, "c": 100, "all": 300}
	m.expect(t, want)
	eventually(t, "only the last ledger is left", func() bool {
		must(t, <-m.add("all 0"))
		ledgers := c.ledgers()
		return len(ledgers) == 1 && ledgers[0].FirstPosition() > 0
	})
	c.openTally().expect(t, want)
}

func TestARecordIsAppliedOnlyAfterItsAckAndAFailureKillsTheLog(t *testing.T) {
	c := newCluster(t, 1)
	m := c.openTally()
	must(t, <-m.add("a 1"))
	var first <-chan error
	deliver := c.member(0).holdReplies(t, 1, func() { first = m.add("a 1") })
	behind := m.add("b 1")
	m.expect(t, map[string]int{"a": 1})

	deliver(entry.ErrUnavailable)
	expectError(t, <-first, ErrOutcomeUnknown)
	if <-behind == nil || <-m.add("c 1") == nil || m.CheckOwnership(t.Context()) == nil {
		t.Fatal("a dead log went on")
	}
	must(t, m.Close(t.Context()))
	m.expect(t, map[string]int{"a": 1})
	c.openTally().expect(t, map[string]int{"a": 2})
}

func TestAStateLogWritesOnAFullDiskAndDrainsOnClose(t *testing.T) {
	c := newCluster(t, 1)
	for _, b := range c.bookies {
		b.full.Store(true)
	}
	m := c.openTally()
	first, second := m.add("a 1"), m.add("a 1")
	must(t, m.Close(t.Context()))
	if len(first) != 1 || len(second) != 1 {
		t.Fatal("Close returned before every append was done")
	}
	c.openTally().expect(t, map[string]int{"a": 2})
}

func TestARecordListOfANewerFormatIsRefused(t *testing.T) {
	err := eachRecord([]byte{recordListVersion + 1}, func([]byte) error { return nil })
	if !errors.Is(err, entry.ErrNewerFormat) {
		t.Fatalf("got %v", err)
	}
}

func FuzzRecordList(f *testing.F) {
	f.Add(appendRecord(appendRecord(newRecordList(0), []byte("one")), nil))
	f.Fuzz(func(t *testing.T, list []byte) {
		parse := func(list []byte) (records [][]byte, err error) {
			err = eachRecord(list, func(record []byte) error {
				records = append(records, record)
				return nil
			})
			return records, err
		}
		records, err := parse(list)
		if err != nil {
			return
		}
		rebuilt := newRecordList(0)
		for _, record := range records {
			rebuilt = appendRecord(rebuilt, record)
		}
		if again, err := parse(rebuilt); err != nil || !slices.EqualFunc(records, again, bytes.Equal) {
			t.Fatalf("%q came back as %q, %v", records, again, err)
		}
	})
}
