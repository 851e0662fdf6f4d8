package records

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// keyed is a batch with a record for each key. Without a value they are tombstones.
func keyed(value []byte, keys ...string) []byte {
	var records []kmsg.Record
	for _, key := range keys {
		records = append(records, kmsg.Record{Key: []byte(key), Value: value})
	}
	return batchOf(records)
}

// shapes gives each batch of a reply as its last offset and its number of records.
func (tp *topic) shapes(offset int64, maxBytes int32) (shapes [][2]int64) {
	tp.t.Helper()
	req := tp.fetchRequest(fetchVersion, offset)
	req.Topics[0].Partitions[0].PartitionMaxBytes = maxBytes
	got := tp.fetchWith(req)[0]
	wantCode(tp.t, fmt.Sprint("fetching from ", offset), got.ErrorCode, nil)
	for _, b := range splitBatches(tp.t, got.RecordBatches) {
		shapes = append(shapes, [2]int64{b.FirstOffset + int64(b.LastOffsetDelta), int64(b.NumRecords)})
	}
	return shapes
}

// Java moves on by a batch's last offset. Two empty batches in a row panic
// kafka-go, and kafkajs is stuck on a reply with nothing else.
func TestAFetchIntoAGapGetsTheNextRecordsOrOneEmptyBatchAtTheTail(t *testing.T) {
	tp := start(t, "log.cleaner.backoff.ms", "20").createTopic(1,
		"cleanup.policy", "compact", "segment.ms", "1", "max.compaction.lag.ms", "50", "delete.retention.ms", "0")
	value := []byte("value")
	tp.appendAt(0, keyed(value, "a", "kept", "b"))
	tp.appendAt(3, keyed(value, "a"))
	tp.appendAt(4, keyed(value, "b"))
	tp.appendAt(5, keyed(value, "a", "b"))
	tp.appendAt(7, keyed(nil, "c"))
	tp.appendAt(8, keyed(nil, "d"))
	thinned, whole, tail := [2]int64{2, 1}, [2]int64{6, 2}, [2]int64{8, 0}
	harness.Eventually(t, "the tombstones to go", func() bool { return slices.Equal(tp.shapes(7, 1<<20), [][2]int64{tail}) })

	for range 2 {
		want(t, "the thinned batch's base offset", tp.stored(0)[0].FirstOffset, 0)
		for offset, first := range [][2]int64{thinned, thinned, thinned, whole, whole, whole, whole, tail, tail} {
			want(t, fmt.Sprint("the first batch from ", offset), tp.shapes(int64(offset), 1), [][2]int64{first})
			all := tp.shapes(int64(offset), 1<<20)
			if empty := slices.IndexFunc(all, func(s [2]int64) bool { return s[1] == 0 }); empty >= 0 {
				want(t, fmt.Sprint("the empty batches from ", offset), all[empty:], [][2]int64{tail})
			}
		}
		tp.restart()
	}
	tp.appendAt(9, keyed(value, "e"))
	want(t, "the batches once records follow the gap", tp.shapes(7, 1<<20), [][2]int64{{9, 1}})
}
