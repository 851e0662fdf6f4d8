package kafkacompat

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/protocol"
)

// startProducing sends the first batch to partition 0 of "t", the next to 1, and so on.
func startProducing(t *testing.T, b *Broker, batches ...[]byte) protocol.Pending {
	asked := kmsg.ProduceRequestTopic{Topic: "t"}
	for i, records := range batches {
		asked.Partitions = append(asked.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: records})
	}
	req := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{asked}}
	return b.produce(t.Context(), new(protocol.Call), req)
}

func producedBy(pending protocol.Pending) []kmsg.ProduceResponseTopicPartition {
	return pending.Reply().Body.(*kmsg.ProduceResponse).Topics[0].Partitions
}

func mustProduce(t *testing.T, b *Broker, batches ...[]byte) (firstOffset int64) {
	t.Helper()
	pending := startProducing(t, b, batches...)
	<-pending.Done()
	got := producedBy(pending)
	for _, p := range got {
		if p.ErrorCode != 0 {
			t.Errorf("partition %d: %s", p.Partition, *p.ErrorMessage)
		}
	}
	return got[0].BaseOffset
}

func TestAtTheDeadlineOnlyUnconfirmedBatchesTimeOutAndTheyGoOn(t *testing.T) {
	b, store := newStoringBroker(t, 2, nil)
	store.stall(true)
	pending := startProducing(t, b, batchOfOne(10), []byte("no batch"))
	got := producedBy(pending)
	if got[0].ErrorCode != kerr.RequestTimedOut.Code || got[0].BaseOffset != -1 || got[1].ErrorCode != kerr.InvalidRecord.Code {
		t.Errorf("got %+v", got)
	}
	store.stall(false)
	<-pending.Done()
	if offset := mustProduce(t, b, batchOfOne(10)); offset != 1 || pending.Deadline().IsZero() {
		t.Errorf("the next batch is at %d, and the deadline was %v", offset, pending.Deadline())
	}
}

func TestProduceDeadlines(t *testing.T) {
	now := time.Unix(1e9, 0)
	for millis, want := range map[int32]time.Duration{-1: implicitTimeout, 0: implicitTimeout, 1: time.Second, 30_000: 30 * time.Second} {
		if got := produceDeadline(&kmsg.ProduceRequest{Acks: 1, TimeoutMillis: millis}, now).Sub(now); got != want {
			t.Errorf("%d ms counts as %v, want %v", millis, got, want)
		}
	}
	if got := produceDeadline(&kmsg.ProduceRequest{TimeoutMillis: 1000}, now); !got.IsZero() {
		t.Errorf("a request that wants no reply is due at %v", got)
	}
}

func TestRecodedBatchesHoldTheirBudgetUntilWrittenAndMayExceedItTogether(t *testing.T) {
	const budget = 1000
	b, store := newStoringBroker(t, 20, map[string]string{"compression.type": "snappy"})
	b.recodeBudget = buffer.NewBudget(budget)
	store.stall(true)
	pending := startProducing(t, b, batchOfOne(5000))
	if b.recodeBudget.TryAcquire(budget) {
		t.Fatal("a batch under way holds no budget")
	}
	store.stall(false)
	<-pending.Done()

	batches := make([][]byte, 20)
	for i := range batches {
		batches[i] = batchOfOne(5000)
	}
	if mustProduce(t, b, batches...); !b.recodeBudget.TryAcquire(budget) {
		t.Fatal("some of the budget was not returned")
	}
}
