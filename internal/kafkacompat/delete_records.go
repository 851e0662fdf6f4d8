package kafkacompat

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
)

// purge is one partition of a DeleteRecords request.
type purge struct {
	topic  string
	index  int32
	before int64
}

// deleteRecords serves versions 0-2. The partitions go concurrently, so that
// they share Raft's syncs. As in Kafka, a time-out of zero or less does not stop
// the deletion.
func (b *Broker) deleteRecords(ctx context.Context, call *protocol.Call, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	timeout := implicitTimeout
	if req.TimeoutMillis > 0 {
		timeout = time.Duration(req.TimeoutMillis) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	purges := purgesOf(req)
	outcomes := concurrently(purges, func(d purge) kmsg.DeleteRecordsResponseTopicPartition {
		out := kmsg.NewDeleteRecordsResponseTopicPartition()
		p, _, err := b.topicNamed(call, auth.Delete, d.topic).partition(d.index, partition.NoEpoch)
		if err == nil {
			out.LowWatermark, err = p.DeleteRecords(ctx, d.before)
		}
		if out.Partition, out.ErrorCode = d.index, codeFor(err); err != nil {
			out.LowWatermark = -1
		}
		if out.ErrorCode == kerr.KafkaStorageError.Code && ctx.Err() != nil {
			out.ErrorCode = kerr.RequestTimedOut.Code
		}
		b.audit(call, out.ErrorCode, "delete records", auth.Topic(d.topic), zap.Int32("partition", d.index), zap.Int64("before", d.before))
		return out
	})

	resp := kmsg.NewPtrDeleteRecordsResponse()
	places := make(map[string]int)
	for i, d := range purges {
		t := groupInto(&resp.Topics, places, d.topic, kmsg.DeleteRecordsResponseTopic{Topic: d.topic})
		t.Partitions = append(t.Partitions, outcomes[i])
	}
	return resp
}

// purgesOf lists each partition once. As in Kafka, its last mention counts.
func purgesOf(req *kmsg.DeleteRecordsRequest) []purge {
	var purges []purge
	positions := make(map[purge]int)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			d := purge{topic: t.Topic, index: p.Partition}
			at, listed := positions[d]
			if !listed {
				at = len(purges)
				positions[d], purges = at, append(purges, d)
			}
			purges[at].before = p.Offset
		}
	}
	return purges
}
