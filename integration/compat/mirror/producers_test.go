package mirror

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/apps"
	"github.com/quiremq/quire/integration/compat/internal/target"
)

// aborted is the number of every record in an aborted transaction.
const aborted = -1

type partition struct {
	topic string
	index int32
}

func partitionOf(record *kgo.Record) partition { return partition{record.Topic, record.Partition} }

// A record's number is in a header, which a tombstone can have too.
func numbered(p partition, number int) *kgo.Record {
	text := []byte(strconv.Itoa(number))
	return &kgo.Record{Topic: p.topic, Partition: p.index, Value: text, Headers: []kgo.RecordHeader{{Key: "number", Value: text}}}
}

func numberOf(record *kgo.Record) (int, error) {
	if len(record.Headers) != 1 {
		return 0, errors.New("a record has lost its header")
	}
	return strconv.Atoi(string(record.Headers[0].Value))
}

// A table is the latest values of a compacted topic.
type table map[string]string

func (t table) apply(record *kgo.Record) {
	if record.Value == nil {
		delete(t, string(record.Key))
	} else {
		t[string(record.Key)] = string(record.Value)
	}
}

// producers number each partition's records from 0, across clusters. Whatever
// they have numbered when they stop has been acknowledged.
type producers struct {
	plain, transactional, compacted string

	mu     sync.Mutex
	counts map[partition]int
	latest table
}

const partitions = 2

func (p *producers) topics() []string { return []string{p.plain, p.transactional, p.compacted} }

// next returns count more records for each partition of a topic.
func (p *producers) next(topic string, count int) (records []*kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range count * partitions {
		to := partition{topic, int32(i % partitions)}
		number := p.counts[to]
		p.counts[to]++
		record := numbered(to, number)
		if topic == p.compacted {
			// Keys go out of use, so that old values and old tombstones have the last word.
			record.Key = []byte(strconv.Itoa(int(to.index)) + "-" + strconv.Itoa(number/50*10+number%10))
			if number%7 == 0 {
				record.Value = nil
			}
			p.latest.apply(record)
		}
		records = append(records, record)
	}
	return records
}

func (p *producers) written() map[partition]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

func newProducer(t *testing.T, cluster target.Cluster, options ...kgo.Opt) *kgo.Client {
	return cluster.Client(t, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))...)
}

// start writes up to 600 records a second.
func (p *producers) start(t *testing.T, cluster target.Cluster) (stop func()) {
	plain, transactional := newProducer(t, cluster), newProducer(t, cluster, kgo.TransactionalID(p.transactional))
	return apps.Repeat(t, 50*time.Millisecond, func() error {
		ctx := t.Context()
		return errors.Join(
			plain.ProduceSync(ctx, append(p.next(p.plain, 5), p.next(p.compacted, 5)...)...).FirstErr(),
			transact(ctx, transactional, kgo.TryCommit, p.next(p.transactional, 4)...),
			transact(ctx, transactional, kgo.TryAbort, numbered(partition{p.transactional, 0}, aborted)),
		)
	})
}

func transact(ctx context.Context, client *kgo.Client, end kgo.TransactionEndTry, records ...*kgo.Record) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	return client.EndTransaction(ctx, end)
}
