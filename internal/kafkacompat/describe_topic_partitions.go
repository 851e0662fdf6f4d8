package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/topicname"
)

// describeTopicPartitions serves version 0: Metadata's topics by name, a page at a time. It creates none.
func (b *Broker) describeTopicPartitions(ctx context.Context, call *protocol.Call,
	req *kmsg.DescribeTopicPartitionsRequest,
) *kmsg.DescribeTopicPartitionsResponse {
	b.catchUp(ctx)
	view, namespace := b.meta.View(), b.namespace(call)
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	names, ok := namesFromCursor(view, namespace, req)
	if !ok {
		for _, t := range req.Topics {
			result := kmsg.NewDescribeTopicPartitionsResponseTopic()
			result.Topic, result.ErrorCode = &t.Topic, kerr.InvalidRequest.Code
			resp.Topics = append(resp.Topics, result)
		}
		return resp
	}

	var denied []kmsg.DescribeTopicPartitionsResponseTopic
	names = slices.DeleteFunc(names, func(name string) bool {
		if len(req.Topics) == 0 {
			return !b.sees(call, auth.Topic(name))
		}
		err := b.authorize(call, auth.Describe, auth.Topic(name))
		if err != nil {
			result := kmsg.NewDescribeTopicPartitionsResponseTopic()
			result.Topic, result.ErrorCode = &name, codeFor(err)
			denied = append(denied, result)
		}
		return err != nil
	})
	ring, room := newReplicaRing(view), max(min(req.ResponsePartitionLimit, b.settings.Values().MaxDescribedPartitions), 1)
	for _, name := range names {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		result := kmsg.NewDescribeTopicPartitionsResponseTopic()
		result.Topic, result.AuthorizedOperations = &name, b.operations(call, auth.Topic(name))
		topic := view.TopicByName(namespace, name)
		if topic == nil {
			result.ErrorCode = missingTopicCode(name)
			resp.Topics = append(resp.Topics, result)
			continue
		}
		var first int32
		if req.Cursor != nil && req.Cursor.Topic == name {
			first = min(req.Cursor.Partition, topic.Partitions)
		}
		end := first + min(room, topic.Partitions-first)
		result.TopicID, result.Partitions = topic.ID(), describePage(ring, topic, first, end)
		result.IsInternal = name == topicname.Offsets
		resp.Topics = append(resp.Topics, result)
		if room -= end - first; end < topic.Partitions {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: end}
			break
		}
	}
	resp.Topics = append(resp.Topics, denied...)
	return resp
}

// namesFromCursor returns the topics that are still to be described, in order, unless the cursor is invalid.
func namesFromCursor(view *raftmeta.View, namespace string, req *kmsg.DescribeTopicPartitionsRequest) (names []string, ok bool) {
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(req.Topics) == 0 {
		for topic := range view.Topics(namespace) {
			names = append(names, topic.Name)
		}
	}
	if req.Cursor == nil {
		return names, true
	}
	first, named := slices.BinarySearch(names, req.Cursor.Topic)
	return names[first:], req.Cursor.Partition >= 0 && (named || len(req.Topics) == 0)
}

func describePage(ring replicaRing, topic *metapb.Topic, first, end int32) (page []kmsg.DescribeTopicPartitionsResponseTopicPartition) {
	for index := first; index < end; index++ {
		shown := ring.describe(topic, ring.view.Chain(metapb.ChainID{Topic: topic.ID(), Index: index}))
		p := kmsg.NewDescribeTopicPartitionsResponseTopicPartition()
		p.Partition, p.LeaderID, p.LeaderEpoch = index, shown.Leader, shown.LeaderEpoch
		p.Replicas, p.ISR, p.OfflineReplicas = shown.Replicas, shown.ISR, shown.OfflineReplicas
		// Any broker can take over with every record, so none needs to be remembered as eligible.
		p.EligibleLeaderReplicas, p.LastKnownELR = []int32{}, []int32{}
		page = append(page, p)
	}
	return page
}
