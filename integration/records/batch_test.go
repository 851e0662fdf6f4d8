package records

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// base is a recent time that test records count from.
var base = time.Now().Add(-time.Minute).UnixMilli()

const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	controlFlag       = 0x20
)

// edit changes a batch before its length and checksum are worked out.
type edit = func(*kmsg.RecordBatch)

func compressing(codec int16, compress func([]byte) []byte) edit {
	return func(b *kmsg.RecordBatch) { b.Attributes, b.Records = b.Attributes|codec, compress(b.Records) }
}

func streaming[W io.WriteCloser](open func(io.Writer) W) func([]byte) []byte {
	return func(plain []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		must(w.Write(plain))
		must(0, w.Close())
		return out.Bytes()
	}
}

var codecs = map[string]edit{
	"none":   func(*kmsg.RecordBatch) {},
	"gzip":   compressing(1, streaming(gzip.NewWriter)),
	"snappy": compressing(2, func(plain []byte) []byte { return snappy.Encode(nil, plain) }),
	"xerial": compressing(2, func(plain []byte) []byte {
		out := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
		for block := range slices.Chunk(plain, 32<<10) {
			encoded := snappy.Encode(nil, block)
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(encoded))), encoded...)
		}
		return out
	}),
	"lz4":  compressing(3, streaming(lz4.NewWriter)),
	"zstd": compressing(4, streaming(func(w io.Writer) *zstd.Encoder { return must(zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))) })),
}

func from(producerID int64, epoch int16, sequence int32) edit {
	return func(b *kmsg.RecordBatch) {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	}
}

// counted is a batch of n small records.
func counted(n int, edits ...edit) []byte { return timed(make([]int64, n), edits...) }

// sized is a batch of one record, with a value of that many bytes.
func sized(size int, edits ...edit) []byte {
	return batchOf([]kmsg.Record{{Value: make([]byte, size)}}, edits...)
}

// timed is a batch with a record at each distance from base.
func timed(deltas []int64, edits ...edit) []byte {
	records := make([]kmsg.Record, len(deltas))
	for i, delta := range deltas {
		records[i] = kmsg.Record{TimestampDelta64: delta, Value: []byte("value")}
	}
	return batchOf(records, edits...)
}

func batchOf(records []kmsg.Record, edits ...edit) []byte {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: base, MaxTimestamp: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for i, r := range records {
		r.OffsetDelta = int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records, b.MaxTimestamp = r.AppendTo(b.Records), max(b.MaxTimestamp, base+r.TimestampDelta64)
	}
	for _, edit := range edits {
		edit(&b)
	}
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], checksum(raw))
	return raw
}

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli))
}

// splitBatches demands whole batches with true checksums.
func splitBatches(t *testing.T, raw []byte) []kmsg.RecordBatch {
	t.Helper()
	var batches []kmsg.RecordBatch
	for len(raw) > 0 {
		var b kmsg.RecordBatch
		if err := b.ReadFrom(raw); err != nil {
			t.Fatalf("batch %d: %v", len(batches), err)
		}
		size := 12 + int(b.Length)
		want(t, "the checksum", uint32(b.CRC), checksum(raw[:size]))
		batches, raw = append(batches, b), raw[size:]
	}
	return batches
}

func baseOffsets(t *testing.T, p kmsg.FetchResponseTopicPartition) []int64 {
	t.Helper()
	wantCode(t, "fetching", p.ErrorCode, nil)
	var offsets []int64
	for _, b := range splitBatches(t, p.RecordBatches) {
		offsets = append(offsets, b.FirstOffset)
	}
	return offsets
}
