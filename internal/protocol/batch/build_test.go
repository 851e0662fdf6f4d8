package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Test batches are encoded by kmsg, which shares no code with this package.

const now = 1_700_000_000_000

func lenientRules() Rules {
	return Rules{
		MaxBytes: 32 << 20, MaxExpandedBytes: 32 << 20, MaxExpandedRecordBytes: 32 << 20, AllowZstd: true,
		NowMs: now, MaxBeforeMs: math.MaxInt64, MaxAfterMs: math.MaxInt64,
	}
}

type encoding struct {
	name     string
	codec    Codec
	compress func([]byte) []byte
}

var (
	plain      = encoding{"none", Uncompressed, slices.Clone[[]byte]}
	compressed = []encoding{
		{"gzip", Gzip, streamed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
		{"snappy", Snappy, func(b []byte) []byte { return snappy.Encode(nil, b) }},
		{"xerial", Snappy, xerial(32 << 10)},
		{"lz4", LZ4, lz4With(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))},
		{"zstd", Zstd, zstdWith(zstd.WithWindowSize(64 << 10))},
	}
	encodings = append([]encoding{plain}, compressed...)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func streamed(open func(io.Writer) io.WriteCloser) func([]byte) []byte {
	return func(b []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		must(w.Write(b))
		must(0, w.Close())
		return out.Bytes()
	}
}

func lz4With(options ...lz4.Option) func([]byte) []byte {
	return streamed(func(w io.Writer) io.WriteCloser {
		writer := lz4.NewWriter(w)
		return must(writer, writer.Apply(options...))
	})
}

func zstdWith(options ...zstd.EOption) func([]byte) []byte {
	return streamed(func(w io.Writer) io.WriteCloser {
		return must(zstd.NewWriter(w, append(options, zstd.WithEncoderConcurrency(1))...))
	})
}

func xerial(blockSize int) func([]byte) []byte {
	return func(b []byte) []byte {
		out := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
		for block := range slices.Chunk(b, blockSize) {
			encoded := snappy.Encode(nil, block)
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(encoded))), encoded...)
		}
		return out
	}
}

// at returns a record for each timestamp, given as its distance from now.
func at(deltas ...int64) []kmsg.Record {
	records := make([]kmsg.Record, len(deltas))
	for i, delta := range deltas {
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: delta, Key: []byte("k"), Value: []byte("value")}
	}
	return records
}

func encodeRecords(records []kmsg.Record) []byte {
	var out []byte
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		out = r.AppendTo(out)
	}
	return out
}

func (e encoding) batch(records []kmsg.Record, edits ...func(*kmsg.RecordBatch)) []byte {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(e.codec),
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: now, MaxTimestamp: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		Records: e.compress(encodeRecords(records)),
	}
	for _, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, now+r.TimestampDelta64)
	}
	for _, edit := range edits {
		edit(&b)
	}
	return seal(b.AppendTo(nil))
}

func payload(records []byte) func(*kmsg.RecordBatch) {
	return func(b *kmsg.RecordBatch) { b.Records = records }
}

// seal sets the length and the checksum.
func seal(raw []byte) []byte {
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func sealed(raw []byte) bool { return bytes.Equal(raw, seal(slices.Clone(raw))) }
