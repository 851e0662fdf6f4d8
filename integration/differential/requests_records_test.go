package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	readUncommitted = 0
	readCommitted   = 1

	latest, earliest, largestTimestamp = -1, -2, -3
)

// write is a batch for a partition.
type write struct {
	part
	records []byte
}

func (p part) with(records []byte) write { return write{p, records} }

// position is an offset in a partition, or for ListOffsets a time.
type position struct {
	part
	offset      int64
	leaderEpoch int32
	maxBytes    int32
	metadata    *string
}

func (p part) at(offset int64) position {
	return position{part: p, offset: offset, leaderEpoch: -1, maxBytes: 1 << 20}
}

func (p position) inEpoch(epoch int32) position { p.leaderEpoch = epoch; return p }
func (p position) upTo(bytes int32) position    { p.maxBytes = bytes; return p }
func (p position) noting(text string) position  { p.metadata = &text; return p }

func produce(writes ...write) *kmsg.ProduceRequest {
	type partition = kmsg.ProduceRequestTopicPartition
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis, Topics: byTopic(writes,
		func(w write) partition { return partition{Partition: w.index, Records: w.records} },
		func(t topic, ps []partition) kmsg.ProduceRequestTopic {
			return kmsg.ProduceRequestTopic{Topic: t.name, TopicID: t.id, Partitions: ps}
		})}
}

// fetch is a request that has no session and does not wait.
func fetch(positions ...position) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.MaxBytes, req.SessionEpoch = -1, math.MaxInt32, -1
	req.Topics = byTopic(positions,
		func(p position) kmsg.FetchRequestTopicPartition {
			partition := kmsg.NewFetchRequestTopicPartition()
			partition.Partition, partition.FetchOffset = p.index, p.offset
			partition.CurrentLeaderEpoch, partition.PartitionMaxBytes = p.leaderEpoch, p.maxBytes
			return partition
		},
		func(t topic, ps []kmsg.FetchRequestTopicPartition) kmsg.FetchRequestTopic {
			return kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id, Partitions: ps}
		})
	return req
}

func fetchCommitted(positions ...position) *kmsg.FetchRequest {
	return with(fetch(positions...), func(r *kmsg.FetchRequest) { r.IsolationLevel = readCommitted })
}

func inSession(req *kmsg.FetchRequest, id, epoch int32, forgotten ...part) *kmsg.FetchRequest {
	req.SessionID, req.SessionEpoch = id, epoch
	req.ForgottenTopics = byTopic(forgotten, indexOf, func(t topic, ps []int32) kmsg.FetchRequestForgottenTopic {
		return kmsg.FetchRequestForgottenTopic{Topic: t.name, TopicID: t.id, Partitions: ps}
	})
	return req
}

func listOffsets(isolation int8, times ...position) *kmsg.ListOffsetsRequest {
	type partition = kmsg.ListOffsetsRequestTopicPartition
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: isolation, TimeoutMillis: timeoutMillis, Topics: byTopic(times,
		func(p position) partition {
			return partition{Partition: p.index, CurrentLeaderEpoch: p.leaderEpoch, Timestamp: p.offset, MaxNumOffsets: 1}
		},
		func(t topic, ps []partition) kmsg.ListOffsetsRequestTopic {
			return kmsg.ListOffsetsRequestTopic{Topic: t.name, Partitions: ps}
		})}
}

// epochEnds asks where the epoch in each position's offset ends.
func epochEnds(epochs ...position) *kmsg.OffsetForLeaderEpochRequest {
	type partition = kmsg.OffsetForLeaderEpochRequestTopicPartition
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: byTopic(epochs,
		func(p position) partition {
			return partition{Partition: p.index, CurrentLeaderEpoch: p.leaderEpoch, LeaderEpoch: int32(p.offset)}
		},
		func(t topic, ps []partition) kmsg.OffsetForLeaderEpochRequestTopic {
			return kmsg.OffsetForLeaderEpochRequestTopic{Topic: t.name, Partitions: ps}
		})}
}

func deleteRecords(before ...position) *kmsg.DeleteRecordsRequest {
	type partition = kmsg.DeleteRecordsRequestTopicPartition
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: byTopic(before,
		func(p position) partition { return partition{Partition: p.index, Offset: p.offset} },
		func(t topic, ps []partition) kmsg.DeleteRecordsRequestTopic {
			return kmsg.DeleteRecordsRequestTopic{Topic: t.name, Partitions: ps}
		})}
}

func describeProducers(parts ...part) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.DescribeProducersRequestTopic {
		return kmsg.DescribeProducersRequestTopic{Topic: t.name, Partitions: ps}
	})}
}
