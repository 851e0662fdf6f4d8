package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
)

// alterReplicaLogDirs serves versions 0-2. With one directory nothing can move,
// but the plan that kafka-reassign-partitions.sh prints for a roll-back names it.
func (b *Broker) alterReplicaLogDirs(ctx context.Context, call *protocol.Call, req *kmsg.AlterReplicaLogDirsRequest) *kmsg.AlterReplicaLogDirsResponse {
	b.catchUp(ctx)
	view, namespace := b.meta.View(), b.namespace(call)
	ring, denied := newReplicaRing(view), b.denialOnBrokers(call, auth.Alter)
	resp := kmsg.NewPtrAlterReplicaLogDirsResponse()
	for _, dir := range req.Dirs {
		for _, t := range dir.Topics {
			results := kmsg.NewAlterReplicaLogDirsResponseTopic()
			results.Topic = t.Topic
			topic := view.OwnTopic(namespace, t.Topic)
			indexes, _ := distinct(t.Partitions, func(index int32) int32 { return index })
			for _, index := range indexes {
				result := kmsg.NewAlterReplicaLogDirsResponseTopicPartition()
				result.Partition = index
				switch chain := chainOf(view, topic, index); {
				case denied != nil:
					result.ErrorCode = denied.code
				case dir.Dir != b.logDir.Path:
					result.ErrorCode = kerr.LogDirNotFound.Code
				case chain == nil:
					result.ErrorCode = kerr.UnknownTopicOrPartition.Code
				case !slices.Contains(ring.describe(topic, chain).Replicas, b.nodeID):
					result.ErrorCode = kerr.ReplicaNotAvailable.Code
				}
				results.Partitions = append(results.Partitions, result)
			}
			resp.Topics = append(resp.Topics, results)
		}
	}
	return resp
}
