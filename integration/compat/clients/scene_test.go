package clients

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	patience       = 90 * time.Second
	pollWait       = 50 * time.Millisecond
	partitionCount = 4
)

// scene is one scenario's run with one library.
type scene struct {
	*testing.T
	library library
	cluster target.Cluster
	admin   *kadm.Client
	group   string
}

func newScene(t *testing.T, cluster target.Cluster, l library) *scene {
	return &scene{T: t, library: l, cluster: cluster, admin: cluster.Admin(t), group: target.Name("compat")}
}

func (s *scene) start() driver {
	s.Helper()
	return s.library.start(s.T, s.cluster.Addrs)
}

func (s *scene) newTopic() string {
	s.Helper()
	return s.cluster.CreateTopic(s, partitionCount)
}

func (s *scene) subscribe(d driver, topic string, m mode) {
	s.Helper()
	must(s, d.subscribe(subscription{s.group, topic, s.library.protocol, m}))
}

func (s *scene) eventually(what string, holds func() bool) {
	s.Helper()
	harness.EventuallyWithin(s, patience, what, holds)
}

// pairs returns records whose keys and values no other label has. The values sort in order.
func pairs(label string, count int) (all []pair) {
	for i := range count {
		all = append(all, pair{fmt.Sprintf("%s-key-%d", label, i), fmt.Sprintf("%s-%04d", label, i)})
	}
	return all
}

// writer is a franz-go producer that prepares what a library is to read.
type writer struct {
	s     *scene
	topic string
	*kgo.Client
}

func (s *scene) writer(topic string, options ...kgo.Opt) writer {
	s.Helper()
	defaults := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())}
	return writer{s, topic, s.cluster.Client(s, append(defaults, options...)...)}
}

// transactionalWriter keeps a transaction open for longer than a scenario waits for anything.
func (s *scene) transactionalWriter(topic string, options ...kgo.Opt) writer {
	s.Helper()
	return s.writer(topic, append(options, kgo.TransactionalID(target.Name("compat")), kgo.TransactionTimeout(5*patience))...)
}

// write deals the pairs out to all partitions.
func (w writer) write(pairs []pair) []record {
	w.s.Helper()
	var records []*kgo.Record
	for i, p := range pairs {
		records = append(records, toKgo(w.topic, int32(i%partitionCount), p))
	}
	must(w.s, w.ProduceSync(w.s.Context(), records...).FirstErr())
	return mapped(records, fromKgo)
}

// begin opens a transaction with these records in it.
func (w writer) begin(pairs []pair) []record {
	w.s.Helper()
	must(w.s, w.BeginTransaction())
	return w.write(pairs)
}

func (w writer) end(outcome kgo.TransactionEndTry) {
	w.s.Helper()
	must(w.s, w.EndTransaction(w.s.Context(), outcome))
}

func toKgo(topic string, partition int32, p pair) *kgo.Record {
	r := &kgo.Record{Topic: topic, Partition: partition, Key: []byte(p.key)}
	if p.value != null {
		r.Value, r.Headers = []byte(p.value), []kgo.RecordHeader{{Key: echoHeader, Value: []byte(p.value)}}
	}
	return r
}

func fromKgo(r *kgo.Record) record {
	converted := record{r.Partition, r.Offset, r.Timestamp.UnixMilli(), pair{string(r.Key), orNull(r.Value)}, null}
	for _, header := range r.Headers {
		if header.Key == echoHeader {
			converted.echo = string(header.Value)
		}
	}
	return converted
}

func withoutMarkers(records []*kgo.Record) []record {
	return mapped(slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Attrs.IsControl() }), fromKgo)
}

func (s *scene) allRecords(topic string) []record {
	s.Helper()
	return withoutMarkers(s.cluster.Read(s, topic, false))
}

func (s *scene) committedRecords(topic string) []record {
	s.Helper()
	return withoutMarkers(s.cluster.Read(s, topic, true))
}

func (s *scene) poll(d driver) []record {
	s.Helper()
	records, err := d.poll()
	must(s, err)
	return records
}

// consume demands exactly these records next, in each partition's order.
func (s *scene) consume(d driver, wanted []record) {
	s.Helper()
	var got []record
	defer func() { want(s, "records consumed", byPartition(got), byPartition(wanted)) }()
	s.eventually(fmt.Sprint(len(wanted), " records"), func() bool {
		got = append(got, s.poll(d)...)
		return len(got) >= len(wanted)
	})
}

func byPartition(records []record) []record {
	return slices.SortedStableFunc(slices.Values(records), func(a, b record) int { return cmp.Compare(a.partition, b.partition) })
}

// positionAfter returns the offsets that a group commits once it has handled the records.
func positionAfter(records []record) map[int32]int64 {
	position := map[int32]int64{}
	for _, r := range records {
		position[r.partition] = r.offset + 1
	}
	return position
}

// groupPosition returns the group's committed offsets.
func (s *scene) groupPosition(topic string) map[int32]int64 {
	s.Helper()
	offsets, err := s.admin.FetchOffsets(s.Context(), s.group)
	must(s, errors.Join(err, offsets.Error()))
	position := map[int32]int64{}
	for partition, o := range offsets[topic] {
		if o.At >= 0 {
			position[partition] = o.At
		}
	}
	return position
}

func mapped[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func want[Value any](tb testing.TB, what string, got, wanted Value) {
	tb.Helper()
	if !reflect.DeepEqual(got, wanted) {
		tb.Fatalf("%s:\n got %v\nwant %v", what, got, wanted)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
