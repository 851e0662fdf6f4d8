package batch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consume reads a batch as franz-go's consumer does, checksum included.
func consume(t *testing.T, b Batch) (records []*kgo.Record, nextOffset int64) {
	t.Helper()
	options := kgo.ProcessFetchPartitionOpts{Offset: b.BaseOffset(), KeepControlRecords: true}
	reply := &kmsg.FetchResponseTopicPartition{RecordBatches: slices.Clone(b)}
	fetched, nextOffset := kgo.ProcessFetchPartition(options, reply, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatal(fetched.Err)
	}
	return fetched.Records, nextOffset
}

func shown(r *kgo.Record) Record {
	return Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Tombstone: r.Value == nil}
}

func walked(t *testing.T, b Batch) (records []Record) {
	t.Helper()
	err := b.Walk(func(r Record) bool {
		r.Key = bytes.Clone(r.Key)
		records = append(records, r)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func rewritten(t *testing.T, b Batch, keep func(Record) bool, horizonMs int64) Batch {
	t.Helper()
	out, err := b.Rewrite(keep, horizonMs)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Release()
	return slices.Clone(out.Bytes)
}

func sameRecords(t *testing.T, got, want []*kgo.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d records, want %d", len(got), len(want))
	}
	for i, g := range got {
		w := want[i]
		if !reflect.DeepEqual(shown(g), shown(w)) || !bytes.Equal(g.Value, w.Value) || !reflect.DeepEqual(g.Headers, w.Headers) ||
			g.ProducerID != w.ProducerID || g.ProducerEpoch != w.ProducerEpoch || g.LeaderEpoch != w.LeaderEpoch ||
			g.Attrs.TimestampType() != w.Attrs.TimestampType() || g.Attrs.IsTransactional() != w.Attrs.IsTransactional() {
			t.Fatalf("the record at offset %d differs", w.Offset)
		}
	}
}

// mixedRecords has null, empty and long fields, so that some span a codec's chunks.
func mixedRecords() []kmsg.Record {
	random := rand.New(rand.NewPCG(1, 2))
	field := func(i int) []byte {
		size := []int{-1, 0, 1, 7, 200, 3000}[random.IntN(6)]
		if i%29 == 7 {
			size = 70_000
		}
		if size < 0 {
			return nil
		}
		return bytes.Repeat(fmt.Append(nil, random.Uint64()), size/10+1)[:size]
	}
	records := make([]kmsg.Record, 60)
	for i := range records {
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: random.Int64N(1e6) - 5e5, Key: field(i), Value: field(i + 1)}
		for range i % 3 {
			records[i].Headers = append(records[i].Headers, kmsg.Header{Key: "h", Value: field(0)})
		}
	}
	return records
}

func stored(t *testing.T, e encoding, records []kmsg.Record, logAppendTime bool) Batch {
	t.Helper()
	rules := lenientRules()
	rules.LogAppendTime = logAppendTime
	b := admitted(t, e.batch(records, func(b *kmsg.RecordBatch) {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 3, 100
		b.Attributes |= transactionalFlag
	}), rules)
	b.Stamp(1000, 5)
	return b
}

func keepAll(Record) bool { return true }

func TestWalkShowsWhatAConsumerSees(t *testing.T) {
	byteByByte := encoding{"tiny chunks", Snappy, xerial(3)}
	eachEncoding(t, append([]encoding{byteByByte}, encodings...), func(t *testing.T, e encoding) {
		for _, logAppendTime := range []bool{false, true} {
			b := stored(t, e, mixedRecords(), logAppendTime)
			want, _ := consume(t, b)
			if !slices.EqualFunc(walked(t, b), want, func(g Record, w *kgo.Record) bool { return reflect.DeepEqual(g, shown(w)) }) {
				t.Fatalf("the walk differs; LogAppendTime is %v", logAppendTime)
			}
		}
	})
}

func TestRewriteKeepsThePickedRecordsAndTheHeader(t *testing.T) {
	keep := func(r Record) bool { return r.Offset%3 == 1 && r.Offset != 1000 }
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		for _, logAppendTime := range []bool{false, true} {
			b := stored(t, e, mixedRecords(), logAppendTime)
			want, end := consume(t, b)
			want = slices.DeleteFunc(want, func(r *kgo.Record) bool { return !keep(shown(r)) })
			largest := slices.MaxFunc(want, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })

			thinned := rewritten(t, b, keep, NoHorizon)
			got, next := consume(t, thinned)
			sameRecords(t, got, want)
			if next != end || thinned.BaseOffset() != 1000 || thinned.BaseSequence() != 100 || thinned.attributes() != b.attributes() ||
				int(thinned.Records()) != len(want) || thinned.MaxTimestamp() != largest.Timestamp.UnixMilli() {
				t.Fatalf("header %x became %x", b[:headerSize], thinned[:headerSize])
			}
		}
	})
}

