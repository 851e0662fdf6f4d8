package records

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const largestTimestamp = -3

// found is an offset and its timestamp.
type found [2]int64

func foundIn(p kmsg.ListOffsetsResponseTopicPartition) found { return found{p.Offset, p.Timestamp} }

func TestEveryVersionOfListOffsets(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, timed([]int64{10, 20, 30}))
	for _, version := range tp.advertised(kmsg.ListOffsets) {
		what := fmt.Sprintf("version %d", version)
		for timestamp, expected := range map[int64]found{earliest: {0, -1}, latest: {3, -1}, base + 15: {1, base + 20}} {
			got := tp.listOffsetWith(tp.listOffsetsRequest(version, timestamp))
			wantCode(t, what, got.ErrorCode, nil)
			if version == 0 {
				want(t, what, got.OldStyleOffsets, expected[:1])
			} else {
				want(t, what, foundIn(got), expected)
			}
		}
		req := tp.listOffsetsRequest(version, latest)
		req.Topics[0].Partitions[0].Partition = 1
		wantCode(t, what+": an unknown partition", tp.listOffsetWith(req).ErrorCode, kerr.UnknownTopicOrPartition)
	}
}

func TestSpecialTimestampsAreNotTimesAndNeedTheirVersions(t *testing.T) {
	b := start(t)
	tp, empty := b.createTopic(1), b.createTopic(1)
	tp.appendAt(0, timed([]int64{10, 20}))
	tp.appendAt(2, timed([]int64{30, 90, 90, 40}, codecs["lz4"]))
	tp.appendAt(6, timed([]int64{90, 50}))
	for _, tc := range []struct {
		timestamp   int64
		since       int16
		full, empty found
	}{
		{latest, 1, found{8, -1}, found{0, -1}},
		{earliest, 1, found{0, -1}, found{0, -1}},
		{largestTimestamp, 7, found{3, base + 90}, found{-1, -1}},
		{-4, 8, found{0, -1}, found{0, -1}},    // the earliest local offset
		{-5, 9, found{-1, -1}, found{-1, -1}},  // the latest tiered one
		{-6, 11, found{-1, -1}, found{-1, -1}}, // the earliest still to be tiered
	} {
		what := fmt.Sprint("timestamp ", tc.timestamp)
		want(t, what, foundIn(tp.listOffsetWith(tp.listOffsetsRequest(tc.since, tc.timestamp))), tc.full)
		want(t, what+" without records", foundIn(empty.listOffset(tc.timestamp)), tc.empty)
		if tc.since > 1 {
			wantCode(t, what+" too early", tp.listOffsetWith(tp.listOffsetsRequest(tc.since-1, tc.timestamp)).ErrorCode, kerr.UnsupportedVersion)
		}
	}
	wantCode(t, "timestamp -7", tp.listOffsetWith(tp.listOffsetsRequest(listOffsetsVersion, -7)).ErrorCode, kerr.UnsupportedVersion)
}

func TestLookupByTimeFindsTheFirstRecordInOffsetOrder(t *testing.T) {
	tp := start(t).createTopic(1)
	var times []int64
	check := func() {
		t.Helper()
		for target := int64(0); target <= 100; target += 5 {
			expected := found{-1, -1}
			if offset := slices.IndexFunc(times, func(time int64) bool { return time >= target }); offset >= 0 {
				expected = found{int64(offset), base + times[offset]}
			}
			want(t, fmt.Sprintf("time %d in %v", target, times), foundIn(tp.listOffset(base+target)), expected)
		}
	}
	check()
	for i, batch := range [][]int64{{20, 10, 30}, {5, 25}, {40, 70, 50}, {60}, {15}, {65, 90, 80}} {
		tp.appendAt(int64(len(times)), timed(batch, codecs[[]string{"none", "gzip", "zstd"}[i%3]]))
		times = append(times, batch...)
		check()
		if i%2 == 1 { // the next batch starts a new ledger
			tp.restart()
			check()
		}
	}
	want(t, "the largest timestamp", foundIn(tp.listOffset(largestTimestamp)), found{11, base + 90})
}

