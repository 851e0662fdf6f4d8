package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/subpb"
)

// peer answers for this broker.
type peer struct {
	meta       *raftmeta.Store
	groups     *groupcoord.Coordinator
	partitions *partition.Manager
}

func answer[Resp any](resp *Resp, err error) (*connect.Response[Resp], error) {
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(resp), nil
}

// catchUp makes sure that a topic which the caller knows is missing here only if it has been deleted.
func (p *peer) catchUp(ctx context.Context, id metapb.TopicID) (*metapb.Topic, error) {
	if topic := p.meta.View().Topic(id); topic != nil {
		return topic, nil
	}
	view, err := p.meta.Sync(ctx)
	if err != nil {
		return nil, fmt.Errorf("catch up with the metadata: %w", err)
	}
	return view.Topic(id), nil
}

func (p *peer) Claim(ctx context.Context, r *connect.Request[subpb.ClaimRequest]) (*connect.Response[subpb.ClaimResponse], error) {
	// The topic, or its alias, may be newer than this node's view.
	if p.meta.View().TopicIn(r.Msg.Group.GetNamespace(), r.Msg.Partition.ID().Topic) == nil {
		if _, err := p.meta.Sync(ctx); err != nil {
			return nil, fmt.Errorf("catch up with the metadata: %w", err)
		}
	}
	claimed, err := p.groups.Claim(ctx, groupcoord.Claim{
		Group: groupID(r.Msg.Group), Partition: r.Msg.Partition.ID(), OwnerEpoch: r.Msg.OwnerEpoch, Token: r.Msg.Token,
	})
	return answer(&subpb.ClaimResponse{Keyed: claimed.Keyed, Progress: claimed.Progress, Members: claimed.Members}, err)
}

func (p *peer) Store(ctx context.Context, r *connect.Request[subpb.StoreRequest]) (*connect.Response[subpb.StoreResponse], error) {
	claimed, err := p.groups.StoreProgress(ctx, groupcoord.StoreProgress{
		Group: groupID(r.Msg.Group), Partition: r.Msg.Partition.ID(), Token: r.Msg.Token, Serial: r.Msg.Serial, Change: r.Msg.Change,
	})
	return answer(&subpb.StoreResponse{Start: claimed.Progress.GetStart(), Members: claimed.Members}, err)
}

func (p *peer) Describe(ctx context.Context, r *connect.Request[subpb.Group]) (*connect.Response[subpb.Description], error) {
	return answer(p.groups.Overview(ctx, groupID(r.Msg)))
}

func (p *peer) Seek(ctx context.Context, r *connect.Request[subpb.SeekRequest]) (*connect.Response[subpb.Nothing], error) {
	seek := groupcoord.Seek{Group: groupID(r.Msg.Group), Intent: groupcoord.AsOperator}
	if r.Msg.Create {
		seek.Intent = groupcoord.AsCreator
	}
	for _, c := range r.Msg.Cursors {
		seek.Cursors = append(seek.Cursors, groupcoord.PartitionCursor{
			Partition: c.Partition.ID(), Cursor: groupcoord.Cursor{Offset: c.Offset, LeaderEpoch: partition.NoEpoch},
		})
	}
	// The topic and the group's type may be newer than this node's view.
	if _, err := p.meta.Sync(ctx); err != nil {
		return nil, err
	}
	return answer(&subpb.Nothing{}, p.groups.Seek(ctx, seek))
}

func (p *peer) Delete(ctx context.Context, r *connect.Request[subpb.DeleteRequest]) (*connect.Response[subpb.Nothing], error) {
	if len(r.Msg.TopicId) == 0 {
		return answer(&subpb.Nothing{}, p.groups.Delete(ctx, groupID(r.Msg.Group)))
	}
	each, err := p.groups.Unsubscribe(ctx, groupcoord.Unsubscribe{
		Group: groupID(r.Msg.Group), Intent: groupcoord.AsOperator, Topics: []metapb.TopicID{subpb.TopicID(r.Msg.TopicId)},
	})
	return answer(&subpb.Nothing{}, cmp.Or(err, errors.Join(each...)))
}

func (p *peer) List(ctx context.Context, r *connect.Request[subpb.ListRequest]) (*connect.Response[subpb.ListResponse], error) {
	groups, shards, err := p.groups.Overviews(ctx, r.Msg.Namespace)
	return answer(&subpb.ListResponse{Groups: groups, Shards: shards}, err)
}

func (p *peer) Slowest(ctx context.Context, r *connect.Request[subpb.SlowestRequest]) (*connect.Response[subpb.SlowestResponse], error) {
	if r.Msg.ToDelete {
		// Data is deleted on this answer, so it must know of every partition that the caller does.
		if _, err := p.meta.Sync(ctx); err != nil {
			return nil, err
		}
	}
	var topics []*metapb.Topic
	for _, id := range r.Msg.TopicIds {
		if topic := p.meta.View().Topic(subpb.TopicID(id)); topic != nil {
			topics = append(topics, topic)
		}
	}
	slowest, shards, err := p.groups.Slowest(ctx, topics, r.Msg.ToDelete)
	resp := &subpb.SlowestResponse{Shards: shards}
	for id, cursor := range slowest {
		resp.Cursors = append(resp.Cursors, encodeCursor(id, cursor))
	}
	return answer(resp, err)
}

func (p *peer) Evict(ctx context.Context, r *connect.Request[subpb.EvictRequest]) (*connect.Response[subpb.EvictResponse], error) {
	id, resp := r.Msg.Partition.ID(), &subpb.EvictResponse{}
	moved, err := p.groups.Evict(ctx, groupcoord.Evict{Partition: id, LogStart: r.Msg.LogStart, To: r.Msg.To})
	for _, cursor := range moved {
		resp.Cursors = append(resp.Cursors, encodeCursor(id, cursor))
	}
	if len(moved) > 0 {
		err = nil // What was skipped must be counted, and the next check sees to the rest.
	}
	return answer(resp, err)
}

func encodeCursor(id partition.ID, c groupcoord.GroupCursor) *subpb.Cursor {
	return &subpb.Cursor{Partition: subpb.PartitionOf(id), Group: []byte(c.Group), Offset: c.Offset, Evicted: c.Evicted}
}
