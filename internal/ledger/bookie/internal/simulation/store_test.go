package simulation

import (
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	logDir  = "/log"
	logPath = logDir + "/1"
)

// store is one incarnation's disk: a log in the real format, and an index in
// memory that every start rebuilds from it.
type store struct {
	w    *world
	id   entry.BookieID
	disk *simdisk.Disk
	salt uint64
	// These two stand for the identity file and the index's checkpoint, and
	// survive a crash. dropped has the log's length when a ledger was dropped.
	floor   uint64
	dropped map[uint64]int64

	file    disk.File
	synced  int64
	held    map[uint64]*heldLedger
	builder logfile.Builder
}

type heldLedger struct {
	logfile.Standing
	last, lac int64
	runs      []logfile.Item
}

func newStore(w *world, id entry.BookieID) *store {
	s := &store{w: w, id: id, disk: simdisk.New(w.random.Uint64()), salt: w.random.Uint64(), dropped: map[uint64]int64{}}
	w.must(s.disk.MakeDir(logDir))
	_, err := s.disk.Open(logPath, disk.Create)
	w.must(err)
	w.must(s.disk.SyncDir(logDir))
	return s
}

// replay rebuilds the index, cuts off a torn group, and syncs what is left.
func (s *store) replay() {
	w := s.w
	for id := range s.held {
		w.forgotten(s.id, id)
	}
	s.held = map[uint64]*heldLedger{}
	var err error
	s.file, err = s.disk.Open(logPath, disk.Write)
	w.must(err)
	size, err := s.file.Size()
	w.must(err)
	scan := logfile.Scan{File: s.file, Salt: s.salt, Size: size}
	s.synced, err = scan.Replay(0, func(g *logfile.Group) error {
		if g.AfterGap || len(g.Lost) > 0 {
			w.fail(unexpectedError, "bookie%d takes a torn write for corruption", s.id)
		}
		s.index(g)
		return nil
	})
	w.must(err)
	if s.synced < size {
		w.tally[writeTorn]++
	}
	w.must(s.file.Truncate(s.synced))
	w.must(s.file.Sync())
}

// append writes a group without syncing it. The group is valid until the next.
func (s *store) append(writes []write) *logfile.Group {
	ordered := make([]*write, 0, len(writes))
	for i := range writes {
		if writes[i].action != decide.Acknowledge {
			ordered = append(ordered, &writes[i])
		}
	}
	slices.SortStableFunc(ordered, func(a, b *write) int {
		return cmp.Or(cmp.Compare(a.entry.Ledger, b.entry.Ledger), cmp.Compare(a.stored(), b.stored()))
	})
	s.builder.Reset()
	for _, wr := range ordered {
		if wr.action == decide.WriteNote {
			s.builder.Note(wr.entry.Ledger, wr.ticket.Standing)
		} else {
			s.builder.Add(&wr.entry, wr.ticket.Standing)
		}
	}
	if len(ordered) > 0 {
		s.builder.Pack()
		_, err := s.file.WriteAt(s.builder.Place(s.salt, s.synced, 0), s.synced)
		s.w.must(err)
		s.builder.Release()
	}
	return &s.builder.Group
}

func (s *store) sync(g *logfile.Group) {
	s.w.must(s.file.Sync())
	s.synced += g.Size
	s.index(g)
}

func (s *store) index(g *logfile.Group) {
	for _, it := range g.Items {
		if g.Offset < s.dropped[it.Ledger] {
			continue
		}
		l := s.ledger(it.Ledger)
		s.held[it.Ledger] = l
		l.Merge(it.Standing)
		if it.Count > 0 {
			l.runs, l.last, l.lac = append(l.runs, it), max(l.last, it.Last()), max(l.lac, it.LAC)
			s.w.stored(s.id, it.Ledger, it.First, it.Last())
		}
	}
}

func (s *store) ledger(id uint64) *heldLedger {
	if l := s.held[id]; l != nil {
		return l
	}
	return &heldLedger{last: entry.None, lac: entry.None}
}

// find reads the entries from first on out of the log. Like a bookie, it may stop short.
func (s *store) find(ledger uint64, first, last int64) (found []entry.Entry) {
	runs := s.ledger(ledger).runs
	for next := first; next <= last && (next == first || s.w.chance(0.7)); next = first + int64(len(found)) {
		i := slices.IndexFunc(runs, func(run logfile.Item) bool { return run.First <= next && next <= run.Last() })
		if i < 0 {
			break
		}
		run := &runs[i]
		records := logfile.Records{Bytes: make([]byte, run.Bytes), Salt: s.salt, Offset: run.Offset, Ledger: ledger, ID: run.First}
		_, err := s.file.ReadAt(records.Bytes, run.Offset)
		s.w.must(err)
		for records.ID <= min(last, run.Last()) {
			e, intact := records.Next()
			if !intact {
				s.w.fail(unexpectedError, "bookie%d cannot read L%d:%d back", s.id, ledger, records.ID-1)
				return nil
			}
			if e.ID >= next {
				found = append(found, e)
			}
		}
	}
	return found
}

// drop takes ledgers out of the index. Until the function that it returns is
// called, a crash brings them back.
func (s *store) drop(ledgers []uint64) (durably func()) {
	for _, id := range ledgers {
		delete(s.held, id)
		s.w.forgotten(s.id, id)
	}
	at := s.synced
	return func() {
		for _, id := range ledgers {
			s.dropped[id] = max(s.dropped[id], at)
		}
	}
}
