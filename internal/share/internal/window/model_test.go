package window

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/runs"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

const (
	logEnd       = 300
	batchRecords = 5
)

// model drives a window at random, and keeps its own account of every record.
type model struct {
	*testing.T
	random *rand.Rand
	env    Env
	keyed  bool
	w      *Window

	// keys has 0 for no key, and void the offsets that have no record to deliver.
	keys [logEnd]uint64
	void [logEnd]bool
	// floor is the log's start.
	floor    int64
	finished [logEnd]bool
	locks    map[int64]modelLock
	counts   [logEnd]int32
	letters  map[int64]bool

	storedStart int64
	stored      runs.Map[subpb.Mark]
}

type modelLock struct {
	member string
	endsAt int64
}

func TestNoRecordIsLostRepeatedOrOutOfItsKeysOrder(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { newModel(t, seed).run() })
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), keyed: seed%2 == 0, locks: map[int64]modelLock{}, letters: map[int64]bool{}, storedStart: subpb.NoStart}
	m.env = Env{NowMs: 1, Group: &settings.Group{
		LockDuration: 40 * time.Millisecond, DeliveryLimit: 2 + m.random.Int32N(4), MaxLocks: 20, Lookahead: 40, RenewLocks: true, DeadLetterTopic: "dlq",
	}}
	for offset := range logEnd {
		if m.keys[offset] = m.random.Uint64N(6); offset%batchRecords > 0 {
			m.void[offset] = m.void[offset-1]
		} else {
			m.void[offset] = m.random.IntN(8) == 0
		}
	}
	m.takeOver()
	return m
}

func (m *model) run() {
	for step := 0; m.storedStart < logEnd; step++ {
		if step > 50_000 {
			m.Fatalf("stuck at %d", m.storedStart)
		}
		member := string(rune('a' + m.random.IntN(3)))
		switch n := m.random.IntN(200); {
		case n < 70:
			m.fetch(member)
		case n < 175:
			m.acknowledge(member)
		case n < 185:
			m.expire()
		case n < 194:
			m.bury()
		case n < 197:
			m.takeOver()
		case n < 199:
			m.w.ReleaseAll(m.env, member)
			m.unlockIf(func(_ int64, l modelLock) bool { return l.member == member })
		case step%8 == 0:
			m.skip()
		}
		m.store()
	}
	for offset := range int64(logEnd) {
		if m.wanted(offset) || m.letters[offset] {
			m.Fatalf("offset %d was passed over", offset)
		}
	}
	if !m.w.AtRest() || m.w.open.Offsets()+m.w.done.Offsets() > 0 || m.keyed && m.w.keys.heads.Len()+len(m.w.keys.behind) > 0 {
		m.Errorf("state is left over: %+v", m.w)
	}
}

func (m *model) wanted(offset int64) bool {
	_, locked := m.locks[offset]
	return !m.finished[offset] && !m.void[offset] && (offset >= m.floor || locked)
}

func (m *model) store() {
	change := m.w.TakeChanges()
	for _, r := range change.GetRanges() {
		m.stored.Set(r.First, r.Last, r.Mark())
	}
	m.storedStart = max(m.storedStart, change.GetStart())
	if m.stored.Clear(0, m.storedStart-1); m.stored.End() > max(m.storedStart, m.floor)+m.env.Lookahead+2*batchRecords && m.stored.Offsets() > 0 {
		m.Fatalf("the ranges reach from %d to %d", m.storedStart, m.stored.End())
	}
}

func (m *model) takeOver() {
	m.w = New(m.env, m.keyed, subpb.ProgressOf(m.storedStart, &m.stored), 0)
	for offset := range m.locks {
		if !m.keyed {
			delete(m.locks, offset)
			m.counts[offset]--
		}
	}
	m.w.SkipTo(m.floor)
}

// skip spares the records in flight under key_shared, whose keys a new owner could not learn.
func (m *model) skip() {
	floor := min(m.floor+m.random.Int64N(30), logEnd)
	for offset := range m.locks {
		if m.keyed {
			floor = min(floor, offset)
		} else if offset < floor {
			delete(m.locks, offset)
		}
	}
	m.floor = max(m.floor, floor)
	m.w.SkipTo(m.floor)
}

