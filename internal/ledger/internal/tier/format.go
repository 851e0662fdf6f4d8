// Package tier keeps closed ledgers in objects: their format, a cache that reads
// them, and the decision of what moves when.
//
// Invariants:
//   - No entry is served unless its block has the checksum that the index gives, and the index the one that the metadata gives.
//   - A read waits for the store only as long as its caller has said. The download goes on without it.
//
// Start at format.go. writer.go makes an object, read.go reads one through the cache, and plan.go decides.
package tier

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sort"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// An object, with fixed-size numbers big-endian:
//
//	object    = "QOBJ" | version (4) | object id (8) | ledger... | directory
//	ledger    = block... | index
//	block     = entry..., whose ids are consecutive
//	entry     = kind (1) | id, first, end, bytes, max time, checkpoint, payload length (varints) | payload
//	index     = version (1) | ledger id (8) | topic id (16) | partition (4) | row for each block
//	row       = size (4) | CRC-32C (4) | the last entry's id, end and max time (8 each)
//	directory = for each ledger: offset (8), size of its blocks (8), of its index (4), CRC-32C of that (4) | count (4)
//
// Brokers find a ledger by the metadata, and go by the version in its index. The directory lets an object be read without that.
const (
	magic   = "QOBJ"
	version = 1

	headerBytes      = 4 + 4 + 8
	indexHeaderBytes = 1 + 8 + 16 + 4
	rowBytes         = 4 + 4 + 3*8
	// blockBytes is exceeded only by a block of one entry.
	blockBytes = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", entry.ErrDamaged, fmt.Sprintf(format, args...))
}

// row describes a block.
type row struct {
	// offset is in the object, and is not stored.
	offset               int64
	size                 int
	checksum             uint32
	lastID, end, maxTime int64
}

func appendHeader(to []byte, object uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(append(to, magic...), version), object)
}

// checkHeader cannot tell a newer version from a damaged one, as the header has no checksum. Ask the index first.
func checkHeader(data []byte, object uint64) error {
	if !bytes.Equal(data, appendHeader(nil, object)) {
		return damaged("its header is not that of object %d in version %d", object, version)
	}
	return nil
}

func appendIndex(to []byte, l *metapb.Ledger, rows []row) []byte {
	be := binary.BigEndian
	to = be.AppendUint32(append(be.AppendUint64(append(to, version), l.Id), l.TopicId...), uint32(l.Index))
	for _, r := range rows {
		to = be.AppendUint32(be.AppendUint32(to, uint32(r.size)), r.checksum)
		to = be.AppendUint64(be.AppendUint64(be.AppendUint64(to, uint64(r.lastID)), uint64(r.end)), uint64(r.maxTime))
	}
	return to
}

func parseIndex(data []byte, l *metapb.Ledger) ([]row, error) {
	be := binary.BigEndian
	switch {
	case checksum(data) != l.Offload.IndexChecksum || len(data) == 0:
		return nil, damaged("its index has the wrong checksum")
	case data[0] != version:
		return nil, entry.NewerFormat(uint64(data[0]), version)
	case len(data) < indexHeaderBytes || be.Uint64(data[1:]) != l.Id || (len(data)-indexHeaderBytes)%rowBytes != 0:
		return nil, damaged("its index is not that ledger's")
	}
	rows, offset := make([]row, (len(data)-indexHeaderBytes)/rowBytes), l.Offload.Offset
	for i := range rows {
		raw := data[indexHeaderBytes+i*rowBytes:]
		rows[i] = row{
			offset: offset, size: int(be.Uint32(raw)), checksum: be.Uint32(raw[4:]),
			lastID: int64(be.Uint64(raw[8:])), end: int64(be.Uint64(raw[16:])), maxTime: int64(be.Uint64(raw[24:])),
		}
		offset += int64(rows[i].size)
	}
	if offset != l.Offload.Offset+l.Offload.BlockBytes {
		return nil, damaged("its index does not match its blocks")
	}
	return rows, nil
}

func appendEntryHeader(to []byte, e *entry.Entry) []byte {
	to = append(to, byte(e.Kind))
	for _, number := range [...]int64{e.ID, e.First, e.End, e.Bytes, e.MaxTime, e.Checkpoint, int64(len(e.Payload))} {
		to = binary.AppendVarint(to, number)
	}
	return to
}

// parseBlock returns entries whose payloads lie in data.
func parseBlock(data []byte, ledger uint64, r row) (entries []entry.Entry, err error) {
	if checksum(data) != r.checksum {
		return nil, damaged("the block at byte %d has the wrong checksum", r.offset)
	}
	for len(data) > 0 {
		h, length := entry.Header{Ledger: ledger, Kind: entry.Kind(data[0])}, int64(0)
		data = data[1:]
		for _, number := range [...]*int64{&h.ID, &h.First, &h.End, &h.Bytes, &h.MaxTime, &h.Checkpoint, &length} {
			var n int
			if *number, n = binary.Varint(data); n <= 0 {
				return nil, damaged("the block at byte %d is malformed", r.offset)
			}
			data = data[n:]
		}
		if length < 0 || length > int64(len(data)) {
			return nil, damaged("the block at byte %d is malformed", r.offset)
		}
		h.LAC = h.ID - 1
		entries, data = append(entries, entry.Entry{Header: h, Payload: data[:length:length]}), data[length:]
	}
	return entries, nil
}

// blockOf returns len(rows) if no block has what the read seeks.
func blockOf(rows []row, read *entry.Read) int {
	return sort.Search(len(rows), func(i int) bool { return read.Reached(rows[i].lastID, rows[i].end, rows[i].maxTime) })
}

// choose returns those of a block's entries that a read wants.
func choose(entries []entry.Entry, read *entry.Read) []entry.Entry {
	entries = entries[sort.Search(len(entries), func(i int) bool { return read.Reached(entries[i].ID, entries[i].End, entries[i].MaxTime) }):]
	n, bytes := 0, 0
	for ; n < len(entries) && entries[n].ID <= read.Last && (n == 0 || bytes+len(entries[n].Payload) <= read.MaxBytes); n++ {
		bytes += len(entries[n].Payload)
	}
	return entries[:n]
}
