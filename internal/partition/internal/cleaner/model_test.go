package cleaner

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/settings"
)

var errCrash = errors.New("the compactor crashed")

// fact is the truth about one offset.
type fact struct {
	key       string // empty if it has none
	tombstone bool
	marker    bool
	timestamp int64
	txn       *transaction
	// bareSince is when a tombstone or marker was first seen with nothing left that it concerns.
	bareSince int64
	// horizonMs is its batch's, or batch.NoHorizon.
	horizonMs int64
}

type transaction struct {
	aborted, ended bool
	offsets        []int64
}

func (f *fact) counts() bool { return !f.marker && f.key != "" && (f.txn == nil || !f.txn.aborted) }

type memoryLedger struct {
	first, end int64
	batches    []batch.Batch
	compacted  bool
}

// model is a log in memory, and all that was ever written to it. Its last ledger is open.
type model struct {
	t        *testing.T
	random   *rand.Rand
	topic    settings.Topic
	nowMs    int64
	ledgers  []*memoryLedger
	facts    []*fact
	open     map[int64]*transaction
	progress Progress

	// offered are the ledgers of the pass under way, which fails after so many more swaps.
	offered      []*memoryLedger
	swapsToCrash int
	swaps        int
	writtenBytes int
}

func newModel(t *testing.T, seed uint64) *model {
	return &model{
		t: t, random: rand.New(rand.NewPCG(seed, 1)), nowMs: 1000, ledgers: []*memoryLedger{{}}, open: map[int64]*transaction{},
		topic: settings.Topic{Compact: true, SegmentBytes: 1 << 20, DeleteRetentionMs: 100}, swapsToCrash: -1,
	}
}

func (m *model) store(b batch.Batch, facts ...*fact) {
	last := m.ledgers[len(m.ledgers)-1]
	b.Stamp(last.end, 0)
	for _, f := range facts {
		if f.timestamp = m.nowMs; f.txn != nil && !f.marker {
			f.txn.offsets = append(f.txn.offsets, last.end)
		}
		m.facts, last.end = append(m.facts, f), last.end+1
	}
	last.batches = append(last.batches, b)
}

