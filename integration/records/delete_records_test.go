package records

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// deleteRecordsRequest has the first offset for partition 0, the next for 1, and so on.
func (tp *topic) deleteRecordsRequest(version int16, offsets ...int64) *kmsg.DeleteRecordsRequest {
	asked := kmsg.DeleteRecordsRequestTopic{Topic: tp.name}
	for i, offset := range offsets {
		asked.Partitions = append(asked.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: int32(i), Offset: offset})
	}
	return &kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{asked}}
}

func (tp *topic) deleteRecordsWith(req *kmsg.DeleteRecordsRequest) []kmsg.DeleteRecordsResponseTopicPartition {
	tp.t.Helper()
	return harness.Do[*kmsg.DeleteRecordsResponse](tp.conn, req).Topics[0].Partitions
}

func (tp *topic) deleteBefore(offset, lowWatermark int64, code *kerr.Error) {
	tp.t.Helper()
	got, what := tp.deleteRecordsWith(tp.deleteRecordsRequest(2, offset))[0], fmt.Sprint("deleting before ", offset)
	wantCode(tp.t, what, got.ErrorCode, code)
	want(tp.t, what, got.LowWatermark, lowWatermark)
}

func TestEveryVersionOfDeleteRecords(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(5))
	for _, version := range tp.advertised(kmsg.DeleteRecords) {
		req := tp.deleteRecordsRequest(version, int64(version)+1)
		req.TimeoutMillis = 0
		want(t, "the low watermark", tp.deleteRecordsWith(req)[0].LowWatermark, int64(version)+1)
		got := tp.deleteRecordsWith(tp.deleteRecordsRequest(version, 0, 0))[1]
		wantCode(t, "an unknown partition", got.ErrorCode, kerr.UnknownTopicOrPartition)
		want(t, "its low watermark", got.LowWatermark, -1)
	}
}

func TestLogStartsWhereRecordsWereDeletedAlsoAfterARestart(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.deleteBefore(latest, 0, nil)
	tp.appendAt(0, counted(3, from(1, 0, 0)))
	tp.appendAt(3, counted(3, from(1, 0, 3)))
	tp.deleteBefore(7, -1, kerr.OffsetOutOfRange)
	tp.deleteBefore(-2, -1, kerr.OffsetOutOfRange)
	tp.deleteBefore(4, 4, nil)
	for range 2 {
		tp.deleteBefore(2, 4, nil)
		want(t, "the earliest offset", tp.listOffset(earliest).Offset, 4)
		wantCode(t, "fetching a deleted record", tp.fetch(3).ErrorCode, kerr.OffsetOutOfRange)
		want(t, "the batches at the start", baseOffsets(t, tp.fetch(4)), []int64{3})
		want(t, "the log start in a fetch", tp.fetch(4).LogStartOffset, 4)
		tp.restart()
	}

	tp.deleteBefore(latest, 6, nil)
	tp.restart()
	want(t, "the earliest offset", tp.listOffset(earliest).Offset, 6)
	tp.appendAt(3, counted(3, from(1, 0, 3))) // still known as a retry
	got := tp.produce(counted(1, from(1, 0, 6)))
	want(t, "the base offset and log start", []int64{got.BaseOffset, got.LogStartOffset}, []int64{6, 6})
}

func TestOnlyCompactionAloneForbidsDeletingRecords(t *testing.T) {
	b := start(t)
	b.createTopic(1, "cleanup.policy", "compact").deleteBefore(0, -1, kerr.PolicyViolation)
	for _, policy := range []string{"compact,delete", ""} {
		tp := b.createTopic(1, "cleanup.policy", policy)
		tp.appendAt(0, batchOf([]kmsg.Record{{Key: []byte("k")}}))
		tp.deleteBefore(1, 1, nil)
	}
}

func TestDeleteRecordsTakesManyPartitionsAndTheLastMentionOfEach(t *testing.T) {
	const partitions = 40
	tp := start(t).createTopic(partitions)
	var batches [][]byte
	var offsets []int64
	for i := range int64(partitions) {
		batches, offsets = append(batches, counted(partitions)), append(offsets, i)
	}
	tp.produceWith(tp.produceRequest(produceVersion, batches...))
	req := tp.deleteRecordsRequest(2, latest, latest)
	req.Topics = append(req.Topics, tp.deleteRecordsRequest(2, offsets...).Topics...)
	got := tp.deleteRecordsWith(req)
	want(t, "the partitions answered", len(got), partitions)
	for _, p := range got {
		want(t, "a low watermark", p.LowWatermark, int64(p.Partition))
	}
}

func TestLookupsByTimeSeeOnlyWhatIsLeft(t *testing.T) {
	tp := start(t).createTopic(1)
	var times []int64
	for i, batch := range [][]int64{{20, 95, 30}, {90, 5, 25}, {40, 70, 50}, {60}, {85, 15}, {70, 10, 70}, {65}, {35}} {
		if i == 3 || i == 6 { // the next batch starts a new ledger
			tp.restart()
		}
		tp.appendAt(int64(len(times)), timed(batch, codecs[[]string{"none", "gzip", "zstd"}[i%3]]))
		times = append(times, batch...)
	}
	for first := range len(times) + 1 {
		tp.deleteBefore(int64(first), int64(first), nil)
		left, largest := times[first:], int64(0)
		firstFrom := func(target int64) found {
			if i := slices.IndexFunc(left, func(time int64) bool { return time >= target }); i >= 0 {
				return found{int64(first + i), base + left[i]}
			}
			return found{-1, -1}
		}
		for target := int64(0); target <= 100; target += 10 {
			want(t, fmt.Sprintf("time %d in %v", target, left), foundIn(tp.listOffset(base+target)), firstFrom(target))
		}
		for _, time := range left {
			largest = max(largest, time)
		}
		want(t, fmt.Sprint("the largest of ", left), foundIn(tp.listOffset(largestTimestamp)), firstFrom(largest))
	}
}
