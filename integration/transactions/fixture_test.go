// Package transactions tests transactions through raw requests and real clients.
package transactions

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

const (
	topic = "payments"
	group = "billing"

	uncommitted, committed int8 = 0, 1
)

// flow is the request versions of one of the two protocols.
type flow struct {
	name                       string
	produce, offsetCommit, end int16
	implicit                   bool
}

var (
	oldFlow  = flow{name: "old flow", produce: 9, offsetCommit: 3, end: 3}
	version2 = flow{name: "version 2", produce: 12, offsetCommit: 5, end: 5, implicit: true}
)

func eachFlow(t *testing.T, test func(*testing.T, flow)) {
	for _, f := range []flow{oldFlow, version2} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

// cluster sends each request to the broker that it is for.
type cluster struct {
	t     *testing.T
	seeds []string
	conns map[string]*harness.Conn
	// avoid is a paused node, which requests wait to be moved away from.
	avoid int32
}

func start(t *testing.T, options ...quiretest.Option) *cluster {
	t.Helper()
	return connect(t, 1, quiretest.Start(t, options...).Addr())
}

func connect(t *testing.T, partitions int32, seeds ...string) *cluster {
	t.Helper()
	c := &cluster{t: t, seeds: seeds}
	c.reconnect()
	_, err := kadm.NewClient(c.newClient()).CreateTopic(c.patiently(), partitions, -1, map[string]*string{"segment.bytes": new("1048576")}, topic)
	check(t, err)
	return c
}

func (c *cluster) reconnect() { c.conns = map[string]*harness.Conn{} }

func (c *cluster) newClient(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.seeds...), kgo.MetadataMinAge(10*time.Millisecond))...)
	check(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) patiently() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) conn(host string, port int32) *harness.Conn {
	return c.dial(net.JoinHostPort(host, strconv.Itoa(int(port))))
}

func (c *cluster) dial(addr string) *harness.Conn {
	if c.conns[addr] == nil {
		c.conns[addr] = harness.Dial(c.t, addr)
	}
	return c.conns[addr]
}

func (c *cluster) findCoordinator(keyType int8, key string) (found kmsg.FindCoordinatorResponseCoordinator) {
	c.t.Helper()
	harness.Eventually(c.t, key+" has a coordinator", func() bool {
		req := &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: keyType, CoordinatorKeys: []string{key}}
		found = harness.Do[*kmsg.FindCoordinatorResponse](c.dial(c.seeds[0]), req).Coordinators[0]
		return found.ErrorCode == 0 && found.NodeID != c.avoid
	})
	return found
}

func (c *cluster) coordinator(keyType int8, key string) *harness.Conn {
	found := c.findCoordinator(keyType, key)
	return c.conn(found.Host, found.Port)
}

func (c *cluster) metadata() *kmsg.MetadataResponse {
	return harness.Do[*kmsg.MetadataResponse](c.dial(c.seeds[0]), &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}})
}

func (c *cluster) findOwner(partition int32) (owner kmsg.MetadataResponseBroker) {
	c.t.Helper()
	harness.Eventually(c.t, "the partition has an owner", func() bool {
		resp := c.metadata()
		i := slices.IndexFunc(resp.Brokers, func(b kmsg.MetadataResponseBroker) bool {
			return b.NodeID == resp.Topics[0].Partitions[partition].Leader
		})
		if i >= 0 {
			owner = resp.Brokers[i]
		}
		return i >= 0 && owner.NodeID != c.avoid
	})
	return owner
}

func (c *cluster) owner(partition int32) *harness.Conn {
	owner := c.findOwner(partition)
	return c.conn(owner.Host, owner.Port)
}

// settled repeats a request for as long as its code is one that clients retry.
func (c *cluster) settled(ask func() int16) (code int16) {
	c.t.Helper()
	harness.Eventually(c.t, "the request gets a final answer", func() bool {
		code = ask()
		err := kerr.ErrorForCode(code)
		return !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions)
	})
	return code
}

