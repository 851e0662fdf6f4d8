package cleaner

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/quiremq/quire/internal/settings"
)

var roomy = Limits{KeyBytes: 1 << 20}

func TestLedgersMergeWithoutBeingRewrittenOverAndOver(t *testing.T) {
	m := newModel(t, 0)
	const rounds, valueBytes = 300, 20 << 10
	m.topic.SegmentBytes = 100 * valueBytes
	for i := range rounds {
		m.write(-1, valueBytes, &fact{key: strconv.Itoa(i)})
		m.roll()
		m.compact(roomy)
	}
	// Merging each new ledger into the last would write every record 50 times.
	if times := m.writtenBytes / (rounds * valueBytes); times > 8 || len(m.ledgers) > 12 {
		t.Errorf("each record was written %d times, into %d ledgers", times, len(m.ledgers))
	}
	for _, l := range m.partition().Ledgers {
		if l.Bytes > m.topic.SegmentBytes {
			t.Errorf("a ledger has %d bytes", l.Bytes)
		}
	}
	before := m.swaps
	if m.compact(roomy); m.swaps != before {
		t.Errorf("a clean log took %d swaps", m.swaps-before)
	}
}

func TestMergesKeepOldRecordsApartFromNewOnesWhereTheyExpire(t *testing.T) {
	for retentionMs, want := range map[int64]int{-1: 1, 8000: 3} {
		m := newModel(t, 0)
		m.topic.Delete, m.topic.RetentionMs, m.topic.SegmentMs = true, retentionMs, 10
		for i := range 6 {
			m.write(-1, 1, &fact{key: strconv.Itoa(i)})
			m.roll()
			m.nowMs += 500
		}
		if m.compact(roomy); len(m.ledgers)-1 != want {
			t.Errorf("with retention.ms=%d there are %d closed ledgers, want %d", retentionMs, len(m.ledgers)-1, want)
		}
	}
}

func TestATombstoneThatIsKeptForEverIsNotRevisited(t *testing.T) {
	m := newModel(t, 0)
	m.topic.DeleteRetentionMs = math.MaxInt64
	m.write(-1, 1, &fact{key: "k"}, &fact{key: "k", tombstone: true})
	m.roll()
	m.compact(roomy)
	m.compact(roomy)
	if _, due := m.partition().Due(true); due || len(m.present()) != 1 || m.swaps != 1 {
		t.Errorf("due %t, with offsets %v after %d swaps", due, m.present(), m.swaps)
	}
}

func TestWhenAPassIsDue(t *testing.T) {
	ledgers := []Ledger{{0, 10, 100, 500}, {10, 20, 100, 600}, {20, 30, 200, 900}}
	for name, c := range map[string]struct {
		progress     Progress
		start, lagMs int64
		overdue, due bool
		ratio        float64
	}{
		"never compacted":          {ratio: 1, due: true},
		"at the ratio":             {progress: Progress{Clean: 20}, ratio: 0.5},
		"above it":                 {progress: Progress{Clean: 16}, ratio: 0.6, due: true},
		"deleted records":          {start: 25, ratio: 0.25},
		"overdue":                  {progress: Progress{Clean: 25}, overdue: true, ratio: 0.25, due: true},
		"overdue but too young":    {progress: Progress{Clean: 20}, overdue: true, lagMs: 101},
		"young ones do not count":  {progress: Progress{Clean: 10}, lagMs: 101, ratio: 0.5},
		"the last horizon is past": {progress: Progress{Clean: 30, RevisitMs: 1000}, due: true},
		"it is still ahead":        {progress: Progress{Clean: 30, RevisitMs: 1001}},
	} {
		topic := settings.Topic{MinCleanableDirtyRatio: 0.5, MinCompactionLagMs: c.lagMs}
		p := Partition{Topic: &topic, NowMs: 1000, Ledgers: ledgers, Start: c.start, Progress: c.progress}
		if ratio, due := p.Due(c.overdue); ratio != c.ratio || due != c.due {
			t.Errorf("%s: ratio %v and due %t, want %v and %t", name, ratio, due, c.ratio, c.due)
		}
	}
}

func TestTheMapOfKeysGrowsOnlyAsNeededAndOnlyToItsBudget(t *testing.T) {
	const budget = 2 << 20
	m := newKeyMap(budget)
	size := func() (bytes int) {
		for _, table := range m.tables {
			bytes += len(table.slots) * slotBytes
		}
		return bytes
	}
	key := func(i int64) []byte { return fmt.Append(nil, i) }
	var keys int64
	for ; m.put(key(keys), keys+1); keys++ {
		if keys == 1000 && size() > 4*1000*slotBytes {
			t.Errorf("1000 keys take %d bytes", size())
		}
	}
	if size() > budget || keys < budget/32 {
		t.Errorf("%d keys take %d bytes", keys, size())
	}
	for i := range keys {
		if !m.supersedes(key(i), i) || m.supersedes(key(i), i+1) || !m.put(key(i), i+2) {
			t.Fatalf("key %d is not known by its offset, or cannot be moved on", i)
		}
	}
	if m.supersedes(key(keys), 0) {
		t.Error("the key that did not fit is known")
	}
}
