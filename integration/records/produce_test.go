package records

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestEveryVersionOfProduce(t *testing.T) {
	tp := start(t).createTopic(1)
	var end int64
	for _, version := range tp.advertised(kmsg.Produce) {
		if version < 3 {
			continue
		}
		for _, acks := range []int16{1, -1} {
			req := tp.produceRequest(version, counted(2), counted(1))
			req.Acks = acks
			got, what := tp.produceWith(req), fmt.Sprintf("version %d", version)
			slices.SortFunc(got, func(a, b kmsg.ProduceResponseTopicPartition) int { return int(a.Partition - b.Partition) })
			wantCode(t, what, got[0].ErrorCode, nil)
			want(t, what+": the base offset", got[0].BaseOffset, end)
			if version >= 5 {
				want(t, what+": the log start", got[0].LogStartOffset, 0)
			}
			wantCode(t, what+": a partition that does not exist", got[1].ErrorCode, kerr.UnknownTopicOrPartition)
			end += 2
		}
	}
	tp.wantEnd(end)
}

func TestProduceBelowVersionThreeIsAdvertisedAndRefused(t *testing.T) {
	tp := start(t).createTopic(1)
	want(t, "the oldest version", tp.advertised(kmsg.Produce)[0], 0)
	for version := range int16(3) {
		conn := tp.dial()
		conn.Send(tp.produceRequest(version, counted(1)))
		conn.ExpectClosed()
	}
	tp.wantEnd(0)
}

func TestFieldsWithNothingToSayAreMinusOne(t *testing.T) {
	tp := start(t).createTopic(1)
	want(t, "the append time", tp.produce(counted(1)).LogAppendTime, -1)
	failed := tp.produce(counted(0))
	want(t, "the base offset and append time of a failure", []int64{failed.BaseOffset, failed.LogAppendTime}, []int64{-1, -1})
	for _, offset := range []int64{0, 1, 2} {
		want(t, "the preferred replica", tp.fetch(offset).PreferredReadReplica, -1)
	}
}

func TestTopicIDsAreEchoedSurviveARestartAndChangeOnRecreation(t *testing.T) {
	tp := start(t).createTopic(1)
	check := func(tp *topic, code *kerr.Error) {
		t.Helper()
		produced := harness.Do[*kmsg.ProduceResponse](tp.conn, tp.produceRequest(13, counted(1))).Topics[0]
		fetched := harness.Do[*kmsg.FetchResponse](tp.conn, tp.fetchRequest(13, 0)).Topics[0]
		want(t, "the ids", [][16]byte{produced.TopicID, fetched.TopicID}, [][16]byte{tp.id, tp.id})
		wantCode(t, "producing", produced.Partitions[0].ErrorCode, code)
		wantCode(t, "fetching", fetched.Partitions[0].ErrorCode, code)
	}
	check(tp, nil)
	check(&topic{broker: tp.broker, id: [16]byte{1, 2, 3}}, kerr.UnknownTopicID)
	tp.restart()
	want(t, "the id after a restart", tp.metadata().TopicID, tp.id)
	check(tp, nil)

	harness.Do[kmsg.Response](tp.conn, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{tp.name}, TimeoutMillis: 30_000})
	again := tp.createNamedTopic(tp.name, 1)
	again.wantEnd(0)
	check(again, nil)
	check(tp, kerr.UnknownTopicID)
}

func TestAcksZeroGetsNoReplyAndAFailureHangsUp(t *testing.T) {
	tp := start(t).createTopic(1)
	unacknowledged := func(batches ...[]byte) *kmsg.ProduceRequest {
		req := tp.produceRequest(produceVersion, batches...)
		req.Acks = 0
		return req
	}
	tp.conn.Send(unacknowledged(counted(2)))
	tp.appendAt(2, counted(1)) // the next reply is this one's

	leaving := tp.dial()
	for range 20 {
		leaving.Send(unacknowledged(counted(1)))
	}
	leaving.Close()
	harness.Eventually(t, "the records of a client that has left", func() bool { return tp.listOffset(latest).Offset == 23 })

	tp.conn.Send(unacknowledged(counted(1), counted(1)))
	tp.conn.ExpectClosed()
}

