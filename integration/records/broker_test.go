package records

import (
	"crypto/rand"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// The versions that tests use unless they are about versions: the newest that
// name topics by name.
const (
	produceVersion     = 12
	fetchVersion       = 12
	listOffsetsVersion = 11
)

// The timestamps that stand for a place in the log.
const (
	latest   = -1
	earliest = -2
)

// broker is a node, and a raw connection to it.
type broker struct {
	t           *testing.T
	addr        string
	conn        *harness.Conn
	restartNode func()
}

func (b *broker) dial() *harness.Conn { return harness.Dial(b.t, b.addr) }

func (b *broker) restart() {
	b.restartNode()
	b.conn = b.dial()
}

func (b *broker) apiVersions(version int16) *kmsg.ApiVersionsResponse {
	b.t.Helper()
	return harness.Do[*kmsg.ApiVersionsResponse](b.conn, apiVersionsRequest(version))
}

func apiVersionsRequest(version int16) *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.Version, req.ClientSoftwareName, req.ClientSoftwareVersion = version, "records-test", "1.0"
	return req
}

// advertised returns the versions of a request that the broker says it serves.
func (b *broker) advertised(key kmsg.Key) []int16 {
	b.t.Helper()
	var versions []int16
	for _, api := range b.apiVersions(0).ApiKeys {
		for v := api.MinVersion; api.ApiKey == key.Int16() && v <= api.MaxVersion; v++ {
			versions = append(versions, v)
		}
	}
	if len(versions) == 0 {
		b.t.Fatalf("%s is not advertised", key.Name())
	}
	return versions
}

// topic makes requests about partition 0, unless it says otherwise.
type topic struct {
	*broker
	name string
	id   [16]byte
}

// createTopic takes settings as key, value, and so on.
func (b *broker) createTopic(partitions int32, settings ...string) *topic {
	b.t.Helper()
	return b.createNamedTopic("records-"+rand.Text(), partitions, settings...)
}

func (b *broker) createNamedTopic(name string, partitions int32, settings ...string) *topic {
	b.t.Helper()
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for pair := range slices.Chunk(settings, 2) {
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{spec}}
	created := harness.Do[*kmsg.CreateTopicsResponse](b.conn, req).Topics[0]
	wantCode(b.t, "creating a topic", created.ErrorCode, nil)
	return &topic{broker: b, name: name, id: created.TopicID}
}

func (tp *topic) metadata() kmsg.MetadataResponseTopic {
	tp.t.Helper()
	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &tp.name}}}
	return harness.Do[*kmsg.MetadataResponse](tp.conn, req).Topics[0]
}

func (tp *topic) leaderEpoch() int32 { return tp.metadata().Partitions[0].LeaderEpoch }

// produceRequest sends the first batch to partition 0, the next to 1, and so on.
func (tp *topic) produceRequest(version int16, batches ...[]byte) *kmsg.ProduceRequest {
	asked := kmsg.ProduceRequestTopic{Topic: tp.name, TopicID: tp.id}
	for i, records := range batches {
		asked.Partitions = append(asked.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: records})
	}
	return &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{asked}}
}

func (tp *topic) produceWith(req *kmsg.ProduceRequest) []kmsg.ProduceResponseTopicPartition {
	tp.t.Helper()
	return harness.Do[*kmsg.ProduceResponse](tp.conn, req).Topics[0].Partitions
}

func (tp *topic) produce(batch []byte) kmsg.ProduceResponseTopicPartition {
	tp.t.Helper()
	return tp.produceWith(tp.produceRequest(produceVersion, batch))[0]
}

func (tp *topic) appendAt(offset int64, batch []byte) {
	tp.t.Helper()
	got := tp.produce(batch)
	wantCode(tp.t, "producing", got.ErrorCode, nil)
	want(tp.t, "the base offset", got.BaseOffset, offset)
}

func (tp *topic) refuse(what string, batch []byte, code *kerr.Error) {
	tp.t.Helper()
	got := tp.produce(batch)
	wantCode(tp.t, what, got.ErrorCode, code)
	want(tp.t, what+": the base offset", got.BaseOffset, -1)
}