// write stores one batch, in the producer's transaction unless that is -1.
func (m *model) write(producer int64, valueBytes int, facts ...*fact) {
	raw := kmsg.RecordBatch{
		Magic: 2, LastOffsetDelta: int32(len(facts) - 1), NumRecords: int32(len(facts)),
		FirstTimestamp: m.nowMs, MaxTimestamp: m.nowMs, ProducerID: producer,
	}
	if producer >= 0 {
		if raw.Attributes = 0x10; m.open[producer] == nil {
			m.open[producer] = &transaction{}
		}
	}
	for i, f := range facts {
		r := kmsg.Record{OffsetDelta: int32(i)}
		if f.txn = m.open[producer]; f.key != "" {
			r.Key = []byte(f.key)
		}
		if !f.tombstone {
			r.Value = make([]byte, valueBytes)
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		raw.Records = r.AppendTo(raw.Records)
	}
	raw.Length = int32(49 + len(raw.Records))
	b := raw.AppendTo(nil)
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	m.store(b, facts...)
}

func (m *model) end(producer int64, commit bool) {
	txn := m.open[producer]
	if txn == nil {
		txn = &transaction{}
	}
	txn.ended, txn.aborted = true, !commit
	delete(m.open, producer)
	m.store(batch.Marker(producer, 0, commit, 0, m.nowMs), &fact{marker: true, txn: txn})
}

func (m *model) roll() {
	end := int64(len(m.facts))
	m.ledgers = append(m.ledgers, &memoryLedger{first: end, end: end})
}

func (m *model) partition() *Partition {
	stable := int64(len(m.facts))
	for _, txn := range m.open {
		stable = min(stable, txn.offsets[0])
	}
	p := &Partition{Topic: &m.topic, NowMs: m.nowMs, Progress: m.progress}
	m.offered = nil
	for _, l := range m.ledgers[:len(m.ledgers)-1] {
		if l.end > 0 && l.end <= stable {
			described := Ledger{First: l.first, End: l.end}
			for _, b := range l.batches {
				described.Bytes, described.NewestMs = described.Bytes+int64(len(b)), max(described.NewestMs, b.MaxTimestamp())
			}
			p.Ledgers, m.offered = append(p.Ledgers, described), append(m.offered, l)
		}
	}
	return p
}

func (m *model) compact(limits Limits) {
	progress, err := m.partition().Compact(m.t.Context(), m, limits)
	if err == nil {
		m.progress = progress
	} else if !errors.Is(err, errCrash) {
		m.t.Fatal(err)
	}
	m.swapsToCrash = -1
}

// Scan knows no aborts in a compacted ledger, which has no index of them.
func (m *model) Scan(_ context.Context, from, to int64, visit func(batch.Batch, bool) error) error {
	for _, l := range m.offered {
		for _, b := range l.batches {
			if f := m.facts[b.BaseOffset()]; endOf(b) > from && b.BaseOffset() < to {
				if err := visit(b, !l.compacted && !f.marker && f.txn != nil && f.txn.aborted); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (*model) LatestStart() int64 { return 0 }

type memoryDraft struct {
	*model
	from    int
	batches []batch.Batch
}

func (m *model) Draft(_ context.Context, first int) (Draft, error) {
	return &memoryDraft{model: m, from: first}, nil
}

func (d *memoryDraft) Append(_ context.Context, b batch.Batch) error {
	d.batches, d.writtenBytes = append(d.batches, slices.Clone(b)), d.writtenBytes+len(b)
	return nil
}

func (d *memoryDraft) Swap(_ context.Context, ledgers int) error {
	originals := d.offered[d.from : d.from+ledgers]
	l := &memoryLedger{first: originals[0].first, end: originals[ledgers-1].end, batches: d.batches, compacted: true}
	if l.first == l.end {
		d.t.Fatalf("a draft at %d covers no offset", l.first)
	}
	at := slices.Index(d.ledgers, originals[0])
	d.ledgers, d.swaps = slices.Replace(d.ledgers, at, at+ledgers, l), d.swaps+1
	d.check()
	if d.swapsToCrash--; d.swapsToCrash == -1 {
		return errCrash
	}
	return nil
}

// present returns the offsets in the log, each of which must hold what was written there.
func (m *model) present() map[int64]bool {
	present, previous := map[int64]bool{}, int64(-1)
	for _, l := range m.ledgers {
		for _, b := range l.batches {
			err := b.Walk(func(r batch.Record) bool {
				f := m.facts[r.Offset]
				if r.Offset <= previous || r.Offset < l.first || r.Offset >= l.end || r.Timestamp != f.timestamp ||
					!f.marker && (string(r.Key) != f.key || r.Tombstone != f.tombstone) {
					m.t.Errorf("after offset %d comes %+v, which was written as %+v", previous, r, f)
				}
				if l.compacted && !f.marker && f.txn != nil && (f.txn.aborted || !f.txn.ended) {
					m.t.Errorf("offset %d is in a compacted ledger, and is not committed", r.Offset)
				}
				f.horizonMs, _ = b.DeleteHorizon()
				present[r.Offset], previous = true, r.Offset
				return true
			})
			if err != nil || b.Records() == 0 {
				m.t.Fatalf("the batch at %d has %d records: %v", b.BaseOffset(), b.Records(), err)
			}
		}
	}
	return present
}

// check demands what must hold after every swap.
func (m *model) check() {
	present := m.present()
	latest, held := map[string]int64{}, map[string]bool{}
	for offset, f := range m.facts {
		if f.counts() && (f.txn == nil || f.txn.ended) {
			latest[f.key] = int64(offset)
		}
	}
	for i, f := range m.facts {
		offset := int64(i)
		bare := f.counts() && f.tombstone && !held[f.key] ||
			f.marker && !slices.ContainsFunc(f.txn.offsets, func(o int64) bool { return present[o] })
		if bare && f.bareSince == 0 {
			f.bareSince = m.nowMs
		}
		stamped := present[offset] && (f.marker || f.tombstone) && f.horizonMs != batch.NoHorizon
		switch {
		case stamped && (!bare || f.horizonMs < f.bareSince+m.topic.DeleteRetentionMs):
			m.t.Errorf("offset %d got its horizon too early: %+v", offset, f)
		case present[offset]:
			held[f.key] = held[f.key] || f.counts()
		case f.txn != nil && !f.txn.ended:
			m.t.Errorf("offset %d of an open transaction is gone", offset)
		case m.nowMs-f.timestamp < m.topic.MinCompactionLagMs:
			m.t.Errorf("offset %d is gone before the least lag", offset)
		case !f.marker && (!f.counts() || latest[f.key] > offset):
		case !bare:
			m.t.Errorf("offset %d is gone, and is needed: %+v", offset, f)
		case m.nowMs < f.bareSince+m.topic.DeleteRetentionMs:
			m.t.Errorf("offset %d is gone at %d, and has been bare only since %d", offset, m.nowMs, f.bareSince)
		}
	}
	if m.t.Failed() {
		m.t.FailNow()
	}
}

func (m *model) randomStep() {
	switch n := m.random.IntN; n(12) {
	case 0, 1:
		m.roll()
	case 2, 3:
		m.end(int64(n(3)), n(2) == 0)
	case 4:
		m.nowMs += int64(n(80))
	case 5:
		m.swapsToCrash = n(8) - 4
		m.compact(Limits{KeyBytes: int64(n(20) * slotBytes), Cramped: n(3) == 0})
	default:
		facts := make([]*fact, 1+n(1+n(12)))
		for i := range facts {
			facts[i] = &fact{key: strings.Repeat("k", n(20)), tombstone: n(5) == 0}
		}
		m.write(max(int64(n(7))-4, -1), n(30), facts...)
	}
}

// settle compacts for as long as that is due, and lets the horizons pass.
func (m *model) settle(limits Limits) {
	for passes := 0; ; passes++ {
		if _, due := m.partition().Due(true); due {
			m.compact(limits)
		} else if m.nowMs = max(m.nowMs, m.progress.RevisitMs); m.progress.RevisitMs == 0 {
			return
		}
		if passes > len(m.facts)+10 {
			m.t.Fatalf("no end after %d passes, at %+v", passes, m.progress)
		}
	}
}

func TestRandomLogsKeepWhatTheyMustAndInTheEndNothingElse(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.topic.SegmentBytes, m.topic.MinCompactionLagMs = int64(100<<m.random.IntN(8)), int64(seed%3/2*60)
			for range 150 {
				m.randomStep()
			}
			for _, producer := range slices.Sorted(maps.Keys(m.open)) {
				m.end(producer, true)
			}
			m.roll()
			m.nowMs += m.topic.MinCompactionLagMs
			m.settle(Limits{KeyBytes: int64(seed % 10 * slotBytes)})

			latest, wanted := map[string]int64{}, map[int64]bool{}
			for offset, f := range m.facts {
				if f.counts() {
					latest[f.key] = int64(offset)
				}
			}
			for i, f := range m.facts {
				if f.marker && slices.ContainsFunc(f.txn.offsets, func(o int64) bool { return wanted[o] }) ||
					f.counts() && !f.tombstone && latest[f.key] == int64(i) {
					wanted[int64(i)] = true
				}
			}
			if got := m.present(); !maps.Equal(got, wanted) {
				t.Errorf("the log has\n%v, want\n%v", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(wanted)))
			}
		})
	}
}
