package logfile

import (
	"bytes"

	"github.com/quiremq/quire/internal/entry"
)

// RecordOverhead is the size of a record without its payload:
//
//	checksum u32 | payload bytes u32 | ledger u64 | id u64 | LAC u64 | first u64 |
//	end u64 | bytes u64 | max time u64 | checkpoint u64 | kind u8 | payload
//
// The checksum covers all that follows it, and is stored XORed with mask.
const RecordOverhead = 73

// mask ties a record to its place. Being an XOR, it lets the costly checksum
// be computed before that place is known.
func mask(salt uint64, offset int64) uint32 {
	return uint32((salt ^ uint64(offset)) * 0x9e3779b97f4a7c15 >> 32)
}

// putRecord encodes e with its checksum unmasked, and returns its size.
func putRecord(b []byte, e *entry.Entry) int {
	le.PutUint32(b[4:], uint32(len(e.Payload)))
	le.PutUint64(b[8:], e.Ledger)
	for i, field := range [...]int64{e.ID, e.LAC, e.First, e.End, e.Bytes, e.MaxTime, e.Checkpoint} {
		le.PutUint64(b[16+8*i:], uint64(field))
	}
	b[72] = byte(e.Kind)
	size := RecordOverhead + copy(b[RecordOverhead:], e.Payload)
	le.PutUint32(b, checksum(b[4:size]))
	return size
}

// Records walks a run: records of one ledger, back to back, with consecutive ids.
type Records struct {
	Bytes []byte
	Salt  uint64
	// Offset is where Bytes starts in the file.
	Offset int64
	Ledger uint64
	// ID is the entry that Next returns.
	ID int64

	// adrift says that Bytes may not start at a record.
	adrift bool
}

// Next returns the next entry, whose payload aliases Bytes, or false if it is
// damaged. The entries after a damaged one are still found.
func (r *Records) Next() (entry.Entry, bool) {
	e, ok := r.decode(0)
	at := 0
	if !ok && r.adrift {
		e, at, ok = r.search()
	}
	r.ID++
	r.adrift = !ok
	if ok {
		size := at + RecordOverhead + len(e.Payload)
		r.Bytes, r.Offset = r.Bytes[size:], r.Offset+int64(size)
	}
	return e, ok
}

// search finds a record by its ledger and id, since the length of the damaged
// one before it cannot be trusted.
func (r *Records) search() (e entry.Entry, at int, ok bool) {
	var key [16]byte
	le.PutUint64(key[:], r.Ledger)
	le.PutUint64(key[8:], uint64(r.ID))
	for ; at+RecordOverhead <= len(r.Bytes); at++ {
		skip := bytes.Index(r.Bytes[at+8:], key[:])
		if skip < 0 {
			break
		}
		at += skip
		if e, ok = r.decode(at); ok {
			return e, at, true
		}
	}
	return entry.Entry{}, 0, false
}

func (r *Records) decode(at int) (entry.Entry, bool) {
	b := r.Bytes[at:]
	if len(b) < RecordOverhead || le.Uint64(b[8:]) != r.Ledger || int64(le.Uint64(b[16:])) != r.ID {
		return entry.Entry{}, false
	}
	size := RecordOverhead + int64(le.Uint32(b[4:]))
	if size > int64(len(b)) || le.Uint32(b) != checksum(b[4:size])^mask(r.Salt, r.Offset+int64(at)) {
		return entry.Entry{}, false
	}
	field := func(at int) int64 { return int64(le.Uint64(b[at:])) }
	return entry.Entry{
		Header: entry.Header{
			Ledger: r.Ledger, ID: r.ID, LAC: field(24), First: field(32), End: field(40),
			Bytes: field(48), MaxTime: field(56), Checkpoint: field(64), Kind: entry.Kind(b[72]),
		},
		Payload: b[RecordOverhead:size:size],
	}, true
}
