package logfile

import (
	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
)

// maxRunBytes bounds a run of several records, and so what must be read and
// checked to return one of them.
const maxRunBytes = 64 << 10

// Builder makes a group in three steps: Add and Note in order of ledger and
// id, with a ledger's notes first; Pack, which does the copying; and Place.
type Builder struct {
	Group
	entries []*entry.Entry
	bytes   []byte
	memory  *buffer.Buffer
}

// Reset starts a new group.
func (b *Builder) Reset() {
	b.Release()
	b.Group = Group{Items: b.Items[:0]}
}

// Release gives up the packed bytes. The description of the group stays.
func (b *Builder) Release() {
	b.memory.Release()
	b.bytes, b.memory = nil, nil
}

func (b *Builder) lastItem(ledger uint64) *Item {
	if n := len(b.Items); n > 0 && b.Items[n-1].Ledger == ledger {
		return &b.Items[n-1]
	}
	return nil
}

func (b *Builder) newItem(ledger uint64) *Item {
	b.Items = append(b.Items, Item{Ledger: ledger})
	return &b.Items[len(b.Items)-1]
}

// Note stores a ledger's standing.
func (b *Builder) Note(ledger uint64, standing Standing) {
	it := b.lastItem(ledger)
	if it == nil {
		it = b.newItem(ledger)
	}
	it.Merge(standing)
}

// Add stores an entry, which must stay valid until Pack returns. An entry
// added twice is stored once.
func (b *Builder) Add(e *entry.Entry, standing Standing) {
	it := b.lastItem(e.Ledger)
	if it != nil && it.Count > 0 && it.Last() == e.ID {
		it.Merge(standing)
		return
	}
	if it == nil || it.Count == 0 || it.Last()+1 != e.ID || int(it.Bytes)+RecordOverhead+len(e.Payload) > maxRunBytes {
		it = b.newItem(e.Ledger)
	}
	it.Merge(standing)
	it.extend(e)
	b.entries = append(b.entries, e)
}

// Pack copies and checksums the entries, and sets Size.
func (b *Builder) Pack() {
	listEnd := frameBytes + len(b.Items)*itemBytes
	size := 2 * listEnd
	for i := range b.Items {
		size += int(b.Items[i].Bytes)
	}
	b.Size = disk.RoundUp(int64(size))
	b.bytes, b.memory = disk.AlignedBuffer(int(b.Size))

	for i := range b.Items {
		putItem(b.bytes[frameBytes+i*itemBytes:], &b.Items[i])
		b.HighestLedger = max(b.HighestLedger, b.Items[i].Ledger)
	}
	at := listEnd
	for _, e := range b.entries {
		at += putRecord(b.bytes[at:], e)
	}
	secondList := len(b.bytes) - listEnd
	clear(b.bytes[at:secondList])
	copy(b.bytes[secondList:], b.bytes[frameBytes:listEnd])
	clear(b.entries)
	b.entries = b.entries[:0]
}

// Place ties a packed group to the offset up to which a file is synced, and
// returns the bytes to write there. It may be called once.
func (b *Builder) Place(salt uint64, offset int64, highestLedger uint64) []byte {
	b.Offset, b.HighestLedger = offset, max(b.HighestLedger, highestLedger)
	at := frameBytes + len(b.Items)*itemBytes
	f := frame{
		itemsChecksum: checksum(b.bytes[frameBytes:at]), itemListBytes: int64(at - frameBytes),
		offset: offset, synced: offset, highestLedger: b.HighestLedger, size: b.Size,
	}
	f.put(b.bytes, salt)
	f.put(b.bytes[len(b.bytes)-frameBytes:], salt)
	for i := range b.Items {
		b.Items[i].Offset = offset + int64(at)
		for range b.Items[i].Count {
			record := b.bytes[at:]
			le.PutUint32(record, le.Uint32(record)^mask(salt, offset+int64(at)))
			at += RecordOverhead + int(le.Uint32(record[4:]))
		}
	}
	return b.bytes
}
