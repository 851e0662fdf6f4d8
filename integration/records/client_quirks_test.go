package records

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Older Python clients guess a Kafka release from a few ranges, and from then on send that release's versions unasked.
func TestRangesLeaveOutNoOldVersion(t *testing.T) {
	b := start(t)
	b.wantAdvertised(map[kmsg.Key][]int16{kmsg.DescribeACLs: {2}})
	for _, api := range b.apiVersions(0).ApiKeys {
		// Fetch 4 is the first with record batches. Version 0 of the share requests was an early access, which Kafka has withdrawn.
		oldest := map[kmsg.Key]int16{
			kmsg.Fetch: 4, kmsg.ShareGroupHeartbeat: 1, kmsg.ShareGroupDescribe: 1, kmsg.ShareFetch: 1, kmsg.ShareAcknowledge: 1,
		}[kmsg.Key(api.ApiKey)]
		if api.MinVersion > oldest {
			t.Errorf("%s is served from version %d, want %d", kmsg.NameForKey(api.ApiKey), api.MinVersion, oldest)
		}
	}
}

func claiming(maxTimestamp int64) edit {
	return func(b *kmsg.RecordBatch) { b.MaxTimestamp = maxTimestamp }
}

func TestAWrongMaxTimestampExpiresNeitherRecordsNorTheirProducer(t *testing.T) {
	b := start(t, eagerRetention...)
	tp, id := b.createTopic(1, "retention.ms", "3600000", "segment.ms", "1"), b.newProducerID()
	claims := []int64{-1, 1}
	for i, claimed := range claims {
		tp.appendAt(int64(i), counted(1, from(id, 0, int32(i)), claiming(claimed)))
	}
	for range 2 { // The second pass of retention began after the writes.
		b.createExpiredTopic(func(tp *topic) { tp.appendAt(0, counted(1)) })
	}
	want(t, "the log start", tp.listOffset(earliest).Offset, 0)
	tp.appendAt(1, counted(1, from(id, 0, 1), claiming(claims[1])))
	tp.refuse("a gap", counted(1, from(id, 0, 3)), kerr.OutOfOrderSequenceNumber)
}

func TestMendingAMaxTimestampKeepsTheProducersCodec(t *testing.T) {
	b := start(t)
	for name, codec := range codecs {
		tp, sent := b.createTopic(1), timed([]int64{10, 30, 20}, codec, claiming(-1))
		tp.appendAt(0, sent)
		original, stored := splitBatches(t, sent)[0], tp.stored(0)[0]
		want(t, name+": the attributes", stored.Attributes, original.Attributes)
		want(t, name+": the records", stored.Records, original.Records)
	}
}

func TestAnEpochWithoutRecordsEndsWhereTheNextRecordsBegin(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(2))
	first := tp.leaderEpoch()
	tp.restart()
	tp.wantEnd(2)
	tp.restart()
	tp.appendAt(2, counted(3))
	current := tp.leaderEpoch()
	want(t, "there is an epoch in between", current > first+1, true)
	for epoch := first; epoch < current; epoch++ {
		got, what := tp.epochEnd(4, current, epoch), fmt.Sprint("epoch ", epoch)
		wantCode(t, what, got.ErrorCode, nil)
		want(t, what+": its end", got.EndOffset, 2)
		want(t, what+": the epoch given is known, and not above it", got.LeaderEpoch >= first && got.LeaderEpoch <= epoch, true)
	}
}
