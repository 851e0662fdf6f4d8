package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
)

// The timestamps that stand for a place in the log.
const (
	latestTimestamp                = -1
	earliestTimestamp              = -2
	largestTimestamp               = -3
	earliestLocalTimestamp         = -4
	latestTieredTimestamp          = -5
	earliestPendingUploadTimestamp = -6
)

// specialTimestampSince has the version that introduced each special timestamp.
var specialTimestampSince = map[int64]int16{
	latestTimestamp: 0, earliestTimestamp: 0, largestTimestamp: 7,
	earliestLocalTimestamp: 8, latestTieredTimestamp: 9, earliestPendingUploadTimestamp: 11,
}

// listOffsets serves versions 0-11: 0 answers with a list, 2 has the isolation level, and 4 has leader epochs.
func (b *Broker) listOffsets(ctx context.Context, call *protocol.Call, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	type topicPartition struct {
		topic string
		index int32
	}
	mentions := make(map[topicPartition]int)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			mentions[topicPartition{t.Topic, p.Partition}]++
		}
	}

	resp := kmsg.NewPtrListOffsetsResponse()
	for _, asked := range req.Topics {
		t := kmsg.NewListOffsetsResponseTopic()
		t.Topic = asked.Topic
		topic := b.topicNamed(call, auth.Describe, asked.Topic)
		answerable, _ := distinct(asked.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition })
		for _, p := range answerable {
			found, err := partition.NoOffset, error(kerr.InvalidRequest)
			if topic.denied() {
				err = topic.err
			} else if mentions[topicPartition{asked.Topic, p.Partition}] == 1 {
				found, err = listOffset(ctx, topic, &p, req)
			}
			out := kmsg.NewListOffsetsResponseTopicPartition()
			out.Partition, out.ErrorCode = p.Partition, partitionCodeFor(err, req.Version >= 3)
			out.Offset, out.Timestamp, out.LeaderEpoch = found.Offset, found.Timestamp, found.Epoch
			if found.Offset >= 0 && p.MaxNumOffsets > 0 {
				out.OldStyleOffsets = []int64{found.Offset}
			}
			t.Partitions = append(t.Partitions, out)
		}
		resp.Topics = append(resp.Topics, t)
	}
	return resp
}

func listOffset(ctx context.Context, topic topicRef, asked *kmsg.ListOffsetsRequestTopicPartition, req *kmsg.ListOffsetsRequest) (partition.Offset, error) {
	version, committed := req.Version, req.IsolationLevel == readCommitted
	if since, special := specialTimestampSince[asked.Timestamp]; asked.Timestamp < 0 && (!special || version < since) {
		return partition.NoOffset, kerr.UnsupportedVersion
	}
	p, _, err := topic.partition(asked.Partition, knownEpoch(version >= 4, asked.CurrentLeaderEpoch))
	if err != nil {
		return partition.NoOffset, err
	}
	switch asked.Timestamp {
	case latestTimestamp:
		if committed {
			return p.LastStable(ctx)
		}
		return p.Latest(ctx)
	case earliestTimestamp:
		return p.Earliest(ctx)
	case earliestLocalTimestamp:
		return p.EarliestLocal(ctx)
	case latestTieredTimestamp:
		return p.LatestTiered(ctx)
	case earliestPendingUploadTimestamp:
		return p.EarliestPendingUpload(ctx)
	default:
		return lookUpByTime(ctx, p, asked.Timestamp, committed)
	}
}

// lookUpByTime hides from a reader of committed records what it could not fetch yet.
func lookUpByTime(ctx context.Context, p *partition.Partition, timestamp int64, committed bool) (found partition.Offset, err error) {
	if timestamp == largestTimestamp {
		found, err = p.LargestTimestamp(ctx)
	} else {
		found, err = p.FirstAtOrAfter(ctx, timestamp)
	}
	if err != nil || !committed {
		return found, err
	}
	if stable, err := p.LastStable(ctx); err != nil || found.Offset >= stable.Offset {
		return partition.NoOffset, err
	}
	return found, nil
}
