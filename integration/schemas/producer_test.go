package schemas_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/protocol/batch"
)

const (
	checkIDs      = "quire.schema.validation=id"
	checkPayloads = "quire.schema.validation=payload"
)

// byID puts the schema's id before a payload.
func (v version) byID(payload ...[]byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(v.ID)), slices.Concat(payload...)...)
}

func (v version) byGUID(payload ...[]byte) []byte {
	guid := uuid.MustParse(v.GUID)
	return slices.Concat([]byte{1}, guid[:], slices.Concat(payload...))
}

func (r *registry) connect(opts ...kgo.Opt) *kgo.Client {
	r.Helper()
	opts = append(opts, kgo.SeedBrokers(r.node.Addr()), kgo.MetadataMinAge(20*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000))
	if r.namespace != "" {
		opts = append(opts, harness.Login(r.user(), password))
	}
	client, err := kgo.NewClient(opts...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *registry) admin() *kadm.Client {
	if r.client == nil {
		r.client = r.connect()
	}
	return kadm.NewClient(r.client)
}

// topic is one partition, with a connection to its leader. Batches go by hand, as clients drop the reasons of a refusal.
type topic struct {
	*registry
	name      string
	partition int32
	conn      *harness.Conn
	// compressor may be nil.
	compressor kgo.Compressor
	// stored counts the records that were accepted.
	stored int64
}

// create takes settings as NAME=VALUE.
func (r *registry) create(name string, partitions int32, settings ...string) {
	r.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := r.admin().CreateTopic(r.Context(), partitions, -1, configs, name)
	r.must(err)
}

func (r *registry) newTopic(name string, settings ...string) *topic {
	r.Helper()
	r.create(name, 1, settings...)
	return r.open(name, 0)
}

// open needs the partition to be led by the registry's node.
func (r *registry) open(name string, partition int32) *topic {
	r.Helper()
	conn := harness.Dial(r, r.node.Addr())
	if r.namespace != "" {
		conn.LogInBy(scram.Auth{User: r.user(), Pass: password}.AsSha256Mechanism())
	}
	return &topic{registry: r, name: name, partition: partition, conn: conn}
}

type record struct {
	key, value []byte
	headers    []batch.Header
}

func values(all ...[]byte) (records []record) {
	for _, value := range all {
		records = append(records, record{value: value})
	}
	return records
}

func (t *topic) encode(records []record) []byte {
	var built batch.Builder
	for _, r := range records {
		built.Add(r.key, r.value, r.headers, math.MaxInt)
	}
	raw := built.Bytes(time.Now().UnixMilli())
	if t.compressor == nil {
		return raw
	}
	var b kmsg.RecordBatch
	t.must(b.ReadFrom(raw))
	compressed, codec := t.compressor.Compress(new(bytes.Buffer), b.Records)
	b.Length += int32(len(compressed) - len(b.Records))
	b.Records, b.Attributes = compressed, int16(codec)
	const afterChecksum = 21
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[afterChecksum:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func (t *topic) send(records ...record) (answer kmsg.ProduceResponseTopicPartition) {
	t.Helper()
	request := &kmsg.ProduceRequest{Version: 12, Acks: -1, TimeoutMillis: int32(harness.Patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: t.partition, Records: t.encode(records)}},
	}}}
	harness.Eventually(t, "the broker to open the partition", func() bool {
		answer = harness.Do[*kmsg.ProduceResponse](t.conn, request).Topics[0].Partitions[0]
		return answer.ErrorCode != kerr.NotLeaderForPartition.Code
	})
	return answer
}

// accepts also sees, by the offset, that nothing of a refused batch was stored.
func (t *topic) accepts(records ...record) {
	t.Helper()
	answer := t.send(records...)
	if answer.ErrorCode != 0 {
		t.Fatalf("%s: %v: %s", t.name, kerr.ErrorForCode(answer.ErrorCode), *cmp.Or(answer.ErrorMessage, new("")))
	}
	t.equal("the offset in "+t.name, answer.BaseOffset, t.stored)
	t.stored += int64(len(records))
}

// rejects wants just the records at these indexes to be named, each with a phrase in its reason.
func (t *topic) rejects(reasons map[int32]string, records ...record) {
	t.Helper()
	answer := t.send(records...)
	t.equal("the error from "+t.name, kerr.ErrorForCode(answer.ErrorCode), kerr.InvalidRecord)
	var named []int32
	for i, culprit := range answer.ErrorRecords {
		named = append(named, culprit.RelativeOffset)
		t.says(*culprit.ErrorMessage, fmt.Sprint("record ", culprit.RelativeOffset), reasons[culprit.RelativeOffset])
		if i == 0 {
			t.says(*answer.ErrorMessage, *culprit.ErrorMessage)
		}
	}
	t.equal("the records that "+t.name+" names", named, slices.Sorted(maps.Keys(reasons)))
}

func (t *topic) rejectsOne(reason string, r record) {
	t.Helper()
	t.rejects(map[int32]string{0: reason}, r)
}

// consume returns a topic's first records that are committed.
func (r *registry) consume(name string, count int) (records []*kgo.Record) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), harness.Patience)
	defer cancel()
	client := r.connect(kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	for len(records) < count {
		records = append(records, client.PollRecords(ctx, count-len(records)).Records()...)
		r.must(ctx.Err())
	}
	return records
}
