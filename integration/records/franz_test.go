package records

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

func (tp *topic) client(options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(tp.addr), kgo.DefaultProduceTopic(tp.name))...))
	tp.t.Cleanup(client.Close)
	return client
}

func (tp *topic) patiently() context.Context {
	ctx, cancel := context.WithTimeout(tp.t.Context(), harness.Patience)
	tp.t.Cleanup(cancel)
	return ctx
}

func (tp *topic) send(client *kgo.Client, records ...*kgo.Record) {
	tp.t.Helper()
	if err := client.ProduceSync(tp.patiently(), records...).FirstErr(); err != nil {
		tp.t.Fatal(err)
	}
}

func (tp *topic) poll(client *kgo.Client, count int) []*kgo.Record {
	tp.t.Helper()
	var records []*kgo.Record
	for ctx := tp.patiently(); len(records) < count; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			tp.t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	want(tp.t, "the records consumed", len(records), count)
	return records
}

// consume reads a topic of count records from its start.
func (tp *topic) consume(count int) []*kgo.Record {
	tp.t.Helper()
	client := tp.client(kgo.ConsumeTopics(tp.name))
	defer client.Close()
	return tp.poll(client, count)
}

func TestFranzGoGetsBackKeysHeadersNullsAndTimesUnderEveryCodec(t *testing.T) {
	b := start(t)
	for id, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		sent := []*kgo.Record{
			{Key: []byte("key"), Value: []byte(strings.Repeat("compressible ", 20_000))},
			{Key: []byte("tombstone")},
			{Key: []byte{}, Value: []byte{}},
			{Value: []byte("v"), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}},
		}
		for i, r := range sent {
			r.Timestamp = time.UnixMilli(base - int64(i))
		}
		tp := b.createTopic(1)
		tp.send(tp.client(kgo.ProducerBatchCompression(codec)), sent...)
		want(t, "the stored codec", tp.stored(0)[0].Attributes&codecMask, int16(id))
		for i, got := range tp.consume(len(sent)) {
			want(t, "the offset and time", []int64{got.Offset, got.Timestamp.UnixMilli()}, []int64{int64(i), base - int64(i)})
			want(t, "the key and value", [][]byte{got.Key, got.Value}, [][]byte{sent[i].Key, sent[i].Value})
			want(t, "the headers", fmt.Sprintf("%#v", append([]kgo.RecordHeader(nil), got.Headers...)), fmt.Sprintf("%#v", sent[i].Headers))
			want(t, "idempotent by default", got.ProducerID >= 0, true)
		}
	}
}

func TestFranzGoSendsRequestsOfManyMegabytes(t *testing.T) {
	tp := start(t).createTopic(16)
	sent := make([]*kgo.Record, 16)
	for i := range sent {
		sent[i] = &kgo.Record{Partition: int32(i), Value: make([]byte, 900<<10)}
		must(rand.Read(sent[i].Value))
	}
	tp.send(tp.client(kgo.RecordPartitioner(kgo.ManualPartitioner())), sent...)
	for _, got := range tp.consume(len(sent)) {
		want(t, "the value is the same", string(got.Value) == string(sent[got.Partition].Value), true)
	}
}

func TestFranzGoLosesAndRepeatsNothingWhileTheBrokerRestarts(t *testing.T) {
	const rounds, perRound, keys = 3, 3000, 10
	tp := start(t).createTopic(4)
	// Only to spare the test the client's pauses after a lost connection.
	impatient := []kgo.Opt{kgo.MetadataMinAge(20 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond })}
	producer, consumer := tp.client(impatient...), tp.client(append(impatient, kgo.ConsumeTopics(tp.name))...)

	next := make(map[string]int)
	for round := range rounds {
		outcomes := make(chan error, perRound)
		for i := round * perRound; i < (round+1)*perRound; i++ {
			record := kgo.KeyStringRecord(strconv.Itoa(i%keys), strconv.Itoa(i/keys))
			producer.Produce(t.Context(), record, func(_ *kgo.Record, err error) { outcomes <- err })
		}
		tp.restart()
		for _, r := range tp.poll(consumer, perRound) {
			if string(r.Value) != strconv.Itoa(next[string(r.Key)]) {
				t.Fatalf("key %s has value %s, want %d", r.Key, r.Value, next[string(r.Key)])
			}
			next[string(r.Key)]++
		}
		for range perRound {
			must(0, <-outcomes)
		}
	}
	tp.consume(rounds * perRound)
}

func TestFranzGoStartsAtAnOffsetOrATime(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, timed([]int64{0, 10, 20, 30}, codecs["snappy"]))
	for _, from := range []kgo.Offset{kgo.NewOffset().At(2), kgo.NewOffset().AtEnd().Relative(-2), kgo.NewOffset().AfterMilli(base + 15)} {
		client := tp.client(kgo.ConsumeTopics(tp.name), kgo.ConsumeResetOffset(from))
		want(t, "the first offset", tp.poll(client, 2)[0].Offset, 2)
	}
}
