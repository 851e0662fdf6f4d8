package kafkacompat

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
	"github.com/quiremq/quire/internal/settings"
)

// countingBookie also lets a test act before a read, and hold adds back.
type countingBookie struct {
	entry.Bookie
	reads      atomic.Int32
	beforeRead atomic.Pointer[func() error] // is called once

	mu      sync.Mutex
	stalled bool
	held    []func()
}

func (b *countingBookie) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	b.reads.Add(1)
	if before := b.beforeRead.Swap(nil); before != nil {
		if err := (*before)(); err != nil {
			return nil, err
		}
	}
	return b.Bookie.Read(ctx, read)
}

func (b *countingBookie) Add(add entry.Add, waiter entry.AddWaiter) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.stalled {
		return b.Bookie.Add(add, waiter)
	}
	b.held = append(b.held, func() {
		if err := b.Bookie.Add(add, waiter); err != nil {
			go waiter.Added(add.Entry.ID, err)
		}
	})
	return nil
}

func (b *countingBookie) stall(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, add := range b.held {
		add()
	}
	b.stalled, b.held = on, nil
}

// newStoringBroker returns a broker with one real bookie and the topic "t".
func newStoringBroker(t testing.TB, partitions int32, overrides map[string]string) (*Broker, *countingBookie) {
	return newCachingBroker(t, partitions, overrides, 0)
}

func newCachingBroker(t testing.TB, partitions int32, overrides map[string]string, cacheBytes int64) (*Broker, *countingBookie) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	meta, log := metatest.New(t), zap.NewNop()
	store, err := bookie.Open(bookie.Config{
		FS: simdisk.New(1), Dir: "/bookie", Cluster: meta.View().ClusterID(), Log: log,
		Metadata: func() bookie.MetadataView { return meta.View() }, MemoryBytes: 32 << 20,
	})
	must(err)
	session, err := meta.Register(t.Context(), &metapb.Node{Id: 1, Broker: true, Bookie: store.ID()})
	must(err)
	_, err = meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "t", Partitions: partitions})
	must(err)
	defaults, err := settings.NewBroker(overrides)
	must(err)

	counted := &countingBookie{Bookie: store}
	ledgers := ledger.NewClient(ledger.Config{
		Meta: meta, Session: session, Log: log, CacheBytes: cacheBytes, Bookies: func(entry.BookieID) entry.Bookie { return counted },
	})
	manager := partition.NewManager(partition.Config{Meta: meta, Session: session, Ledgers: ledgers, Settings: defaults, Log: log})
	t.Cleanup(func() {
		counted.stall(false)
		err := manager.Close(context.Background())
		ledgers.Close()
		must(errors.Join(err, store.Close()))
	})
	return New(Config{Meta: meta, Session: session, Partitions: manager, Settings: defaults, FetchBudgetBytes: 1 << 20, Log: log}), counted
}

func batchOfOne(valueBytes int) []byte {
	record := kmsg.Record{Value: make([]byte, valueBytes)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	header := kmsg.RecordBatch{
		Magic: 2, ProducerID: -1, FirstTimestamp: now, MaxTimestamp: now, NumRecords: 1, Records: record.AppendTo(nil),
	}
	b := header.AppendTo(nil)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func TestANearlyFullReplyStopsReadingBatchesThatItCannotTake(t *testing.T) {
	const partitions = 50
	b, store := newStoringBroker(t, partitions, nil)
	produced, asked := kmsg.ProduceRequestTopic{Topic: "t"}, kmsg.FetchRequestTopic{Topic: "t"}
	for i := range int32(partitions) {
		produced.Partitions = append(produced.Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: batchOfOne(1000)})
		asked.Partitions = append(asked.Partitions, kmsg.FetchRequestTopicPartition{Partition: i, PartitionMaxBytes: 1 << 20})
	}
	call := new(protocol.Call)
	<-b.produce(t.Context(), call, &kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{produced}}).Done()

	f := b.readFetch(t.Context(), call, &kmsg.FetchRequest{Version: 6, MaxBytes: 2500, Topics: []kmsg.FetchRequestTopic{asked}}, false)
	defer f.release()
	if reads := store.reads.Load(); len(f.batches) != 2 || reads > 2+freeMisses+1 {
		t.Fatalf("a reply with %d batches took %d reads", len(f.batches), reads)
	}
	if last := f.resp.Topics[0].Partitions[partitions-1]; last.ErrorCode != 0 || last.HighWatermark != 1 {
		t.Fatalf("a partition that was not read has %+v", last)
	}
}
