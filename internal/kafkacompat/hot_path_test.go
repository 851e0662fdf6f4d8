package kafkacompat

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

// hotPath writes a batch to each of some partitions, and fetches those batches.
type hotPath struct {
	tb      testing.TB
	broker  *Broker
	call    protocol.Call
	produce kmsg.ProduceRequest
	fetch   kmsg.FetchRequest
}

const cacheBytes = 16 << 20

func newHotPath(tb testing.TB, partitions int32, cacheBytes int64) *hotPath {
	h := &hotPath{
		tb:      tb,
		produce: kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: "t"}}},
		fetch:   kmsg.FetchRequest{Version: 12, MaxBytes: 1 << 20, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{{Topic: "t"}}},
	}
	h.broker, _ = newCachingBroker(tb, partitions, nil, cacheBytes)
	for i := range partitions {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.PartitionMaxBytes = i, 1<<20
		h.fetch.Topics[0].Partitions = append(h.fetch.Topics[0].Partitions, asked)
		h.produce.Topics[0].Partitions = append(h.produce.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: batchOfOne(100)})
	}
	h.read() // From now on new entries are cached.
	h.write()
	return h
}

func (h *hotPath) write() {
	for _, p := range h.produce.Topics[0].Partitions {
		clear(p.Records[:8]) // The broker has stamped its offset here.
	}
	pending := h.broker.produce(h.tb.Context(), &h.call, &h.produce)
	<-pending.Done()
	for i, p := range producedBy(pending) {
		if p.ErrorCode != 0 {
			h.tb.Fatal(*p.ErrorMessage)
		}
		h.fetch.Topics[0].Partitions[i].FetchOffset = p.BaseOffset
	}
}

// read returns the number of pieces in the reply.
func (h *hotPath) read() int {
	reply := h.broker.fetch(h.tb.Context(), &h.call, &h.fetch)
	defer reply.Release()
	return len(reply.Segments)
}

// leastAllocations takes the best of several tries, since a pool may drop a buffer at any time.
func leastAllocations(f func()) float64 {
	least := testing.AllocsPerRun(1, f)
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, f))
	}
	return least
}

func TestTheHotPathsAllocateLittle(t *testing.T) {
	const partitions = 100
	// A cache that is still filling would add its own allocations to a write's.
	writeOne, writeMany := newHotPath(t, 1, 0), newHotPath(t, partitions, 0)
	one, many := newHotPath(t, 1, cacheBytes), newHotPath(t, partitions, cacheBytes)
	if pieces := many.read(); pieces != 2*partitions+1 {
		t.Fatalf("the reply has %d pieces", pieces)
	}
	for name, tc := range map[string]struct {
		one, many                func()
		forRequest, forPartition float64
	}{
		"Produce":    {writeOne.write, writeMany.write, 12, 1.5},
		"tail Fetch": {func() { one.read() }, func() { many.read() }, 22, 1.5},
	} {
		first := leastAllocations(tc.one)
		if each := (leastAllocations(tc.many) - first) / (partitions - 1); first > tc.forRequest || each > tc.forPartition {
			t.Errorf("%s allocates %v times, and %.1f more for each further partition", name, first, each)
		}
	}
}

func BenchmarkProduce(b *testing.B) {
	h := newHotPath(b, 16, 0)
	b.ReportAllocs()
	for b.Loop() {
		h.write()
	}
}

func BenchmarkTailFetch(b *testing.B) {
	h := newHotPath(b, 16, cacheBytes)
	b.ReportAllocs()
	for b.Loop() {
		h.read()
	}
}