func TestPartitionNamedTwiceInListOffsetsIsRefused(t *testing.T) {
	tp := start(t).createTopic(1)
	req := tp.listOffsetsRequest(listOffsetsVersion, latest)
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, req.Topics[0].Partitions...)
	wantCode(t, "listing", tp.listOffsetWith(req).ErrorCode, kerr.InvalidRequest)
}

// writeEpochs writes two records in each of three leader epochs.
func (tp *topic) writeEpochs() (epochs []int32) {
	tp.t.Helper()
	for i := range int64(3) {
		if i > 0 {
			tp.restart()
		}
		tp.appendAt(2*i, timed([]int64{i, i}))
		epochs = append(epochs, tp.leaderEpoch())
	}
	if epochs[0] >= epochs[1] || epochs[1] >= epochs[2] {
		tp.t.Fatalf("restarts gave the epochs %v", epochs)
	}
	return epochs
}

func TestOneLeaderEpochIsReportedEverywhereAndChecked(t *testing.T) {
	tp := start(t).createTopic(1)
	epochs := tp.writeEpochs()
	for i, batch := range tp.stored(0) {
		want(t, "a batch's epoch", batch.PartitionLeaderEpoch, epochs[i])
		want(t, "the epoch by time", tp.listOffset(base+int64(i)).LeaderEpoch, epochs[i])
	}
	current := epochs[2]
	want(t, "the epochs at the ends", []int32{tp.listOffset(earliest).LeaderEpoch, tp.listOffset(latest).LeaderEpoch}, []int32{epochs[0], current})

	for epoch, code := range map[int32]*kerr.Error{-1: nil, current: nil, current - 1: kerr.FencedLeaderEpoch, current + 1: kerr.UnknownLeaderEpoch} {
		fetch, list := tp.fetchRequest(fetchVersion, 0), tp.listOffsetsRequest(listOffsetsVersion, latest)
		fetch.Topics[0].Partitions[0].CurrentLeaderEpoch, list.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch, epoch
		wantCode(t, fmt.Sprint("fetching in epoch ", epoch), tp.fetchWith(fetch)[0].ErrorCode, code)
		wantCode(t, fmt.Sprint("listing in epoch ", epoch), tp.listOffsetWith(list).ErrorCode, code)
		wantCode(t, fmt.Sprint("asking for an epoch's end in epoch ", epoch), tp.epochEnd(4, epoch, 0).ErrorCode, code)
	}
}

func TestAnEpochEndsWhereTheNextBegins(t *testing.T) {
	tp := start(t).createTopic(1)
	epochs := tp.writeEpochs()
	for _, version := range tp.advertised(kmsg.OffsetForLeaderEpoch) {
		check := func(asked, epoch int32, end int64) {
			t.Helper()
			got, what := tp.epochEnd(version, -1, asked), fmt.Sprintf("version %d, epoch %d", version, asked)
			wantCode(t, what, got.ErrorCode, nil)
			want(t, what, got.EndOffset, end)
			if version >= 1 {
				want(t, what, got.LeaderEpoch, epoch)
			}
		}
		for i, epoch := range epochs {
			check(epoch, epoch, int64(2*i+2))
		}
		check(epochs[2]+1, -1, -1)
		check(-1, -1, -1)
	}

	// Epochs without records must not look like truncation either.
	for range 2 {
		tp.restart()
		tp.wantEnd(6)
	}
	for epoch := epochs[2]; epoch <= tp.leaderEpoch(); epoch++ {
		if got := tp.epochEnd(4, -1, epoch); got.EndOffset != 6 || got.LeaderEpoch > epoch || got.LeaderEpoch < epochs[2] {
			t.Errorf("epoch %d: got %+v", epoch, got)
		}
	}
}