func TestLeaderEpochIsOverwrittenAndOnlyAProducerIDMakesIdempotence(t *testing.T) {
	tp := start(t).createTopic(1)
	for i, epoch := range []int32{0, -1, 99} {
		tp.appendAt(int64(i), counted(1, from(-1, 0, 0), func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = epoch }))
		want(t, "the stored epoch", tp.stored(int64(i))[0].PartitionLeaderEpoch, tp.leaderEpoch())
	}
}

func TestMaxTimestampIsWorkedOutFromTheRecords(t *testing.T) {
	b := start(t)
	for name, codec := range codecs {
		tp := b.createTopic(1)
		for i, claimed := range []int64{-1, base + 20} {
			tp.appendAt(int64(3*i), timed([]int64{10, 30, 20}, codec, func(b *kmsg.RecordBatch) { b.MaxTimestamp = claimed }))
			want(t, name+": the largest timestamp", tp.stored(int64(3 * i))[0].MaxTimestamp, base+30)
		}
		want(t, name+": the offset by time", tp.listOffset(base+25).Offset, 1)
	}
}

func TestRefusalsHaveKafkasCodesAndStoreNothing(t *testing.T) {
	b := start(t)
	tp := b.createTopic(1, "max.message.bytes", "1000")
	flipped := counted(1)
	flipped[len(flipped)-2] ^= 1
	tp.refuse("a bad checksum", flipped, kerr.CorruptMessage)
	tp.refuse("null", nil, kerr.InvalidRecord)
	tp.refuse("no batch", []byte{}, kerr.InvalidRecord)
	tp.refuse("a cut batch", counted(2)[:70], kerr.InvalidRecord)
	tp.refuse("two batches", slices.Concat(counted(1), counted(1)), kerr.InvalidRecord)
	tp.refuse("no records", counted(0), kerr.InvalidRecord)
	tp.refuse("a base offset", counted(1, func(b *kmsg.RecordBatch) { b.FirstOffset = 7 }), kerr.InvalidRecord)
	tp.refuse("a wrong count", counted(2, func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }), kerr.InvalidRecord)
	tp.refuse("missing records", counted(2, func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 3, 2 }), kerr.InvalidRecord)
	tp.refuse("surplus records", counted(2, func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }), kerr.InvalidRecord)
	tp.refuse("a control batch", counted(1, func(b *kmsg.RecordBatch) { b.Attributes = controlFlag }), kerr.InvalidRecord)
	tp.refuse("a negative sequence", counted(1, from(1, 0, -1)), kerr.InvalidRecord)
	tp.refuse("a large batch", sized(1000), kerr.MessageTooLarge)

	wantCode(t, "zstd at version 6", tp.produceWith(tp.produceRequest(6, counted(1, codecs["zstd"])))[0].ErrorCode, kerr.UnsupportedCompressionType)
	twoAcks := tp.produceRequest(produceVersion, counted(1))
	twoAcks.Acks = 2
	wantCode(t, "two acks", tp.produceWith(twoAcks)[0].ErrorCode, kerr.InvalidRequiredAcks)
	(&topic{broker: b, name: "absent"}).refuse("an unknown topic", counted(1), kerr.UnknownTopicOrPartition)

	tp.appendAt(0, sized(5000, codecs["gzip"])) // the limit is on the bytes as sent
}

func TestOneBadPartitionDoesNotFailTheOthers(t *testing.T) {
	tp := start(t).createTopic(3)
	for _, p := range tp.produceWith(tp.produceRequest(produceVersion, counted(1), counted(0), counted(1))) {
		wantCode(t, fmt.Sprint("partition ", p.Partition), p.ErrorCode, map[int32]*kerr.Error{1: kerr.InvalidRecord}[p.Partition])
	}
}

