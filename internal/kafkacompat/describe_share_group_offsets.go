package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/internal/subscription"
)

type (
	shareOffsetsTopic     = kmsg.DescribeShareGroupOffsetsResponseGroupTopic
	shareOffsetsPartition = kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition
)

// describeShareGroupOffsets serves versions 0-1. Version 1 adds the lag. A group that is no share group has no offsets.
func (b *Broker) describeShareGroupOffsets(ctx context.Context, call *protocol.Call, req *kmsg.DescribeShareGroupOffsetsRequest) *kmsg.DescribeShareGroupOffsetsResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	resp := kmsg.NewPtrDescribeShareGroupOffsetsResponse()
	for _, asked := range req.Groups {
		group := kmsg.NewDescribeShareGroupOffsetsResponseGroup()
		var d *subpb.Description
		err := b.authorize(call, auth.Describe, auth.Group(asked.GroupID))
		if err == nil {
			d, err = b.subscriptions.Describe(ctx, subscription.GroupOf(b.groupID(call, asked.GroupID)))
		}
		if errors.Is(err, groupcoord.ErrGroupNotFound) || err == nil && !settings.Subscription(d.Type).ForShareGroups() {
			d, err = &subpb.Description{}, nil
		}
		group.GroupID = asked.GroupID
		if group.ErrorCode, group.ErrorMessage = groupError(err); err == nil {
			if asked.Topics == nil {
				asked.Topics = b.everyPartitionOf(call, d)
			}
			group.Topics = b.shareOffsets(ctx, call, d, asked.Topics)
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

func (b *Broker) everyPartitionOf(call *protocol.Call, d *subpb.Description) (topics []kmsg.DescribeShareGroupOffsetsRequestGroupTopic) {
	for _, sub := range d.Subscriptions {
		topic := b.meta.View().TopicIn(b.namespace(call), subpb.TopicID(sub.TopicId))
		if topic != nil && len(sub.Cursors) > 0 && b.sees(call, auth.Topic(topic.Name)) {
			t := kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic.Name}
			for _, c := range sub.Cursors {
				t.Partitions = append(t.Partitions, c.Partition.Index)
			}
			topics = append(topics, t)
		}
	}
	return topics
}

func (b *Broker) shareOffsets(ctx context.Context, call *protocol.Call, d *subpb.Description, asked []kmsg.DescribeShareGroupOffsetsRequestGroupTopic) []shareOffsetsTopic {
	cursors := make(map[partition.ID]*subpb.Cursor)
	for _, sub := range d.Subscriptions {
		for _, c := range sub.Cursors {
			cursors[c.Partition.ID()] = c
		}
	}
	topics := make([]shareOffsetsTopic, len(asked))
	var places []*subpb.Place
	var lagging []*shareOffsetsPartition // where the end of each place goes
	for i, t := range asked {
		topics[i] = shareOffsetsTopic{Topic: t.Topic, Partitions: make([]shareOffsetsPartition, len(t.Partitions))}
		ref := b.topicNamed(call, auth.Describe, t.Topic)
		if ref.err == nil {
			topics[i].TopicID = ref.topic.ID()
		}
		for j, index := range t.Partitions {
			p := &topics[i].Partitions[j]
			*p = shareOffsetsPartition{Partition: index, StartOffset: subpb.NoStart, Lag: -1}
			if ref.denied() {
				p.ErrorCode, p.ErrorMessage = rejectDenied(metapb.Acl_TOPIC).fields()
			}
			id := partition.ID{Topic: topics[i].TopicID, Index: index}
			if c := cursors[id]; c != nil && c.Offset >= 0 {
				p.StartOffset, p.LeaderEpoch, p.Lag = c.Offset, ref.view.Chain(id).GetEpoch(), -c.Offset-c.Done
				places, lagging = append(places, &subpb.Place{Partition: c.Partition}), append(lagging, p)
			}
		}
	}
	for i, m := range b.subscriptions.Measure(ctx, places) {
		if p := lagging[i]; m.Failure != "" {
			p.Lag, p.ErrorCode, p.ErrorMessage = -1, kerr.LeaderNotAvailable.Code, &m.Failure
		} else {
			p.Lag += m.End
		}
	}
	return topics
}
