package differential

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var produceScripts = []script{
	sweep("produce", produceScript, kmsg.Produce),
	sweep("produce-bad-batches", badBatchesScript),
	sweep("produce-loose-headers", looseHeadersScript),
	sweep("produce-topic-rules", topicRulesScript),
	sweep("produce-recompressed", recompressionScript),
	sweep("idempotence", idempotenceScript, kmsg.InitProducerID),
}

func produceScript(s *scenario) {
	t, other := s.create("t", 2), s.create("other", 1)
	p := t.part(0)
	for _, codec := range codecs {
		s.do(produce(p.with(timed([]int64{5, 9, 2}, compressed(codec)))))
	}
	s.do(produce(p.with(counted(2, xerial))))
	s.do(produce(p.with(batchOf([]kmsg.Record{{}, {Key: []byte{}, Value: []byte{}}, {Headers: []kmsg.Header{{Key: "h"}, {Key: "h", Value: []byte("v")}}}}))))
	s.do(produce(p.with(counted(1)), t.part(1).with(counted(2)), t.part(2).with(counted(1)), t.part(-1).with(counted(1)),
		s.missing().part(0).with(counted(1)), other.part(0).with(counted(3))))
	s.do(produce(p.with(corrupted(counted(1))), t.part(1).with(counted(1))))
	s.do(produce(p.with(counted(1, flagged(controlFlag)))))
	s.do(produce(topic{name: "no spaces"}.part(0).with(counted(1))))
	s.do(produce())
	for _, acks := range []int16{1, 0, 2, -2} {
		s.do(with(produce(p.with(counted(1))), func(r *kmsg.ProduceRequest) { r.Acks = acks }))
		s.do(with(produce(s.missing().part(0).with(counted(1)), t.part(2).with(counted(1))), func(r *kmsg.ProduceRequest) { r.Acks = acks }))
	}
	s.do(fetch(p.at(0), t.part(1).at(0), other.part(0).at(0)))
}

func corrupted(batch []byte) []byte {
	batch[len(batch)-2] ^= 1
	return batch
}

// legacyMessage is a message set with one record, in a format from before batches.
func legacyMessage(magic byte) []byte {
	message := []byte{magic, 0}
	if magic == 1 {
		message = binary.BigEndian.AppendUint64(message, uint64(past))
	}
	message = append(message, "\xff\xff\xff\xff\x00\x00\x00\x05value"...)
	set := binary.BigEndian.AppendUint32(make([]byte, 8), uint32(4+len(message)))
	return append(binary.BigEndian.AppendUint32(set, crc32.ChecksumIEEE(message)), message...)
}

// badBatchesScript leaves out null records, to which Kafka neither replies nor hangs up.
func badBatchesScript(s *scenario) {
	junk := func(b *kmsg.RecordBatch) { b.Records = append(b.Records, 1, 2, 3) }
	cut := func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)-3] }
	claiming := func(n int32) edit { return func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = n, n-1 } }
	gzip := compressed(kgo.CodecGzip)
	cases := []struct {
		name  string
		batch []byte
	}{
		{"empty", []byte{}},
		{"stub", counted(1)[:10]},
		{"cut-header", counted(1)[:40]},
		{"cut-batch", counted(2)[:70]},
		{"two-batches", slices.Concat(counted(1), counted(1))},
		{"trailing-bytes", slices.Concat(counted(1), []byte{1, 2, 3})},
		{"trailing-stub", slices.Concat(counted(1), counted(1)[:40])},
		{"zeros", make([]byte, 100)},
		{"checksum", corrupted(counted(1))},
		{"magic-0", legacyMessage(0)},
		{"magic-1", legacyMessage(1)},
		{"magic-3", counted(1, func(b *kmsg.RecordBatch) { b.Magic = 3 })},
		{"no-records", counted(0)},
		{"base-offset", counted(1, func(b *kmsg.RecordBatch) { b.FirstOffset = 5 })},
		{"last-delta", counted(2, func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 })},
		{"fewer-records", counted(2, claiming(3))},
		{"more-records", counted(2, claiming(1))},
		{"fewer-gzip", counted(2, claiming(3), gzip)},
		{"more-gzip", counted(2, claiming(1), gzip)},
		{"junk", counted(2, junk)},
		{"junk-gzip", counted(2, junk, gzip)},
		{"cut-record", counted(2, cut)},
		{"cut-record-gzip", counted(2, cut, gzip)},
		{"deltas", batchOf([]kmsg.Record{{}, {OffsetDelta: 3}})},
		{"deltas-gzip", batchOf([]kmsg.Record{{}, {OffsetDelta: 3}}, gzip)},
		{"not-gzip", counted(2, flagged(1))},
		{"not-snappy", counted(2, flagged(2))},
		{"not-lz4", counted(2, flagged(3))},
		{"not-zstd", counted(2, flagged(4))},
		{"codec-5", counted(2, flagged(5))},
		{"control", counted(1, flagged(controlFlag|transactionalFlag), from(1<<40, 0, 0))},
		{"no-sequence", counted(1, from(1<<40, 0, -1))},
		{"no-epoch", counted(1, from(1<<40, -1, 0))},
		{"no-producer", counted(1, flagged(transactionalFlag))},
		{"no-transactional-id", counted(1, flagged(transactionalFlag), from(1<<40, 0, 0))},
	}
	t := s.create("t", int32(len(cases)))
	for i, c := range cases {
		s.about(c.name, func() {
			if !succeeded(s.do(produce(t.part(int32(i)).with(c.batch)))) {
				s.do(fetch(t.part(int32(i)).at(0)))
			}
		})
	}
}

