package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
)

// listPartitionReassignments serves version 0. A reassignment is in progress
// only while repair makes the copies that a longer list of replicas asks for.
func (b *Broker) listPartitionReassignments(ctx context.Context, call *protocol.Call,
	req *kmsg.ListPartitionReassignmentsRequest,
) *kmsg.ListPartitionReassignmentsResponse {
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	if resp.ErrorCode, resp.ErrorMessage = b.denial(call, auth.Describe, auth.Cluster).fields(); resp.ErrorCode != 0 {
		for _, t := range req.Topics {
			topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}
	b.catchUp(ctx)
	view := b.meta.View()
	ring, wanted := newReplicaRing(view), map[string][]int32{}
	for _, t := range req.Topics {
		wanted[t.Topic] = append(wanted[t.Topic], t.Partitions...)
	}
	for topic := range view.OwnTopics(b.namespace(call)) {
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
