// Package logfile is the format of one file of the shared log: a header, then
// groups of records. Numbers are little-endian and checksums are CRC-32C.
//
// Invariants:
//   - A group starts and ends on a block boundary and is written once, after
//     all before it are synced.
//   - Whatever says which ledgers a file touches is stored twice.
//   - Nothing passes as valid without the salt of this use of the file, and
//     nowhere but at the offset for which it was written.
package logfile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
)

const (
	// Version is the format that this code writes, and the newest that it reads.
	Version = 1
	// HeaderBytes is the offset of a file's first group.
	HeaderBytes = 2 * disk.BlockBytes

	headerMagic = "QuireLog"
)

var (
	// ErrNoHeader says that neither copy of a header is intact.
	ErrNoHeader = errors.New("both copies of the header are damaged")

	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// SealBlock turns a block whose body starts at byte 16 into
//
//	checksum of the rest u32 | magic [8] | version u32 | body
//
// Every version keeps this envelope, so that damage never looks like a newer format.
func SealBlock(block []byte, magic string) {
	copy(block[4:12], magic)
	le.PutUint32(block[12:], Version)
	le.PutUint32(block, checksum(block[4:disk.BlockBytes]))
}

// OpenBlock returns the body of a sealed block, ErrNoHeader or entry.ErrNewerFormat.
func OpenBlock(block []byte, magic string) ([]byte, error) {
	if len(block) < disk.BlockBytes || string(block[4:12]) != magic || le.Uint32(block) != checksum(block[4:disk.BlockBytes]) {
		return nil, ErrNoHeader
	}
	if version := le.Uint32(block[12:]); version > Version {
		return nil, entry.NewerFormat(uint64(version), Version)
	}
	return block[16:disk.BlockBytes], nil
}

// Header opens a file, as the body of each of two sealed blocks:
//
//	bookie u64 | salt u64 | previous end u64 | highest ledger u64 | number u32
type Header struct {
	Bookie uint64
	// Salt is random for each use of the file.
	Salt uint64
	// PreviousEnd is the synced length of the file numbered one lower.
	PreviousEnd int64
	// HighestLedger bounds the ledger ids in all earlier files.
	HighestLedger uint64
	Number        uint32
}

// Write writes both copies, without a sync.
func (h Header) Write(file io.WriterAt) error {
	b, memory := disk.AlignedBuffer(HeaderBytes)
	defer memory.Release()
	clear(b)
	le.PutUint64(b[16:], h.Bookie)
	le.PutUint64(b[24:], h.Salt)
	le.PutUint64(b[32:], uint64(h.PreviousEnd))
	le.PutUint64(b[40:], h.HighestLedger)
	le.PutUint32(b[48:], h.Number)
	SealBlock(b, headerMagic)
	copy(b[disk.BlockBytes:], b[:disk.BlockBytes])
	_, err := file.WriteAt(b, 0)
	return err
}

// ReadHeader returns the first intact copy.
func ReadHeader(file io.ReaderAt) (Header, error) {
	b, memory := disk.AlignedBuffer(HeaderBytes)
	defer memory.Release()
	if err := ReadFull(PastBadSectors{file}, b, 0); err != nil {
		return Header{}, err
	}
	body, err := OpenBlock(b, headerMagic)
	if errors.Is(err, ErrNoHeader) {
		body, err = OpenBlock(b[disk.BlockBytes:], headerMagic)
	}
	if err != nil {
		return Header{}, err
	}
	return Header{
		Bookie:        le.Uint64(body),
		Salt:          le.Uint64(body[8:]),
		PreviousEnd:   int64(le.Uint64(body[16:])),
		HighestLedger: le.Uint64(body[24:]),
		Number:        le.Uint32(body[32:]),
	}, nil
}

// ReadFull fills b. Bytes past the end of the file read as zeros, so that a
// file cut short is damage like any other.
func ReadFull(file io.ReaderAt, b []byte, offset int64) error {
	n, err := file.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		clear(b[n:])
		return nil
	}
	return err
}