func (m *model) fetch(member string) {
	d := Demand{Member: member, Records: 1 + m.random.Int64N(12), Strict: m.random.IntN(2) == 0, LotSize: 4}
	var grants []Grant
	if m.keyed {
		for m.w.NeedsScan(m.env, d) && m.w.End() < logEnd {
			from, to := m.w.End(), min(m.w.End()+1+m.random.Int64N(batchRecords), logEnd)
			var records []Record
			for offset := from; offset < to; offset++ {
				if !m.void[offset] {
					records = append(records, Record{offset, m.keys[offset]})
				}
			}
			m.w.Scan(from, to, records)
		}
		grants = m.w.AcquireReady(m.env, member, m.w.Ready(m.env, d, 1+m.random.IntN(3), 0))
	} else if from, last, ok := m.w.Wanted(m.env, d); ok && from < logEnd {
		var batches []Batch
		for first := from - from%batchRecords; first <= last && first < logEnd; first += batchRecords {
			batches = append(batches, Batch{first, first + batchRecords - 1, m.void[first]})
		}
		grants = m.w.Acquire(m.env, d, from, batches)
	}
	if m.random.IntN(10) == 0 {
		m.w.TakeBack(member, grants)
		return
	}
	m.check(d, grants)
}

func (m *model) check(d Demand, grants []Grant) {
	var total int64
	for _, g := range grants {
		for offset := g.First; offset <= g.Last; offset++ {
			if _, locked := m.locks[offset]; locked || !m.wanted(offset) {
				m.Fatalf("offset %d was delivered, and is locked (%v) or unwanted", offset, locked)
			}
			for before := range offset {
				if m.keyed && m.keys[offset] != 0 && m.keys[before] == m.keys[offset] && m.wanted(before) {
					m.Fatalf("offset %d has overtaken %d", offset, before)
				}
			}
			if m.counts[offset]++; g.Deliveries != m.counts[offset] || m.keyed && offset > m.w.start+m.env.Lookahead {
				m.Fatalf("offset %d has delivery %d, want %d, with the start at %d", offset, g.Deliveries, m.counts[offset], m.w.start)
			}
			m.locks[offset], total = modelLock{d.Member, lockEnd(m.env)}, total+1
		}
	}
	if total > d.Records && (d.Strict || m.keyed) || m.keyed && int64(len(m.locks)) > m.env.MaxLocks {
		m.Fatalf("%+v got %v, and %d are locked", d, grants, len(m.locks))
	}
}

func (m *model) acknowledge(member string) {
	a, held := Acknowledgement{First: m.w.start + m.random.Int64N(10)}, true
	for offset := range int64(logEnd) {
		if m.locks[offset].member == member && m.random.IntN(3) == 0 {
			a.First = offset
			break
		}
	}
	a.Last = a.First + m.random.Int64N(2)*m.random.Int64N(4)
	for offset := a.First; offset <= a.Last; offset++ {
		a.Verdicts = append(a.Verdicts, []Verdict{Accept, Accept, Accept, Release, Release, Reject, Renew}[m.random.IntN(7)])
		held = held && m.locks[offset].member == member
	}
	if err := m.w.Acknowledge(m.env, member, []Acknowledgement{a}); (err == nil) != held {
		m.Fatalf("%+v of %s got %v", a, member, err)
	}
	for i := 0; held && i < len(a.Verdicts); i++ {
		switch offset, v := a.First+int64(i), a.Verdicts[i]; v {
		case Renew:
			m.locks[offset] = modelLock{member, lockEnd(m.env)}
		case Release:
			m.unlockIf(func(other int64, _ modelLock) bool { return other == offset })
		default:
			delete(m.locks, offset)
			m.finished[offset], m.letters[offset] = true, v == Reject
		}
	}
}

func (m *model) unlockIf(picks func(int64, modelLock) bool) {
	for offset, l := range m.locks {
		if picks(offset, l) {
			delete(m.locks, offset)
			spent := m.counts[offset] >= m.env.DeliveryLimit
			m.finished[offset], m.letters[offset] = spent, spent
		}
	}
}

func (m *model) expire() {
	m.env.NowMs += m.random.Int64N(20)
	if at := m.w.NextExpiry(); at != 0 && at <= m.env.NowMs {
		m.w.Expire(m.env)
	}
	m.unlockIf(func(_ int64, l modelLock) bool { return l.endsAt <= m.env.NowMs })
}

func (m *model) bury() {
	letters, last := m.w.NextDeadLetters(3), m.w.start+m.random.Int64N(30)
	for _, l := range letters {
		for offset := l.First; offset <= min(l.Last, last); offset++ {
			if !m.letters[offset] || l.Deliveries != m.counts[offset] {
				m.Fatalf("%+v is not due", l)
			}
			m.letters[offset] = false
		}
	}
	m.w.Bury(letters, last)
}