func TestRewrittenBatchesWouldBeAdmitted(t *testing.T) {
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		b := rewritten(t, e.batch(mixedRecords()), keepAll, NoHorizon)
		admitted(t, b, lenientRules())
		if e.codec == Snappy && !bytes.HasPrefix(b[headerSize:], xerial(1)(nil)) {
			t.Fatalf("snappy starts with %x", b[headerSize:][:xerialHeaderSize])
		}
	})
}

func TestDeleteHorizonIsSetOnceAndMovesNoTimestamp(t *testing.T) {
	const horizon = now + 86_400_000
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		b := stored(t, e, mixedRecords(), false)
		want, _ := consume(t, b)
		if _, ok := b.DeleteHorizon(); ok {
			t.Fatal("a producer's batch has a horizon")
		}
		for _, offered := range []int64{horizon, horizon + 1, NoHorizon} {
			b = rewritten(t, b, keepAll, offered)
			if ms, ok := b.DeleteHorizon(); !ok || ms != horizon {
				t.Fatalf("offered %d, the horizon is %d, %v", offered, ms, ok)
			}
			got, _ := consume(t, b)
			sameRecords(t, got, want)
		}
	})
}

func TestRewriteThatKeepsNothingLeavesAHeader(t *testing.T) {
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		b := rewritten(t, stored(t, e, at(0, 1, 2), false), func(Record) bool { return false }, NoHorizon)
		if got, next := consume(t, b); len(b) != headerSize || b.Codec() != Uncompressed || len(got) != 0 || next != 1003 {
			t.Fatalf("%x yields %d records and moves on to %d", b, len(got), next)
		}
		if again := rewritten(t, b, keepAll, NoHorizon); !bytes.Equal(again, b) || len(walked(t, b)) != 0 {
			t.Fatalf("%x became %x", b, again)
		}
	})
}

// FuzzRewrite checks that no bytes make the walk panic, and that a consumer sees
// the picked records of any batch that was admitted.
func FuzzRewrite(f *testing.F) {
	for i := range encodings {
		f.Add(encodeRecords(variedRecords()), uint8(len(variedRecords())), uint8(i), uint64(0b10110), int64(now))
	}
	f.Fuzz(func(t *testing.T, records []byte, count, encodingIndex uint8, picks uint64, horizonMs int64) {
		e := encodings[int(encodingIndex)%len(encodings)]
		b := Batch(e.batch(at(make([]int64, count)...), payload(e.compress(records))))
		keep := func(r Record) bool { return picks>>(uint64(r.Offset)%64)&1 == 1 }
		if _, err := Admit(b, lenientRules()); err != nil {
			out, _ := b.Rewrite(keep, horizonMs)
			out.Release()
			return
		}
		want, _ := consume(t, b)
		got, _ := consume(t, rewritten(t, b, keep, horizonMs))
		sameRecords(t, got, slices.DeleteFunc(want, func(r *kgo.Record) bool { return !keep(shown(r)) }))
	})
}
