package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/protocol"
)

// listPartitionReassignments serves version 0. A reassignment is in progress
// only while repair makes the copies that a longer list of replicas asks for.
func (b *Broker) listPartitionReassignments(ctx context.Context, call *protocol.Call,
	req *kmsg.ListPartitionReassignmentsRequest,
) *kmsg.ListPartitionReassignmentsResponse {
	b.catchUp(ctx)
	view := b.meta.View()
	ring, wanted := newReplicaRing(view), map[string][]int32{}
	for _, t := range req.Topics {
		wanted[t.Topic] = append(wanted[t.Topic], t.Partitions...)
	}
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	for topic := range view.Topics(b.namespace(call)) {
		indexes, named := wanted[topic.Name]
		if !named && req.Topics != nil {
			continue
		}
		slices.Sort(indexes)
		results := kmsg.NewListPartitionReassignmentsResponseTopic()
		results.Topic = topic.Name
		for chain := range view.ChainsOf(topic.ID()) {
			_, asked := slices.BinarySearch(indexes, chain.Index)
			if adding := len(addingReplicas(view, chain)); adding > 0 && (asked || req.Topics == nil) {
				p := kmsg.NewListPartitionReassignmentsResponseTopicPartition()
				p.Partition, p.Replicas = chain.Index, ring.describe(topic, chain).Replicas
				p.AddingReplicas = p.Replicas[len(p.Replicas)-adding:]
				results.Partitions = append(results.Partitions, p)
			}
		}
		if len(results.Partitions) > 0 {
			resp.Topics = append(resp.Topics, results)
		}
	}
	return resp
}