// fetchRequest reads partition 0 from the first offset, 1 from the next, and so
// on, without waiting.
func (tp *topic) fetchRequest(version int16, offsets ...int64) *kmsg.FetchRequest {
	asked := kmsg.FetchRequestTopic{Topic: tp.name, TopicID: tp.id}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		asked.Partitions = append(asked.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.Topics = version, 1, []kmsg.FetchRequestTopic{asked}
	return req
}

// forever is longer than the harness waits for any reply.
const forever = 600_000

func (tp *topic) longPoll(offsets ...int64) *kmsg.FetchRequest {
	req := tp.fetchRequest(fetchVersion, offsets...)
	req.MaxWaitMillis = forever
	return req
}

func (tp *topic) fetchWith(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	tp.t.Helper()
	resp := harness.Do[*kmsg.FetchResponse](tp.conn, req)
	wantCode(tp.t, "fetching", resp.ErrorCode, nil)
	return resp.Topics[0].Partitions
}

func (tp *topic) fetch(offset int64) kmsg.FetchResponseTopicPartition {
	tp.t.Helper()
	return tp.fetchWith(tp.fetchRequest(fetchVersion, offset))[0]
}

// stored returns the batches from an offset on.
func (tp *topic) stored(offset int64) []kmsg.RecordBatch {
	tp.t.Helper()
	var batches []kmsg.RecordBatch
	for {
		got := tp.fetch(offset)
		wantCode(tp.t, "fetching", got.ErrorCode, nil)
		if offset == got.HighWatermark {
			return batches
		}
		if len(got.RecordBatches) == 0 {
			tp.t.Fatalf("no records at %d, below the high watermark %d", offset, got.HighWatermark)
		}
		batches = append(batches, splitBatches(tp.t, got.RecordBatches)...)
		last := batches[len(batches)-1]
		offset = last.FirstOffset + int64(last.LastOffsetDelta) + 1
	}
}

func (tp *topic) listOffsetsRequest(version int16, timestamp int64) *kmsg.ListOffsetsRequest {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Timestamp = timestamp
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.Topics = version, []kmsg.ListOffsetsRequestTopic{{Topic: tp.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	return req
}

func (tp *topic) listOffsetWith(req *kmsg.ListOffsetsRequest) kmsg.ListOffsetsResponseTopicPartition {
	tp.t.Helper()
	return harness.Do[*kmsg.ListOffsetsResponse](tp.conn, req).Topics[0].Partitions[0]
}

func (tp *topic) listOffset(timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	tp.t.Helper()
	got := tp.listOffsetWith(tp.listOffsetsRequest(listOffsetsVersion, timestamp))
	wantCode(tp.t, "listing offsets", got.ErrorCode, nil)
	return got
}

func (tp *topic) wantEnd(offset int64) {
	tp.t.Helper()
	want(tp.t, "the end offset", tp.listOffset(latest).Offset, offset)
}

func (tp *topic) epochEnd(version int16, currentEpoch, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	tp.t.Helper()
	return harness.Do[*kmsg.OffsetForLeaderEpochResponse](tp.conn, &kmsg.OffsetForLeaderEpochRequest{
		Version: version, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic:      tp.name,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: currentEpoch, LeaderEpoch: epoch}},
		}},
	}).Topics[0].Partitions[0]
}

// createExpiredTopic returns a topic whose records, which fill sends, have all
// been deleted by retention. The broker must check retention often.
func (b *broker) createExpiredTopic(fill func(*topic)) *topic {
	b.t.Helper()
	tp := b.createTopic(1, "retention.ms", "1", "segment.ms", "1")
	fill(tp)
	end := tp.listOffset(latest).Offset
	harness.Eventually(b.t, "retention to empty the partition", func() bool { return tp.listOffset(earliest).Offset == end })
	return tp
}

var eagerRetention = []string{"log.retention.check.interval.ms", "20"}

func want[T any](t *testing.T, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("%s: got %#v, want %#v", what, got, expected)
	}
}

// wantCode takes nil for success.
func wantCode(t *testing.T, what string, got int16, expected *kerr.Error) {
	t.Helper()
	if actual := kerr.TypedErrorForCode(got); actual != expected {
		t.Errorf("%s: got %v, want %v", what, actual, expected)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
