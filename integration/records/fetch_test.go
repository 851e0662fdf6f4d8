package records

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

const readCommitted = 1

func TestEveryVersionOfFetch(t *testing.T) {
	tp := start(t).createTopic(3)
	tp.produceWith(tp.produceRequest(produceVersion, counted(2), sized(20_000), counted(1)))
	tp.appendAt(2, counted(3))
	for _, version := range tp.advertised(kmsg.Fetch) {
		got, what := tp.fetchWith(tp.fetchRequest(version, 0, 0, 1)), fmt.Sprintf("version %d", version)
		want(t, what, [][]int64{baseOffsets(t, got[0]), baseOffsets(t, got[1]), baseOffsets(t, got[2])}, [][]int64{{0, 2}, {0}, nil})
		want(t, what+": the high watermarks", []int64{got[0].HighWatermark, got[1].HighWatermark, got[2].HighWatermark}, []int64{5, 1, 1})
		if version >= 5 {
			want(t, what+": the log start", got[0].LogStartOffset, 0)
		}
	}
}

func TestRecordsAreEmptyAndNeverNull(t *testing.T) {
	tp := start(t).createTopic(2)
	for _, version := range tp.advertised(kmsg.Fetch) {
		got := tp.fetchWith(tp.fetchRequest(version, 0, 9, 0)) // at the end, out of range, unknown
		want(t, "the partitions", len(got), 3)
		for _, p := range got {
			want(t, fmt.Sprintf("version %d, partition %d", version, p.Partition), p.RecordBatches, []byte{})
		}
	}
}

func TestOffsetInsideABatchReturnsAllOfIt(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(3))
	tp.appendAt(3, counted(3))
	for range 2 { // from the cache, and then from the disk
		for offset, bases := range [][]int64{{0, 3}, {0, 3}, {0, 3}, {3}, {3}, {3}, nil} {
			want(t, fmt.Sprint("from offset ", offset), baseOffsets(t, tp.fetch(int64(offset))), bases)
		}
		tp.restart()
	}
}

func TestOnlyTheFirstBatchOfAReplyExceedsItsLimits(t *testing.T) {
	tp := start(t).createTopic(3)
	batch := sized(1000)
	for range 3 {
		tp.produceWith(tp.produceRequest(produceVersion, batch, batch, batch))
	}
	size := int32(len(batch))
	for range 2 { // from the cache, and then from the disk
		for _, tc := range []struct {
			maxBytes, partitionMaxBytes int32
			batches                     []int
		}{
			{0, 0, []int{0, 1, 0}},
			{1, 1 << 20, []int{0, 1, 0}},
			{1 << 20, 1, []int{0, 1, 0}},
			{1 << 20, 2 * size, []int{0, 2, 2}},
			{4 * size, 1 << 20, []int{0, 3, 1}},
		} {
			req := tp.fetchRequest(fetchVersion, 3, 0, 0)
			req.MaxBytes = tc.maxBytes
			for i := range req.Topics[0].Partitions {
				req.Topics[0].Partitions[i].PartitionMaxBytes = tc.partitionMaxBytes
			}
			var batches []int
			for _, p := range tp.fetchWith(req) {
				batches = append(batches, len(baseOffsets(t, p)))
			}
			want(t, fmt.Sprintf("limits %d and %d", tc.maxBytes, tc.partitionMaxBytes), batches, tc.batches)
		}
		tp.restart()
	}
}

func TestHighWatermarkIsOnEmptyRepliesAndNeverBehindTheRecords(t *testing.T) {
	tp := start(t).createTopic(1)
	want(t, "the high watermark of a new partition", tp.fetch(0).HighWatermark, 0)
	const batches = 200
	producer := tp.dial()
	for range batches {
		producer.Send(tp.produceRequest(produceVersion, counted(2)))
	}
	for next := int64(0); next < 2*batches && !t.Failed(); {
		got := tp.fetchWith(tp.longPoll(next))[0]
		if next += 2 * int64(len(baseOffsets(t, got))); got.HighWatermark < next {
			t.Errorf("records up to %d came with the high watermark %d", next, got.HighWatermark)
		}
	}
	want(t, "the high watermark at the end", tp.fetch(2*batches).HighWatermark, 2*batches)
}

func TestLongPollWaitsForMinBytesOrMaxWait(t *testing.T) {
	tp := start(t).createTopic(2)
	waiting, req := tp.dial(), tp.longPoll(0, 0)
	req.MinBytes = 2500
	waiting.Send(req)
	for offset := range int64(3) {
		tp.appendAt(offset, sized(1000))
	}
	want(t, "the batches that woke it", baseOffsets(t, waiting.Receive(req).(*kmsg.FetchResponse).Topics[0].Partitions[0]), []int64{0, 1, 2})

	for offset, bases := range map[int64][]int64{2: {2}, 3: nil} {
		req := tp.longPoll(offset)
		req.MaxWaitMillis, req.MinBytes = 100, 2500
		began := time.Now()
		want(t, "the batches at the time-out", baseOffsets(t, tp.fetchWith(req)[0]), bases)
		if waited := time.Since(began); waited < 95*time.Millisecond {
			t.Errorf("answered after %v", waited)
		}
	}
}

func TestLongPollEndsAtOnceWithoutAWaitOrWithAnError(t *testing.T) {
	tp := start(t).createTopic(2)
	noMinimum := tp.longPoll(0)
	noMinimum.MinBytes = 0
	want(t, "no minimum", baseOffsets(t, tp.fetchWith(noMinimum)[0]), nil)
	want(t, "no wait", baseOffsets(t, tp.fetch(0)), nil)
	wantCode(t, "one partition out of range", tp.fetchWith(tp.longPoll(0, 5))[1].ErrorCode, kerr.OffsetOutOfRange)
}

