package records

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecNumbers = map[string]int16{"uncompressed": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}

func pageViews(n int) []kmsg.Record {
	records := make([]kmsg.Record, n)
	for i := range records {
		records[i] = kmsg.Record{
			TimestampDelta64: int64(i % 7), Key: fmt.Append(nil, i), Headers: []kmsg.Header{{Key: "h"}},
			Value: fmt.Appendf(nil, `{"user":"u%d","page":"/items/%d"}`, i*i%97, i*i*i%1013),
		}
	}
	return records
}

func TestTopicsCompressionReplacesEveryOther(t *testing.T) {
	b, records := start(t), pageViews(2000)
	plain := splitBatches(t, batchOf(records))[0].Records
	for compression, number := range codecNumbers {
		tp := b.createTopic(1, "compression.type", compression)
		id, offset := tp.newProducerID(), int64(0)
		for name, codec := range codecs {
			batch, what := batchOf(records, codec, from(id, 0, int32(offset))), name+" into "+compression
			tp.appendAt(offset, batch)
			tp.appendAt(offset, batch) // a retry
			sent, got := splitBatches(t, batch)[0], tp.stored(offset)[0]
			want(t, what, []int64{int64(got.Attributes), got.ProducerID, int64(got.FirstSequence), got.FirstTimestamp, got.MaxTimestamp},
				[]int64{int64(number), id, offset, base, base + 6})
			if sent.Attributes == number && !bytes.Equal(got.Records, sent.Records) {
				t.Errorf("%s was compressed anew", what)
			}
			if !bytes.Equal(must(kgo.DefaultDecompressor().Decompress(got.Records, kgo.CompressionCodecType(number))), plain) {
				t.Errorf("%s has other records", what)
			}
			offset += int64(len(records))
		}
		tp.wantEnd(offset)
	}
}

func TestTopicsCompressionLevelApplies(t *testing.T) {
	b := start(t)
	for compression, levels := range map[string][2]string{"gzip": {"1", "9"}, "lz4": {"9", "17"}, "zstd": {"-5", "9"}} {
		var sizes [2]int32
		for i, level := range levels {
			tp := b.createTopic(1, "compression.type", compression, "compression."+compression+".level", level)
			tp.appendAt(0, batchOf(pageViews(2000)))
			sizes[i] = tp.stored(0)[0].Length
		}
		if sizes[1] >= sizes[0] {
			t.Errorf("%s at levels %v gives %v bytes", compression, levels, sizes)
		}
	}
}

func TestSizeLimitHoldsBeforeAndAfterTheTopicsCompression(t *testing.T) {
	b := start(t)
	expanding := b.createTopic(1, "compression.type", "uncompressed", "max.message.bytes", fmt.Sprint(len(sized(2000))))
	expanding.refuse("a batch that grows past the limit", sized(2001, codecs["gzip"]), kerr.MessageTooLarge)
	expanding.appendAt(0, sized(2000, codecs["gzip"]))
	b.createTopic(1, "compression.type", "zstd", "max.message.bytes", "1000").refuse("a batch that would shrink", sized(2000), kerr.MessageTooLarge)
}

func TestOldVersionsMayUseAZstdTopicButNotSendZstd(t *testing.T) {
	tp := start(t).createTopic(1, "compression.type", "zstd")
	wantCode(t, "a plain batch", tp.produceWith(tp.produceRequest(3, counted(1)))[0].ErrorCode, nil)
	wantCode(t, "a zstd batch", tp.produceWith(tp.produceRequest(6, counted(1, codecs["zstd"])))[0].ErrorCode, kerr.UnsupportedCompressionType)
	want(t, "an old fetch", baseOffsets(t, tp.fetchWith(tp.fetchRequest(4, 0))[0]), []int64{0})
}

func TestDecompressedLimitIsForEachRecordOfACompressedBatch(t *testing.T) {
	tp := start(t).createTopic(1, "max.decompressed.message.bytes", "1000")
	tp.refuse("a record of 1001 bytes", sized(994, codecs["gzip"]), kerr.InvalidRecord)
	tp.appendAt(0, sized(993, codecs["gzip"]))
	tp.appendAt(1, sized(2000))
	tp.appendAt(2, counted(500, codecs["lz4"]))
}

func TestKcatReadsEveryCodecAsTheBrokerWritesIt(t *testing.T) {
	b, records := start(t), pageViews(6000) // several blocks of each codec
	var values strings.Builder
	for _, r := range records {
		fmt.Fprintf(&values, "%s\n", r.Value)
	}
	for _, compression := range []string{"gzip", "snappy", "lz4", "zstd"} {
		tp := b.createTopic(1, "compression.type", compression)
		tp.appendAt(0, batchOf(records))
		want(t, compression+" reads back", tp.kcatConsume("-X", "fetch.wait.max.ms=10") == values.String(), true)
	}
}
