package differential

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Places in a record batch, and bits of its attributes. The test does not use
// Quire's own reader of batches, which is among what it judges.
const (
	atLength     = 8
	atEpoch      = 12
	atChecksum   = 17
	atAttributes = 21
	atProducerID = 43
	headerBytes  = 61

	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	decompressor = kgo.DefaultDecompressor()
)

// recordSet is a partition's part of a Fetch reply, in a form that can be compared.
type recordSet struct {
	Batches []storedBatch
	// CutBytes counts what follows the last whole batch.
	CutBytes int
}

type storedBatch struct {
	FirstOffset                     int64
	LeaderEpoch                     int32
	Magic                           int8
	Attributes                      int16
	LastOffsetDelta, NumRecords     int32
	FirstTimestamp, MaxTimestamp    int64
	ProducerID                      int64
	ProducerEpoch                   int16
	FirstSequence                   int32
	BadChecksum, UnreadableContents bool
	// Compressed is the size and checksum of the records as they are stored, if compressed.
	Compressed string
	Records    []storedRecord
	// CoordinatorEpoch is taken out of a marker's value.
	CoordinatorEpoch int32
}

// storedRecord is a record as a consumer sees it.
type storedRecord struct {
	Attributes  int8
	OffsetDelta int32
	Timestamp   int64
	Key         []byte
	Value       []byte
	Headers     []kmsg.Header
}

func decodeRecords(raw []byte) recordSet {
	var set recordSet
	for len(raw) > 0 {
		var b kmsg.RecordBatch
		if b.ReadFrom(raw) != nil || b.Length < headerBytes-atEpoch {
			break
		}
		size := atEpoch + int(b.Length)
		stored := storedBatch{
			FirstOffset: b.FirstOffset, LeaderEpoch: b.PartitionLeaderEpoch, Magic: b.Magic, Attributes: b.Attributes,
			LastOffsetDelta: b.LastOffsetDelta, NumRecords: b.NumRecords, FirstTimestamp: b.FirstTimestamp, MaxTimestamp: b.MaxTimestamp,
			ProducerID: b.ProducerID, ProducerEpoch: b.ProducerEpoch, FirstSequence: b.FirstSequence,
			BadChecksum: uint32(b.CRC) != checksum(raw[:size]),
		}
		stored.UnreadableContents = !stored.readRecords(b.Records)
		set.Batches, raw = append(set.Batches, stored), raw[size:]
	}
	set.CutBytes = len(raw)
	return set
}

func (b *storedBatch) readRecords(stored []byte) bool {
	codec := kgo.CompressionCodecType(b.Attributes & codecMask)
	if codec != kgo.CodecNone {
		b.Compressed = fmt.Sprintf("%d bytes, checksum %x", len(stored), crc32.Checksum(stored, castagnoli))
	}
	raw, err := decompressor.Decompress(stored, codec)
	for err == nil && len(raw) > 0 {
		length, n := binary.Varint(raw)
		if n <= 0 || length < 0 || length > int64(len(raw)-n) {
			return false
		}
		var r kmsg.Record
		err = r.ReadFrom(raw[:n+int(length)])
		if b.Attributes&controlFlag != 0 && len(r.Value) == 6 {
			b.CoordinatorEpoch, r.Value = int32(binary.BigEndian.Uint32(r.Value[2:])), r.Value[:2]
		}
		seen := storedRecord{r.Attributes, r.OffsetDelta, b.FirstTimestamp + r.TimestampDelta64, r.Key, r.Value, r.Headers}
		if b.Attributes&logAppendTimeFlag != 0 {
			seen.Timestamp = b.MaxTimestamp
		}
		b.Records, raw = append(b.Records, seen), raw[n+int(length):]
	}
	return err == nil
}

func checksum(batch []byte) uint32 { return crc32.Checksum(batch[atAttributes:], castagnoli) }

// swapProducerID changes a batch in place. Its checksum stays as right or as wrong as it was.
func swapProducerID(batch []byte, swap func(int64) int64) {
	if len(batch) < headerBytes {
		return
	}
	if size := atEpoch + int(binary.BigEndian.Uint32(batch[atLength:])); headerBytes <= size && size < len(batch) {
		batch = batch[:size]
	}
	if old := int64(binary.BigEndian.Uint64(batch[atProducerID:])); old > 0 {
		fault := binary.BigEndian.Uint32(batch[atChecksum:]) ^ checksum(batch)
		binary.BigEndian.PutUint64(batch[atProducerID:], uint64(swap(old)))
		binary.BigEndian.PutUint32(batch[atChecksum:], checksum(batch)^fault)
	}
}
