package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/protocol"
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

// listOffsets serves versions 0-11: 0 answers with a list, and 4 has leader epochs.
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
		topic := b.topicNamed(call, asked.Topic)
		for _, p := range asked.Partitions {
			found, err := partition.NoOffset, error(kerr.InvalidRequest)
			if mentions[topicPartition{asked.Topic, p.Partition}] == 1 {
				found, err = listOffset(ctx, topic, &p, req.Version)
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

func listOffset(ctx context.Context, topic topicRef, asked *kmsg.ListOffsetsRequestTopicPartition, version int16) (partition.Offset, error) {
	if since, special := specialTimestampSince[asked.Timestamp]; asked.Timestamp < 0 && (!special || version < since) {
		return partition.NoOffset, kerr.UnsupportedVersion
	}
	p, _, err := topic.partition(asked.Partition, knownEpoch(version >= 4, asked.CurrentLeaderEpoch))
	if err != nil {
		return partition.NoOffset, err
	}
	switch asked.Timestamp {
	case latestTimestamp:
		return p.Latest(ctx)
	case earliestTimestamp, earliestLocalTimestamp:
		return p.Earliest(ctx)
	case largestTimestamp:
		return p.LargestTimestamp(ctx)
	case latestTieredTimestamp, earliestPendingUploadTimestamp:
		return partition.NoOffset, nil
	default:
		return p.FirstAtOrAfter(ctx, asked.Timestamp)
	}
}
