package logfile

import (
	"errors"
	"fmt"
	"math"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
)

// A group is
//
//	frame | items | records | zeros | items | frame
//
// with a frame of
//
//	checksum u32 | items' checksum u32 | salt u64 | offset u64 | synced u64 |
//	highest ledger u64 | group bytes u32 | item count u32
//
// and each item
//
//	ledger u64 | authorized at u64 | first id u64 | count u32 | bytes u32 | flags u8
const (
	frameBytes = 48
	itemBytes  = 33
	// ItemOverhead is what an item adds to a group.
	ItemOverhead = 2 * itemBytes

	flagFenced = 1
	flagVetted = 2

	// maxGroupBytes is far above any group written, and bounds what a scan allocates.
	maxGroupBytes = 2 * entry.MaxPayloadBytes
)

// Standing is what the bookie knew of a ledger when it admitted a write.
type Standing struct {
	AuthorizedAt uint64
	Fenced       bool
	// Vetted says that the metadata has shown the ledger to be open.
	Vetted bool
}

// Merge adds what other knows. A standing only ever rises.
func (s *Standing) Merge(other Standing) {
	s.AuthorizedAt = max(s.AuthorizedAt, other.AuthorizedAt)
	s.Fenced = s.Fenced || other.Fenced
	s.Vetted = s.Vetted || other.Vetted
}

// Item lists a run of a group's records. With a Count of zero it is a note,
// which stores the standing alone: that is how a fence is written.
type Item struct {
	Ledger uint64
	Standing
	First        int64
	Count, Bytes uint32

	// The rest is derived from the records, not stored. Offset is in the file;
	// the others are the highest in the run.
	Offset            int64
	End, MaxTime, LAC int64
}

// Last returns the id of the run's last entry.
func (it *Item) Last() int64 { return it.First + int64(it.Count) - 1 }

func (it *Item) extend(e *entry.Entry) {
	if it.Count == 0 {
		it.First, it.End, it.MaxTime, it.LAC = e.ID, e.End, e.MaxTime, e.LAC
	}
	it.Count++
	it.Bytes += uint32(RecordOverhead + len(e.Payload))
	it.End, it.MaxTime, it.LAC = max(it.End, e.End), max(it.MaxTime, e.MaxTime), max(it.LAC, e.LAC)
}

// Group describes one write.
type Group struct {
	Offset, Size int64
	// HighestLedger bounds the ledger ids in this group and all before it.
	HighestLedger uint64
	// Items are ordered by ledger and id, and do not overlap.
	Items []Item
	// Lost are the runs that a scan found damaged.
	Lost []Item
	// AfterGap says that a scan found no header for some bytes before this
	// group, so that what they held is unknown.
	AfterGap bool
}

// End returns the offset after the group.
func (g *Group) End() int64 { return g.Offset + g.Size }

type frame struct {
	itemsChecksum       uint32
	offset, synced      int64
	highestLedger       uint64
	size, itemListBytes int64
}

func (f frame) put(b []byte, salt uint64) {
	le.PutUint32(b[4:], f.itemsChecksum)
	le.PutUint64(b[8:], salt)
	le.PutUint64(b[16:], uint64(f.offset))
	le.PutUint64(b[24:], uint64(f.synced))
	le.PutUint64(b[32:], f.highestLedger)
	le.PutUint32(b[40:], uint32(f.size))
	le.PutUint32(b[44:], uint32(f.itemListBytes/itemBytes))
	le.PutUint32(b, checksum(b[4:frameBytes]))
}

func decodeFrame(b []byte, salt uint64) (frame, bool) {
	if le.Uint64(b[8:]) != salt || le.Uint32(b) != checksum(b[4:frameBytes]) {
		return frame{}, false
	}
	f := frame{
		itemsChecksum: le.Uint32(b[4:]),
		offset:        int64(le.Uint64(b[16:])),
		synced:        int64(le.Uint64(b[24:])),
		highestLedger: le.Uint64(b[32:]),
		size:          int64(le.Uint32(b[40:])),
		itemListBytes: int64(le.Uint32(b[44:])) * itemBytes,
	}
	return f, f.size%disk.BlockBytes == 0 && f.size <= maxGroupBytes && 2*(frameBytes+f.itemListBytes) <= f.size
}

func putItem(b []byte, it *Item) {
	le.PutUint64(b, it.Ledger)
	le.PutUint64(b[8:], it.AuthorizedAt)
	le.PutUint64(b[16:], uint64(it.First))
	le.PutUint32(b[24:], it.Count)
	le.PutUint32(b[28:], it.Bytes)
	b[32] = 0
	if it.Fenced {
		b[32] |= flagFenced
	}
	if it.Vetted {
		b[32] |= flagVetted
	}
}

// errBadItems says that a copy of a group's list is damaged.
var errBadItems = errors.New("the list of items is damaged")

// decodeItems returns errBadItems unless b is the frame's list and its runs fit the group.
func (f frame) decodeItems(b []byte) ([]Item, error) {
	if checksum(b) != f.itemsChecksum {
		return nil, errBadItems
	}
	items := make([]Item, 0, len(b)/itemBytes)
	offset := f.offset + frameBytes + f.itemListBytes
	for ; len(b) > 0; b = b[itemBytes:] {
		if flags := b[32]; flags&^(flagFenced|flagVetted) != 0 {
			return nil, fmt.Errorf("the group at byte %d has an item with the unknown flags %#x: %w", f.offset, flags, entry.ErrNewerFormat)
		}
		it := Item{
			Ledger:   le.Uint64(b),
			Standing: Standing{AuthorizedAt: le.Uint64(b[8:]), Fenced: b[32]&flagFenced != 0, Vetted: b[32]&flagVetted != 0},
			First:    int64(le.Uint64(b[16:])), Count: le.Uint32(b[24:]), Bytes: le.Uint32(b[28:]), Offset: offset,
		}
		if int64(it.Count)*RecordOverhead > int64(it.Bytes) || it.First < 0 || it.First > math.MaxInt64-int64(it.Count) {
			return nil, errBadItems
		}
		offset += int64(it.Bytes)
		items = append(items, it)
	}
	if offset > f.offset+f.size-frameBytes-f.itemListBytes {
		return nil, errBadItems
	}
	return items, nil
}
