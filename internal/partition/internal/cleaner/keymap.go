package cleaner

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math/bits"
)

const (
	slotBytes = 24
	// A table starts with firstSlots, and doubles until it has its share of the
	// budget. That share is small, so that doubling takes little memory beside it.
	firstSlots      = 16
	leastShareSlots = 1 << 14
)

// keyMap holds the latest offset of each key within a budget of bytes. A key is
// known by 128 bits of a salted SHA-256, so no producer can make two collide.
type keyMap struct {
	tables    []table
	mostSlots int // in one table

	hash    hash.Hash
	salt    [16]byte
	scratch [sha256.Size]byte
}

// table is open-addressed, and at most four fifths full.
type table struct {
	slots []slot
	used  int
}

type slot struct {
	digest [2]uint64
	// after is the offset plus one, and 0 in a free slot.
	after int64
}

// newKeyMap has room for one key however small the budget.
func newKeyMap(budget int64) *keyMap {
	slots := max(budget/slotBytes, 2)
	tables := max(slots/leastShareSlots, 1)
	m := &keyMap{tables: make([]table, tables), mostSlots: int(slots / tables), hash: sha256.New()}
	rand.Read(m.salt[:])
	return m
}

func (m *keyMap) locate(key []byte) (*table, [2]uint64) {
	m.hash.Reset()
	m.hash.Write(m.salt[:])
	m.hash.Write(key)
	sum := m.hash.Sum(m.scratch[:0])
	digest := [2]uint64{binary.LittleEndian.Uint64(sum), binary.LittleEndian.Uint64(sum[8:])}
	return &m.tables[scale(digest[0], len(m.tables))], digest
}

// put reports false if the key is new and there is no room for it.
func (m *keyMap) put(key []byte, offset int64) bool {
	t, digest := m.locate(key)
	s := t.find(digest)
	if s == nil || s.after == 0 {
		for t.full() {
			if len(t.slots) == m.mostSlots {
				return false
			}
			t.resize(min(max(2*len(t.slots), firstSlots), m.mostSlots))
			s = t.find(digest)
		}
		t.used++
	}
	*s = slot{digest, offset + 1}
	return true
}

// supersedes reports whether the key has an offset above the one given.
func (m *keyMap) supersedes(key []byte, offset int64) bool {
	t, digest := m.locate(key)
	s := t.find(digest)
	return s != nil && s.after > offset+1
}

func (t *table) full() bool { return 5*(t.used+1) > 4*len(t.slots) }

// find returns the digest's slot, or else the free one that it would take. It is nil if there are no slots.
func (t *table) find(digest [2]uint64) *slot {
	if len(t.slots) == 0 {
		return nil
	}
	for i := scale(digest[1], len(t.slots)); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		if s := &t.slots[i]; s.after == 0 || s.digest == digest {
			return s
		}
	}
}

func (t *table) resize(slots int) {
	old := t.slots
	t.slots = make([]slot, slots)
	for _, s := range old {
		if s.after != 0 {
			*t.find(s.digest) = s
		}
	}
}

// scale spreads a hash over the numbers below n.
func scale(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}
