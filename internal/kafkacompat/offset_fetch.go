package kafkacompat

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// offsetFetch serves versions 0-10. Version 2 adds the null topic list and an
// error for the whole group, 5 the leader epoch, 7 can wait out transactions, 8
// takes many groups, 9 checks a member's epoch, and 10 names topics by id.
func (b *Broker) offsetFetch(ctx context.Context, call *protocol.Call, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	if req.Version < 8 {
		return b.offsetFetchOneGroup(ctx, call, req)
	}
	resp := kmsg.NewPtrOffsetFetchResponse()
	for _, g := range req.Groups {
		var topics []kmsg.OffsetFetchResponseGroupTopic
		err := b.checkReader(ctx, call, req.Version, g)
		if err == nil {
			topics, err = b.fetchCursors(ctx, call, req, g.Group, g.Topics)
		}
		group := kmsg.NewOffsetFetchResponseGroup()
		if group.Group, group.ErrorCode = g.Group, groupCode(err); err == nil {
			group.Topics = topics
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

// checkReader lets through those who do not claim to be members, such as tools.
func (b *Broker) checkReader(ctx context.Context, call *protocol.Call, version int16, g kmsg.OffsetFetchRequestGroup) error {
	if version < 9 || g.MemberID == nil && g.MemberEpoch < 0 {
		return nil
	}
	if err := b.authorize(call, auth.Describe, auth.Group(g.Group)); err != nil {
		return err
	}
	return b.groups.CheckReader(ctx, b.groupID(call, g.Group), *cmp.Or(g.MemberID, new("")), g.MemberEpoch)
}

func (b *Broker) offsetFetchOneGroup(ctx context.Context, call *protocol.Call, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	var wanted []kmsg.OffsetFetchRequestGroupTopic
	if req.Topics != nil || req.Version < 2 {
		wanted = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		wanted[i].Topic, wanted[i].Partitions = t.Topic, t.Partitions
	}
	topics, err := b.fetchCursors(ctx, call, req, req.Group, wanted)

	resp := kmsg.NewPtrOffsetFetchResponse()
	if resp.ErrorCode = groupCode(err); err != nil && req.Version >= 2 {
		return resp
	}
	for _, t := range topics {
		topic := kmsg.NewOffsetFetchResponseTopic()
		topic.Topic = t.Topic
		for _, p := range t.Partitions {
			// Before version 2 only this keeps a failure from reading as "no commit".
			p.ErrorCode = cmp.Or(resp.ErrorCode, p.ErrorCode)
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// fetchCursors answers for the partitions wanted, or for all if that is nil.
// Beside an error it returns the partitions wanted, without cursors.
func (b *Broker) fetchCursors(ctx context.Context, call *protocol.Call, req *kmsg.OffsetFetchRequest, group string, wanted []kmsg.OffsetFetchRequestGroupTopic) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	id, byID := b.groupID(call, group), req.Version >= 10
	denied := b.authorize(call, auth.Describe, auth.Group(group))
	if wanted == nil && denied != nil {
		return nil, denied
	} else if wanted == nil {
		return b.fetchAllCursors(ctx, call, id, req.RequireStable)
	}
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(wanted))
	var partitions []groupcoord.Partition
	var results []*kmsg.OffsetFetchResponseGroupTopicPartition // where the cursor of each goes
	for i, t := range wanted {
		ref := b.topicNamedOrWithID(call, auth.Describe, byID, t.Topic, t.TopicID)
		out := &topics[i]
		out.Topic, out.TopicID = t.Topic, t.TopicID
		out.Partitions = make([]kmsg.OffsetFetchResponseGroupTopicPartition, len(t.Partitions))
		for j, index := range t.Partitions {
			result := &out.Partitions[j]
			*result = fetchedCursor(index, groupcoord.NoCursor(), false)
			if ref.err == nil {
				partitions, results = append(partitions, groupcoord.Partition{Topic: ref.topic.ID(), Index: index}), append(results, result)
			} else if byID || ref.denied() { // an unknown name merely has no commits
				result.ErrorCode = codeFor(ref.err)
			}
		}
	}
	if denied != nil {
		return topics, denied
	}
	cursors, err := b.groups.Cursors(ctx, id, partitions)
	for i, cursor := range cursors {
		*results[i] = fetchedCursor(partitions[i].Index, cursor, req.RequireStable)
	}
	return topics, err
}

func (b *Broker) fetchAllCursors(ctx context.Context, call *protocol.Call, id groupcoord.GroupID, stableOnly bool) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	subscriptions, err := b.groups.Subscriptions(ctx, id)
	var topics []kmsg.OffsetFetchResponseGroupTopic
	for _, sub := range subscriptions {
		known := b.meta.View().TopicIn(id.Namespace, sub.TopicID)
		if len(sub.Cursors) == 0 || known == nil || !b.sees(call, auth.Topic(known.Name)) {
			continue
		}
		topic := kmsg.NewOffsetFetchResponseGroupTopic()
		topic.Topic, topic.TopicID = known.Name, sub.TopicID
		for _, index := range slices.Sorted(maps.Keys(sub.Cursors)) {
			topic.Partitions = append(topic.Partitions, fetchedCursor(index, sub.Cursors[index], stableOnly))
		}
		topics = append(topics, topic)
	}
	return topics, err
}

// fetchedCursor never gives null metadata, on which older sarama fails.
func fetchedCursor(index int32, cursor groupcoord.Cursor, stableOnly bool) kmsg.OffsetFetchResponseGroupTopicPartition {
	p := kmsg.NewOffsetFetchResponseGroupTopicPartition()
	if stableOnly && cursor.Unstable {
		cursor, p.ErrorCode = groupcoord.NoCursor(), kerr.UnstableOffsetCommit.Code
	}
	p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = index, cursor.Offset, cursor.LeaderEpoch, &cursor.Metadata
	return p
}