func TestLongPollEndsWhenItsTopicIsDeleted(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(1))
	waiting, req := tp.dial(), tp.longPoll(1)
	waiting.Send(req)
	tp.wantEnd(1)
	harness.Do[kmsg.Response](tp.conn, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{tp.name}, TimeoutMillis: 30_000})
	if err := kerr.ErrorForCode(waiting.Receive(req).(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode); !kerr.IsRetriable(err) {
		t.Errorf("got %v, want an error on which clients refresh their metadata", err)
	}
}

func TestWithoutASessionEveryPartitionIsListed(t *testing.T) {
	tp := start(t, "max.incremental.fetch.session.cache.slots", "0").createTopic(3)
	tp.appendAt(0, counted(1))
	req := tp.fetchRequest(fetchVersion, 0, 0, 0)
	for _, req.SessionEpoch = range []int32{-1, 0} {
		resp := harness.Do[*kmsg.FetchResponse](tp.conn, req)
		want(t, "the session and the partitions", []int{int(resp.SessionID), len(resp.Topics[0].Partitions)}, []int{0, 3})
	}
	req.SessionID, req.SessionEpoch = 12345, 1
	wantCode(t, "an unknown session", harness.Do[*kmsg.FetchResponse](tp.conn, req).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestOnlyOffsetsOutsideTheLogAreOutOfRange(t *testing.T) {
	b := start(t, eagerRetention...)
	tp := b.createExpiredTopic(func(tp *topic) { tp.appendAt(0, counted(3)) })
	for range 2 {
		for offset, code := range map[int64]*kerr.Error{-1: kerr.OffsetOutOfRange, 2: kerr.OffsetOutOfRange, 3: nil, 4: kerr.OffsetOutOfRange} {
			wantCode(t, fmt.Sprint("offset ", offset), tp.fetch(offset).ErrorCode, code)
		}
		want(t, "the log start", tp.fetch(3).LogStartOffset, 3)
		b.restart()
	}
	tp.appendAt(3, counted(1))
	wantCode(t, "an unknown topic", (&topic{broker: b, name: "absent"}).fetch(0).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestOffsetsAreDenseAcrossRolloversAndRestarts(t *testing.T) {
	tp := start(t).createTopic(1, "segment.bytes", "1048576")
	id := tp.newProducerID()
	for i := range int32(12) {
		if i%5 == 4 {
			tp.restart()
		}
		tp.appendAt(int64(i), sized(400<<10, from(id, 0, i)))
	}
	stored := tp.stored(0)
	want(t, "the batches", len(stored), 12)
	for i, batch := range stored {
		want(t, "the offset, sequence and attributes", []int{int(batch.FirstOffset), int(batch.FirstSequence), int(batch.Attributes)}, []int{i, i, 0})
	}
}

func TestLastStableOffsetIsTheHighWatermarkWithoutTransactions(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(3))
	for isolation := range int8(2) {
		for offset, bases := range map[int64][]int64{2: {0}, 3: nil} {
			req := tp.fetchRequest(fetchVersion, offset)
			req.IsolationLevel = isolation
			got := tp.fetchWith(req)[0]
			want(t, "the batches", baseOffsets(t, got), bases)
			want(t, "the last stable offset", got.LastStableOffset, 3)
		}
		req := tp.listOffsetsRequest(listOffsetsVersion, latest)
		req.IsolationLevel = isolation
		want(t, "the end offset", tp.listOffsetWith(req).Offset, 3)
	}
}

func TestAbortedListIsNullUnlessReadingCommitted(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(1))
	for _, version := range tp.advertised(kmsg.Fetch) {
		req := tp.fetchRequest(version, 0)
		want(t, "uncommitted", tp.fetchWith(req)[0].AbortedTransactions, nil)
		req.IsolationLevel = readCommitted
		want(t, "committed", tp.fetchWith(req)[0].AbortedTransactions, []kmsg.FetchResponseTopicPartitionAbortedTransaction{})
	}
}

func TestRepliesListEachPartitionOnceAndTheUnknownLast(t *testing.T) {
	tp := start(t).createTopic(2)
	tp.produceWith(tp.produceRequest(produceVersion, counted(1), counted(1)))
	req := tp.fetchRequest(fetchVersion, 9, 0, 0)
	slices.Reverse(req.Topics[0].Partitions)
	req.Topics = append(req.Topics, tp.fetchRequest(fetchVersion, 1).Topics...)
	var got []string
	for _, p := range tp.fetchWith(req) {
		got = append(got, summary(t, p))
	}
	want(t, "the reply", got, []string{"1: 0-1 [0]", "0: 0-1 []", "2: UNKNOWN_TOPIC_OR_PARTITION"})
}

func TestAClientWhoseLastBatchIsNotOfThisLogIsToldWhereTheyPart(t *testing.T) {
	tp := start(t).createTopic(1)
	epochs := tp.writeEpochs()
	after := func(epoch int32, offset int64) kmsg.FetchResponseTopicPartition {
		req := tp.longPoll(offset)
		req.Topics[0].Partitions[0].LastFetchedEpoch = epoch
		return tp.fetchWith(req)[0]
	}
	want(t, "the batches after the first epoch", baseOffsets(t, after(epochs[0], 2)), []int64{2, 4})
	for _, offset := range []int64{3, 99} {
		got := after(epochs[0], offset)
		want(t, "the reply", summary(t, got), "0: 0-6 []")
		want(t, "the divergence", []int64{int64(got.DivergingEpoch.Epoch), got.DivergingEpoch.EndOffset}, []int64{int64(epochs[0]), 2})
	}
	wantCode(t, "an epoch yet to come", after(epochs[2]+1, 6).ErrorCode, kerr.OffsetOutOfRange)
}