// producer is a transactional producer that does only what it is told.
type producer struct {
	*cluster
	flow
	transactionalID string
	timeoutMs       int32
	id              int64
	epoch           int16
	sequences       map[int32]int32
}

func (c *cluster) producer(f flow, name string) *producer {
	return c.producerWithTimeout(f, name, 600_000)
}

func (c *cluster) producerWithTimeout(f flow, name string, timeoutMs int32) *producer {
	c.t.Helper()
	p := &producer{cluster: c, flow: f, transactionalID: name, timeoutMs: timeoutMs, id: -1, epoch: -1}
	wantCode(c.t, "InitProducerId", c.settled(func() int16 { return p.init(5) }), nil)
	return p
}

// clone returns the producer as it is now, to send what comes late.
func (p *producer) clone() *producer {
	late := *p
	late.sequences = maps.Clone(p.sequences)
	return &late
}

func (p *producer) init(version int16) int16 {
	resp := harness.Do[*kmsg.InitProducerIDResponse](p.coordinator(1, p.transactionalID), &kmsg.InitProducerIDRequest{
		Version: version, TransactionalID: &p.transactionalID, TransactionTimeoutMillis: p.timeoutMs, ProducerID: p.id, ProducerEpoch: p.epoch,
	})
	if resp.ErrorCode == 0 {
		p.id, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
	}
	return resp.ErrorCode
}

func (p *producer) addPartitions(version int16, partitions ...int32) (codes []int16) {
	resp := harness.Do[*kmsg.AddPartitionsToTxnResponse](p.coordinator(1, p.transactionalID), &kmsg.AddPartitionsToTxnRequest{
		Version: version, TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
	})
	for _, partition := range resp.Topics[0].Partitions {
		codes = append(codes, partition.ErrorCode)
	}
	return codes
}

func (p *producer) addOffsets(version int16) int16 {
	return harness.Do[*kmsg.AddOffsetsToTxnResponse](p.coordinator(1, p.transactionalID), &kmsg.AddOffsetsToTxnRequest{
		Version: version, TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group,
	}).ErrorCode
}

func (p *producer) produceRequest(partition, sequence int32, value string) *kmsg.ProduceRequest {
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	raw := (&kmsg.RecordBatch{
		Magic: 2, Attributes: 0x10, FirstTimestamp: now, MaxTimestamp: now, ProducerID: p.id, ProducerEpoch: p.epoch,
		FirstSequence: sequence, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{
		Version: p.produce, TransactionID: &p.transactionalID, Acks: -1, TimeoutMillis: 30_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: raw}}}},
	}
}

// send writes one record, without adding its partition.
func (p *producer) send(partition int32, value string) (offset int64, code int16) {
	result := harness.Do[*kmsg.ProduceResponse](p.owner(partition), p.produceRequest(partition, p.sequences[partition], value)).Topics[0].Partitions[0]
	if result.ErrorCode == 0 {
		p.sequences[partition]++
	}
	return result.BaseOffset, result.ErrorCode
}

// write is what the flow takes to get one record into the transaction.
func (p *producer) write(partition int32, value string) (offset int64) {
	p.t.Helper()
	if !p.implicit {
		wantCode(p.t, "AddPartitionsToTxn", p.settled(func() int16 { return p.addPartitions(3, partition)[0] }), nil)
	}
	wantCode(p.t, "Produce", p.settled(func() (code int16) {
		offset, code = p.send(partition, value)
		return code
	}), nil)
	return offset
}

