package stored_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var firstTime = time.UnixMilli(1_600_000_000_000)

// createTopic takes the settings as the members of a JSON object.
func (s *site) createTopic(login, name string, partitions int32, settings string) (logs []*partitionLog) {
	s.t.Helper()
	s.send(login, adminAPI+"CreateTopic", `{"topic": %q, "partitions": %d, "settings": {%s}}`, name, partitions, settings)
	for i := range partitions {
		logs = append(logs, &partitionLog{As: login, Topic: name, Partition: i})
	}
	s.Logs = append(s.Logs, logs...)
	return logs
}

func (e *era) noteTopics() {
	e.noteKafka(e.as, &kmsg.MetadataRequest{Version: 12}, "payments", placement...)
	for topic, setting := range map[string]string{
		"codecs": "max.message.bytes", "typed": "quire.schema.validation", "table": "cleanup.policy", "cold": "remote.storage.enable", "evicting": "quire.backlog.quota.policy",
	} {
		e.noteKafka(e.as, configsRequest(kmsg.ConfigResourceTypeTopic, topic, setting, "retention.ms"), setting, aboutSettings...)
	}
}

// assorted has each shape of record, with times that are not in order.
func assorted(from time.Time) []*kgo.Record {
	return []*kgo.Record{
		{Key: []byte("text"), Value: bytes.Repeat([]byte("worth compressing "), 40), Timestamp: from},
		{Value: []byte("no key"), Timestamp: from.Add(2 * time.Second), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Value: []byte{}}}},
		{Key: []byte("no value"), Timestamp: from.Add(time.Second)},
		{Key: []byte{}, Value: []byte{}, Timestamp: from.Add(3 * time.Second)},
		{Key: []byte("binary"), Value: []byte{0xff, 0, 0xfe}, Timestamp: from.Add(4 * time.Second)},
	}
}

// produceTogether writes one batch.
func (s *site) produceTogether(l *partitionLog, codec kgo.CompressionCodec, records ...*kgo.Record) []record {
	s.t.Helper()
	client := s.client(l.As, kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(2_000_000))
	defer client.Close()
	return s.produce(client, l, records...) // A new client holds them all until it knows the topic.
}

func (e *era) writeRecords() {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	sent := e.createTopic(e.as, "codecs", 1, "")[0]
	for i, codec := range codecs {
		if got := e.produceTogether(sent, codec, assorted(firstTime.Add(time.Duration(i)*time.Minute))...)[0].Codec; int(got) != i {
			e.t.Fatalf("a batch was sent in codec %d, want %d", got, i)
		}
	}
	e.noteKafka(e.as, offsetRequest(sent, firstTime.Add(2*time.Minute+time.Second).UnixMilli()), `"Offset":11`)

	// These batches are the broker's own encoding, and then it sets the time.
	recoded := e.createTopic(e.as, "recoded", 1, "")[0]
	for i, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		e.send(e.as, adminAPI+"AlterTopic", `{"topic": "recoded", "set": {"compression.type": %q}}`, codec)
		written := e.produceTogether(recoded, kgo.NoCompression(), assorted(firstTime)[:2]...)
		written[0].Codec, written[1].Codec = uint8(i+1), uint8(i+1)
	}
	e.send(e.as, adminAPI+"AlterTopic", `{"topic": "recoded", "unset": ["compression.type"], "set": {"message.timestamp.type": "LogAppendTime"}}`)
	batch, stamped := batchOf(-1, -1, -1, false, "stamped")
	told := e.produceBatch(e.as, recoded.Topic, nil, batch)
	stamped.Offset, stamped.TimeMs, stamped.AppendTime = told.BaseOffset, told.LogAppendTime, true
	recoded.Records = append(recoded.Records, stamped)
	e.send(e.as, adminAPI+"AlterTopic", `{"topic": "recoded", "unset": ["message.timestamp.type"]}`)

	// Each batch has a ledger, and the start is inside the second.
	trimmed := e.createTopic(e.as, "trimmed", 1, `"internal.segment.bytes": "100"`)[0]
	for range 3 {
		e.produceTogether(trimmed, kgo.NoCompression(), assorted(firstTime)[:2]...)
	}
	trimmed.Start, trimmed.Records = trimmed.Records[3].Offset, trimmed.Records[3:]
	e.do(e.as, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 20_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: trimmed.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: trimmed.Start}}},
	}})

	typed := e.createTopic(e.as, "typed", 1, `"quire.schema.validation": "payload"`)[0]
	e.produceTogether(typed, kgo.NoCompression(), keyed("order", typedValue))
	batch, _ = batchOf(-1, -1, -1, false, "of no schema")
	e.noteKafka(e.as, produceRequest(typed.Topic, nil, batch), `"ErrorCode":87`, "ErrorRecords", "LogStartOffset", "CurrentLeader", "Brokers")

	// One in the default namespace, which gets a partition that stays empty.
	plain := e.createTopic(root, "plain-"+e.name, 1, "")[0]
	e.produceTogether(plain, kgo.NoCompression(), keyed("era", e.name))
	e.send(root, adminAPI+"AlterTopic", `{"topic": %q, "partitions": 2}`, plain.Topic)
	e.Logs = append(e.Logs, &partitionLog{As: root, Topic: plain.Topic, Partition: 1})
}