func TestTheRecordAtFaultIsNamed(t *testing.T) {
	b := start(t)
	check := func(got kmsg.ProduceResponseTopicPartition, code *kerr.Error) {
		t.Helper()
		wantCode(t, "producing", got.ErrorCode, code)
		if len(got.ErrorRecords) != 1 || got.ErrorRecords[0].RelativeOffset != 1 || got.ErrorMessage == nil {
			t.Errorf("record 1 is not named in %+v", got)
		}
	}
	compacted := b.createTopic(1, "cleanup.policy", "compact")
	strict := b.createTopic(1, "message.timestamp.before.max.ms", "3600000")
	for _, codec := range codecs {
		check(compacted.produce(batchOf([]kmsg.Record{{Key: []byte{}}, {}}, codec)), kerr.InvalidRecord)
		check(strict.produce(timed([]int64{0, -2 * time.Hour.Milliseconds()}, codec)), kerr.InvalidTimestamp)
		check(strict.produce(timed([]int64{0, 2 * time.Hour.Milliseconds()}, codec)), kerr.InvalidTimestamp)
	}
}

func TestTheTopicDecidesHowFarAheadATimestampMayBe(t *testing.T) {
	tp := start(t).createTopic(1, "message.timestamp.after.max.ms", fmt.Sprint(3*time.Hour.Milliseconds()))
	tp.appendAt(0, timed([]int64{2 * time.Hour.Milliseconds()}))
	tp.refuse("four hours ahead", timed([]int64{4 * time.Hour.Milliseconds()}), kerr.InvalidTimestamp)
}

func TestOldMessageFormatsAreRefused(t *testing.T) {
	tp := start(t).createTopic(1)
	value := make([]byte, 100)
	for _, raw := range [][]byte{(&kmsg.MessageV0{Value: value}).AppendTo(nil), (&kmsg.MessageV1{Magic: 1, Timestamp: base, Value: value}).AppendTo(nil)} {
		binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
		binary.BigEndian.PutUint32(raw[12:], crc32.ChecksumIEEE(raw[16:]))
		tp.refuse("an old message", raw, kerr.InvalidRecord)
	}
}

func TestEveryCodecAndBothSnappyLayoutsAreServedAsSent(t *testing.T) {
	b := start(t)
	for name, codec := range codecs {
		tp, sent := b.createTopic(1), counted(5000, codec)
		tp.appendAt(0, sent)
		const atMagic = 16
		want(t, name+": the bytes are the same", slices.Equal(tp.fetch(0).RecordBatches[atMagic:], sent[atMagic:]), true)
		want(t, name+": the last value", string(tp.consume(5000)[4999].Value), "value")
	}
}

func TestBatchesThatDoNotDecompressOrExpandTooFarAreRefused(t *testing.T) {
	tp := start(t, "quire.batch.max.expanded.bytes", "2000000").createTopic(1)
	for name, codec := range codecs {
		if name != "none" {
			tp.refuse(name+" cut short", counted(9, codec, func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)/2] }), kerr.InvalidRecord)
			tp.refuse(name+" past the limit", sized(2_000_000, codec), kerr.MessageTooLarge)
		}
	}
	tp.appendAt(0, sized(1_900_000, codecs["zstd"]))
}

func TestTheTopicDecidesTheTimestampType(t *testing.T) {
	b := start(t)
	claimsAppendTime := func(b *kmsg.RecordBatch) { b.Attributes |= logAppendTimeFlag }
	created := b.createTopic(1)
	created.appendAt(0, counted(1, claimsAppendTime))
	want(t, "the attributes", created.stored(0)[0].Attributes, 0)

	for name, codec := range codecs {
		tp := b.createTopic(1, "message.timestamp.type", "LogAppendTime")
		tp.refuse(name+": a claimed append time", counted(1, claimsAppendTime, codec), kerr.InvalidTimestamp)
		before := time.Now().UnixMilli()
		appended := tp.produce(timed([]int64{5, 24 * time.Hour.Milliseconds()}, codec)).LogAppendTime
		if appended < before || appended > time.Now().UnixMilli() {
			t.Errorf("%s: appended at %d, in a call that began at %d", name, appended, before)
		}
		for _, r := range tp.consume(2) {
			want(t, name+": the timestamp and its type", []int64{r.Timestamp.UnixMilli(), int64(r.Attrs.TimestampType())}, []int64{appended, 1})
		}
		want(t, name+": the time found", tp.listOffset(base).Timestamp, appended)
	}
}