// looseHeadersScript sends what some clients get wrong, and Kafka puts right.
func looseHeadersScript(s *scenario) {
	t := s.create("t", 2)
	for i, codec := range []kgo.CompressionCodecType{kgo.CodecNone, kgo.CodecGzip} {
		p := t.part(int32(i))
		for _, loose := range []edit{
			func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 7 },
			func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 },
			func(b *kmsg.RecordBatch) { b.MaxTimestamp = past + 1000 },
			func(b *kmsg.RecordBatch) { b.FirstTimestamp, b.MaxTimestamp = -1, -1 },
			from(-1, 0, 0), flagged(logAppendTimeFlag), flagged(0x40), flagged(0x100),
		} {
			s.do(produce(p.with(counted(2, loose, compressed(codec)))))
		}
		s.do(fetch(p.at(0)))
		s.do(listOffsets(readUncommitted, p.at(largestTimestamp)))
	}
}

func topicRulesScript(s *scenario) {
	const day = int64(24 * time.Hour / time.Millisecond)
	small := s.create("small", 1, "max.message.bytes=200").part(0)
	compact := s.create("compact", 1, "cleanup.policy=compact").part(0)
	stamped := s.create("stamped", 1, "message.timestamp.type=LogAppendTime").part(0)
	recent := s.create("recent", 1, "message.timestamp.before.max.ms=86400000").part(0)
	strict := s.create("strict", 1, "min.insync.replicas=2").part(0)
	segmented := s.create("segmented", 1, "segment.bytes=1048576", "max.message.bytes=2000000").part(0)
	bounded := s.create("bounded", 1, "max.decompressed.message.bytes=1000").part(0)
	for _, codec := range []kgo.CompressionCodecType{kgo.CodecNone, kgo.CodecLz4} {
		c := compressed(codec)
		for _, w := range []write{
			small.with(sized(127, c)), small.with(sized(128, c)), small.with(sized(5000, c)), small.with(corrupted(sized(500, c))),
			compact.with(counted(2, c)), compact.with(batchOf([]kmsg.Record{{}, {Key: []byte{}}, {}}, c)),
			compact.with(batchOf([]kmsg.Record{{}, {Key: []byte("k"), TimestampDelta64: day}}, c)),
			stamped.with(timed([]int64{0, day}, c)),
			recent.with(timed([]int64{0, -2 * day, 0, day}, c)), recent.with(timed([]int64{day}, c)), recent.with(timed([]int64{-day / 2}, c)),
			strict.with(counted(1, c)), bounded.with(sized(900, c)), bounded.with(sized(1100, c)),
		} {
			s.do(produce(w))
		}
	}
	s.about("above-segment-bytes", func() { s.do(produce(segmented.with(sized(1 << 20)))) })
	s.do(with(produce(strict.with(counted(1))), func(r *kmsg.ProduceRequest) { r.Acks = 1 }))
	s.do(fetch(small.at(0), compact.at(0), stamped.at(0), recent.at(0), strict.at(0), bounded.at(0)))
	s.do(listOffsets(readUncommitted, stamped.at(past)))

	p := s.producer(nil)
	again := produce(stamped.with(counted(1, from(p.id, p.epoch, 0))))
	s.do(again)
	s.do(again)
	s.do(produce(recent.with(counted(1, from(p.id, p.epoch, 0)))))
	s.do(produce(recent.with(counted(1, from(p.id, p.epoch, 0)))))
}

func recompressionScript(s *scenario) {
	for _, name := range codecNames {
		p := s.create(name, 1, "compression.type="+name).part(0)
		idempotent := s.producer(nil)
		for i, codec := range codecs {
			s.do(produce(p.with(timed([]int64{0, 9, 2}, compressed(codec)))))
			s.do(produce(p.with(timed([]int64{5, 9}, compressed(codec), from(idempotent.id, 0, int32(2*i))))))
		}
		s.doAt(6, produce(p.with(counted(1))))
		s.about("reencoded", func() {
			s.do(fetch(p.at(0)))
			s.doAt(9, fetch(p.at(0)))
		})
	}
	small := s.create("small", 1, "compression.type=uncompressed", "max.message.bytes=200").part(0)
	s.do(produce(small.with(sized(1000, compressed(kgo.CodecGzip)))))
}

func idempotenceScript(s *scenario) {
	t := s.create("t", 3)
	p, other := s.producer(nil), s.producer(nil)
	send := func(index int32, epoch int16, sequence int32, records int) {
		s.Helper()
		s.do(produce(t.part(index).with(counted(records, from(p.id, epoch, sequence)))))
	}
	for sequence := range int32(7) {
		send(0, 0, 2*sequence, 2)
	}
	for _, sequence := range []int32{12, 4, 2, 13, 15} { // two retries, one too old, an overlap and a gap
		send(0, 0, sequence, 2)
	}
	send(0, 0, 12, 1)
	send(0, 1, 14, 1)
	send(0, 1, 0, 1)
	send(0, 0, 14, 1)
	send(0, 0, 12, 2)
	send(1, 3, 5, 1)
	send(2, 0, math.MaxInt32-1, 2)
	send(2, 0, 0, 1)
	s.do(produce(t.part(0).with(counted(1, from(other.id, 0, 0)))))
	s.do(fetch(t.part(0).at(0), t.part(1).at(0), t.part(2).at(0)))
	s.do(describeProducers(t.part(0), t.part(1), t.part(2), t.part(3), s.missing().part(0), topic{name: "no spaces"}.part(0)))
	for _, known := range []producer{{id: p.id, epoch: 1}, {id: p.id, epoch: -1}, {id: -1, epoch: 0}} {
		s.do(known.reinit())
	}
}
