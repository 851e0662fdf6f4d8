package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/share"
)

// shareAcknowledge serves versions 1-2. Version 2 can renew locks.
func (b *Broker) shareAcknowledge(ctx context.Context, call *protocol.Call, req *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	resp := kmsg.NewPtrShareAcknowledgeResponse()
	member, err := b.shareMember(call, req.GroupID, req.MemberID)
	if err == nil && req.ShareSessionEpoch == share.OpenEpoch {
		err = share.ErrSessionEpoch
	}
	var reply *share.Reply
	acks := acksOf(req)
	if err == nil {
		reply, err = b.shares.Serve(ctx, &share.Request{Member: member, Epoch: req.ShareSessionEpoch, Renews: req.IsRenewAck, Acks: acks, Authorize: b.shareAccess(call)})
	}
	if resp.ErrorCode, resp.ErrorMessage = shareError(err); err != nil {
		return resp
	}
	defer reply.Release()

	resp.AcquisitionLockTimeoutMillis = int32(b.shares.Settings(member.Group).LockDuration.Milliseconds())
	hints, places := leaderHints{broker: b, call: call, wanted: true}, make(map[metapb.TopicID]int)
	saysNothing := !slices.ContainsFunc(acks, func(a share.Acks) bool { return len(a.List) > 0 })
	for _, o := range reply.Outcomes {
		if saysNothing && o.AckErr == nil {
			continue // Kafka then names only the partitions that it refuses.
		}
		p := kmsg.NewShareAcknowledgeResponseTopicPartition()
		p.Partition = o.Partition.Index
		if p.ErrorCode, p.ErrorMessage = shareError(o.AckErr); p.ErrorCode == kerr.NotLeaderForPartition.Code {
			p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = hints.forError(p.ErrorCode, b.meta.View().Topic(o.Partition.Topic), p.Partition)
		}
		t := groupInto(&resp.Topics, places, o.Partition.Topic, kmsg.ShareAcknowledgeResponseTopic{TopicID: o.Partition.Topic})
		t.Partitions = append(t.Partitions, p)
	}
	for _, e := range hints.named {
		resp.NodeEndpoints = append(resp.NodeEndpoints, kmsg.ShareAcknowledgeResponseNodeEndpoint{NodeID: e.id, Host: e.host, Port: e.port, Rack: e.rack})
	}
	return resp
}

func acksOf(req *kmsg.ShareAcknowledgeRequest) (all []share.Acks) {
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			acks := share.Acks{Partition: partition.ID{Topic: t.TopicID, Index: p.Partition}}
			for _, a := range p.AcknowledgementBatches {
				acks.List = append(acks.List, acknowledgementOf(a.FirstOffset, a.LastOffset, a.AcknowledgeTypes))
			}
			all = append(all, acks)
		}
	}
	return all
}
