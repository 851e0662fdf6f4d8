package ledger

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
)

const (
	// slowFor is how long a member that kept a read waiting is asked last.
	slowFor = 5 * time.Second
	// bookmarkBits sizes the table of bookmarks.
	bookmarkBits = 10
)

// holdersOf returns the bookies that can have an entry, in the order in which to ask them.
func (r reader) holdersOf(id int64) []entry.BookieID {
	return r.inOrder(append(replication.WriteSetOf(r.ledger, id), r.ledger.Targets...))
}

// membersOf orders a fragment's members. Unless likely is entry.None, those that hold that entry come first.
func (r reader) membersOf(fragment int, likely int64) []entry.BookieID {
	ensemble := r.ledger.Fragments[fragment].Ensemble
	// One ledger's reads stay with one member, whose read-ahead they use.
	turn := int(r.ledger.Id % uint64(len(ensemble)))
	members := r.inOrder(slices.Concat(ensemble[turn:], ensemble[:turn], r.ledger.Targets))
	if likely == entry.None {
		return members
	}
	return distinct(append(r.holdersOf(likely), members...))
}

// inOrder moves the local bookie to the front, and to the back those that are
// slow, down or only being copied to.
func (r reader) inOrder(members []entry.BookieID) []entry.BookieID {
	if len(members) == 1 {
		return members
	}
	view := r.client.meta.View()
	rank := func(id entry.BookieID) int {
		switch node := view.NodeOfBookie(id); {
		case node == nil || node.Down:
			return 4
		case slices.Contains(r.ledger.Targets, id):
			return 3
		case slices.Contains(r.silent, id) || r.client.reads.isSlow(id):
			return 2
		case node.Id != r.client.session.Node:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(members, func(a, b entry.BookieID) int { return cmp.Compare(rank(a), rank(b)) })
	return distinct(members)
}

func distinct(ids []entry.BookieID) []entry.BookieID {
	kept := ids[:0]
	for _, id := range ids {
		if !slices.Contains(kept, id) {
			kept = append(kept, id)
		}
	}
	return kept
}

// readMemory is what earlier reads have taught a client about whom to ask. It only ever affects that order.
type readMemory struct {
	mu        sync.Mutex
	slowUntil map[entry.BookieID]time.Time
	// bookmarks say which entry of a striped ledger a consumer's next position is in.
	bookmarks [1 << bookmarkBits]bookmark
}

type bookmark struct {
	ledger       uint64
	position, id int64
}

func (m *readMemory) noteSlow(id entry.BookieID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.slowUntil == nil {
		m.slowUntil = map[entry.BookieID]time.Time{}
	}
	m.slowUntil[id] = time.Now().Add(slowFor)
}

func (m *readMemory) isSlow(id entry.BookieID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	until, noted := m.slowUntil[id]
	if noted && time.Now().After(until) {
		delete(m.slowUntil, id)
		return false
	}
	return noted
}

func (m *readMemory) slot(ledger uint64, position int64) *bookmark {
	return &m.bookmarks[(ledger<<32^uint64(position))*0x9e3779b97f4a7c15>>(64-bookmarkBits)]
}

func (m *readMemory) noteEntries(entries []entry.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range entries {
		e := &entries[i]
		*m.slot(e.Ledger, e.End) = bookmark{ledger: e.Ledger, position: e.End, id: e.ID + 1}
	}
}

// entryAt returns the entry that probably starts at a position, or entry.None.
func (m *readMemory) entryAt(ledger uint64, position int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.slot(ledger, position); b.ledger == ledger && b.position == position {
		return b.id
	}
	return entry.None
}
