package kafkacompat

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

// offsetCommit serves versions 0-10. Version 1 adds the member and generation,
// 2-4 carry a retention, 6 adds the leader epoch, 7 static members, 9 member
// epochs, and 10 names topics by id. The commit time that version 1 may give is ignored.
func (b *Broker) offsetCommit(ctx context.Context, call *protocol.Call, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	commit := groupcoord.Commit{
		Group:       b.groupID(call, req.Group),
		Member:      groupcoord.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Generation:  req.Generation,
		ClassicOnly: req.Version < 9,
		Retention:   commitRetention(req),
	}
	resp := kmsg.NewPtrOffsetCommitResponse()
	resp.Topics = make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))
	denied := b.authorize(call, auth.Read, auth.Group(req.Group))
	var codes []*int16 // where the outcome of each of commit.Cursors goes
	for i, t := range req.Topics {
		ref := b.topicNamedOrWithID(call, auth.Read, req.Version >= 10, t.Topic, t.TopicID)
		ref.err = cmp.Or(denied, ref.err)
		out := &resp.Topics[i]
		out.Topic, out.TopicID = t.Topic, t.TopicID
		out.Partitions = make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		for j, p := range t.Partitions {
			result := &out.Partitions[j]
			result.Partition = p.Partition
			if _, err := ref.partitionID(p.Partition); err != nil {
				result.ErrorCode = codeFor(err)
				continue
			}
			commit.Cursors, codes = append(commit.Cursors, committedCursor(ref.topic, p)), append(codes, &result.ErrorCode)
		}
	}
	if len(codes) == 0 {
		return resp
	}

	each, err := b.groups.Commit(ctx, commit)
	for i, code := range codes {
		if err != nil {
			*code = commitCode(err, req.Version)
		} else {
			*code = groupCode(each[i])
		}
	}
	return resp
}

func committedCursor(topic *metapb.Topic, p kmsg.OffsetCommitRequestTopicPartition) groupcoord.PartitionCursor {
	c := groupcoord.PartitionCursor{
		Partition: groupcoord.Partition{Topic: topic.ID(), Index: p.Partition},
		Cursor:    groupcoord.Cursor{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch},
	}
	if p.Metadata != nil {
		c.Metadata = *p.Metadata
	}
	return c
}

// commitRetention returns the retention that the client asks for, if any.
func commitRetention(req *kmsg.OffsetCommitRequest) *time.Duration {
	if req.Version < 2 || req.Version > 4 || req.RetentionTimeMillis < 0 {
		return nil
	}
	// Clients say "for ever" with the largest int64, which would overflow.
	return new(time.Duration(min(req.RetentionTimeMillis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond)
}

func commitCode(err error, version int16) int16 {
	switch {
	case errors.Is(err, groupcoord.ErrGroupNotFound) && version < 9:
		return kerr.IllegalGeneration.Code
	case errors.Is(err, groupcoord.ErrTooLarge), errors.Is(err, groupcoord.ErrNoRoom):
		return kerr.InvalidCommitOffsetSize.Code
	}
	return groupCode(err)
}