// batchOf returns a batch of one record, and that record but for its offset.
func batchOf(producer int64, epoch int16, sequence int32, transactional bool, value string) ([]byte, record) {
	r := kmsg.Record{Key: []byte(value), Value: []byte(value)}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: firstTime.UnixMilli(), MaxTimestamp: firstTime.UnixMilli(),
		ProducerID: producer, ProducerEpoch: epoch, FirstSequence: sequence, NumRecords: 1, Records: r.AppendTo(nil),
	}
	if transactional {
		batch.Attributes = 0x10
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw, record{Key: &value, Value: &value, TimeMs: firstTime.UnixMilli()}
}

func (e *era) writeRetries() {
	l := e.createTopic(e.as, "idempotent", 1, "")[0]
	p := e.do(e.as, &kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1}).(*kmsg.InitProducerIDResponse)
	for sequence := range int32(6) {
		batch, r := batchOf(p.ProducerID, p.ProducerEpoch, sequence, false, fmt.Sprint("batch ", sequence))
		r.Offset = e.produceBatch(e.as, l.Topic, nil, batch).BaseOffset
		// The oldest and the newest of the five that a partition remembers.
		if l.Records = append(l.Records, r); sequence == 1 || sequence == 5 {
			e.Retries = append(e.Retries, &retry{As: e.as, Topic: l.Topic, Batch: batch, Offset: r.Offset})
		}
	}
}

func (e *era) writeCompacted() {
	// Tombstones and markers stay for a hundred years in one topic, and go at once from the end of the other.
	table := e.createTopic(e.as, "table", 1, `"delete.retention.ms": "3153600000000"`)[0]
	long := strings.Repeat("worth compressing ", 40)
	e.produceTogether(table, kgo.ZstdCompression(), keyed("replaced", long), keyed("kept", long), keyed("deleted", long))
	e.produceTogether(table, kgo.NoCompression(), keyed("replaced", "again"))
	e.transact(table, kgo.TryCommit, keyed("replaced", "for good"))
	e.transact(table, kgo.TryAbort, keyed("kept", "aborted"))
	e.produceTogether(table, kgo.NoCompression(), &kgo.Record{Key: []byte("deleted")})
	e.compact(table, 1, 4, 6)

	emptied := e.createTopic(e.as, "emptied", 1, `"delete.retention.ms": "0"`)[0]
	e.produceTogether(emptied, kgo.NoCompression(), keyed("kept", "value"), keyed("deleted", "value"))
	e.produceTogether(emptied, kgo.NoCompression(), &kgo.Record{Key: []byte("deleted")})
	e.compact(emptied, 0)
}

// compact waits until only some of a log's records are left.
func (e *era) compact(l *partitionLog, kept ...int) {
	e.t.Helper()
	written := l.Records
	l.Records, l.End = nil, e.offset(l, latest)
	for _, i := range kept {
		l.Records = append(l.Records, written[i])
	}
	e.send(e.as, adminAPI+"AlterTopic", `{"topic": %q, "set": {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "max.compaction.lag.ms": "1"}}`, l.Topic)
	e.await("compaction", func() error { return e.compareLog(l) })
	e.send(e.as, adminAPI+"AlterTopic", `{"topic": %q, "unset": ["max.compaction.lag.ms"], "set": {"min.cleanable.dirty.ratio": "1"}}`, l.Topic)
}

// writeTiered leaves ledgers that are only in the store, in both tiers, and only on the bookies.
func (e *era) writeTiered() {
	const tiered = `"remote.storage.enable": "true"`
	offload := func(topic string, flags ...string) {
		e.verb(slices.Concat([]string{"topic", "offload", topic, "--namespace", e.namespace}, flags)...)
	}
	cold := e.createTopic(e.as, "cold", 2, tiered)
	e.produceTogether(cold[0], kgo.Lz4Compression(), assorted(firstTime)...)
	if e.name == "early" { // A ledger of two blocks.
		for i := range 2 {
			e.produceTogether(cold[0], kgo.NoCompression(), &kgo.Record{Value: bytes.Repeat([]byte{byte(i)}, 600<<10), Timestamp: firstTime.Add(time.Hour)})
		}
	}
	e.transact(cold[1], kgo.TryAbort, keyed("cold", "aborted"))
	e.transact(cold[1], kgo.TryCommit, keyed("cold", "committed"))
	offload("cold", "--evict")
	local := e.produceTogether(cold[0], kgo.NoCompression(), keyed("in", "both tiers"))[0].Offset
	offload("cold")
	e.produceTogether(cold[0], kgo.NoCompression(), keyed("on", "the bookies"))
	// That is no fact, as a node whose disk is short of room evicts early.
	if got := e.offset(cold[0], earliestLocal); got != local {
		e.t.Fatalf("the bookies have the tiered topic from offset %d, want %d", got, local)
	}
	e.noteKafka(e.as, offsetRequest(cold[0], firstTime.Add(3*time.Second).UnixMilli()), `"Offset":3,`)

	// A deleted topic leaves a dead object, and a group without its cursor.
	dropped := e.createTopic(e.as, "dropped", 1, tiered)[0]
	e.Logs = e.Logs[:len(e.Logs)-1]
	e.produceTogether(dropped, kgo.NoCompression(), keyed("soon", "gone"))
	offload("dropped", "--evict")
	e.commit("manual", "dropped", 1)
	e.send(e.as, adminAPI+"DeleteTopic", `{"topic": "dropped"}`)
}
