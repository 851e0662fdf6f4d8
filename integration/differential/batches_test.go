package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// past is what records' times count from. It lies before every scenario, so
// that they cannot pass for a broker's clock.
var past = time.Now().Add(-time.Hour).UnixMilli()

// edit changes a batch before its length and checksum are worked out.
type edit func(*kmsg.RecordBatch)

// counted is a batch of n records.
func counted(n int, edits ...edit) []byte { return timed(make([]int64, n), edits...) }

// timed is a batch with a record at each distance from past.
func timed(deltas []int64, edits ...edit) []byte {
	records := make([]kmsg.Record, len(deltas))
	for i, delta := range deltas {
		records[i] = kmsg.Record{TimestampDelta64: delta, Key: fmt.Appendf(nil, "key-%d", i), Value: []byte("value")}
	}
	return batchOf(records, edits...)
}

func sized(valueBytes int, edits ...edit) []byte {
	return batchOf([]kmsg.Record{{Key: []byte("key"), Value: make([]byte, valueBytes)}}, edits...)
}

// batchOf numbers the records, adding to the OffsetDelta that each has.
func batchOf(records []kmsg.Record, edits ...edit) []byte {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: past, MaxTimestamp: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for i, r := range records {
		r.OffsetDelta += int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records, b.MaxTimestamp = r.AppendTo(b.Records), max(b.MaxTimestamp, past+r.TimestampDelta64)
	}
	for _, edit := range edits {
		edit(&b)
	}
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[atLength:], uint32(len(raw)-atEpoch))
	binary.BigEndian.PutUint32(raw[atChecksum:], checksum(raw))
	return raw
}

var (
	codecs     = []kgo.CompressionCodecType{kgo.CodecNone, kgo.CodecGzip, kgo.CodecSnappy, kgo.CodecLz4, kgo.CodecZstd}
	codecNames = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}
)

var compressors = sync.OnceValue(func() (all []kgo.Compressor) {
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			panic(err)
		}
		all = append(all, compressor)
	}
	return all
})

func compressed(codec kgo.CompressionCodecType) edit {
	return func(b *kmsg.RecordBatch) {
		if codec != kgo.CodecNone {
			b.Records, _ = compressors()[codec-1].Compress(new(bytes.Buffer), b.Records)
			b.Attributes |= int16(codec)
		}
	}
}

// xerial is snappy in the Java client's framing.
func xerial(b *kmsg.RecordBatch) {
	compressed(kgo.CodecSnappy)(b)
	header := binary.BigEndian.AppendUint32([]byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"), uint32(len(b.Records)))
	b.Records = append(header, b.Records...)
}

func flagged(flags int16) edit { return func(b *kmsg.RecordBatch) { b.Attributes |= flags } }

func from(producerID int64, epoch int16, sequence int32) edit {
	return func(b *kmsg.RecordBatch) {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	}
}