// sendOffset commits an offset of partition 0, without adding the group.
func (p *producer) sendOffset(offset int64) int16 {
	return harness.Do[*kmsg.TxnOffsetCommitResponse](p.coordinator(0, group), &kmsg.TxnOffsetCommitRequest{
		Version: p.offsetCommit, TransactionalID: p.transactionalID, Group: group, ProducerID: p.id, ProducerEpoch: p.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (p *producer) writeOffset(offset int64) {
	p.t.Helper()
	if !p.implicit {
		wantCode(p.t, "AddOffsetsToTxn", p.settled(func() int16 { return p.addOffsets(3) }), nil)
	}
	wantCode(p.t, "TxnOffsetCommit", p.settled(func() int16 { return p.sendOffset(offset) }), nil)
}

func (p *producer) sendEnd(version int16, commit bool) int16 {
	resp := harness.Do[*kmsg.EndTxnResponse](p.coordinator(1, p.transactionalID), &kmsg.EndTxnRequest{
		Version: version, TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	})
	if resp.ErrorCode == 0 && version >= 5 {
		p.id, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
	}
	return resp.ErrorCode
}

// decide returns once the outcome is acknowledged. Its markers may follow.
func (p *producer) decide(commit bool) {
	p.t.Helper()
	wantCode(p.t, "EndTxn", p.settled(func() int16 { return p.sendEnd(p.end, commit) }), nil)
}

// finish returns once the markers are written.
func (p *producer) finish(commit bool) {
	p.t.Helper()
	p.decide(commit)
	p.awaitState(map[bool]string{true: "CompleteCommit", false: "CompleteAbort"}[commit])
}

func (p *producer) describe() kmsg.DescribeTransactionsResponseTransactionState {
	return harness.Do[*kmsg.DescribeTransactionsResponse](p.coordinator(1, p.transactionalID),
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.transactionalID}}).TransactionStates[0]
}

func (p *producer) awaitState(state string) {
	p.t.Helper()
	harness.Eventually(p.t, "the transaction is in state "+state, func() bool { return p.describe().State == state })
}

func fetchRequest(partition int32, offset int64, isolation int8, maxBytes int32) *kmsg.FetchRequest {
	req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, maxBytes
	req.Version, req.IsolationLevel = 12, isolation
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	return req
}

func (c *cluster) fetch(partition int32, offset int64, isolation int8, maxBytes int32) (result kmsg.FetchResponseTopicPartition) {
	c.t.Helper()
	wantCode(c.t, "Fetch", c.settled(func() int16 {
		result = harness.Do[*kmsg.FetchResponse](c.owner(partition), fetchRequest(partition, offset, isolation, maxBytes)).Topics[0].Partitions[0]
		return result.ErrorCode
	}), nil)
	return result
}

func batchesOf(t *testing.T, p kmsg.FetchResponseTopicPartition) (batches []kmsg.RecordBatch) {
	t.Helper()
	for raw := p.RecordBatches; len(raw) > 0; {
		var b kmsg.RecordBatch
		check(t, b.ReadFrom(raw))
		batches, raw = append(batches, b), raw[12+b.Length:]
	}
	return batches
}

// visible returns what a consumer of committed records gets from a partition, once no transaction is open in it.
func (c *cluster) visible(partition int32) (values []string) {
	c.t.Helper()
	var fetched kmsg.FetchResponseTopicPartition
	harness.Eventually(c.t, "no transaction is open", func() bool {
		fetched = c.fetch(partition, 0, committed, 16<<20)
		return fetched.LastStableOffset == fetched.HighWatermark
	})
	processed, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{IsolationLevel: kgo.ReadCommitted()}, &fetched, kgo.DefaultDecompressor(), nil)
	check(c.t, processed.Err)
	for _, r := range processed.Records {
		values = append(values, string(r.Value))
	}
	return values
}

// cursor returns the group's offset in partition 0.
func (c *cluster) cursor(requireStable bool) (offset int64, code int16) {
	resp := harness.Do[*kmsg.OffsetFetchResponse](c.coordinator(0, group), &kmsg.OffsetFetchRequest{
		Version: 7, Group: group, RequireStable: requireStable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	})
	if resp.ErrorCode != 0 {
		return -1, resp.ErrorCode
	}
	return resp.Topics[0].Partitions[0].Offset, resp.Topics[0].Partitions[0].ErrorCode
}

func (c *cluster) stableCursor() (offset int64) {
	c.t.Helper()
	wantCode(c.t, "OffsetFetch", c.settled(func() (code int16) {
		offset, code = c.cursor(true)
		return code
	}), nil)
	return offset
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantCode(t *testing.T, what string, code int16, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
