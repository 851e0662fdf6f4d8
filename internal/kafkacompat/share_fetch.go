package kafkacompat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/share"
)

// recordLimitMode asks for no more than MaxRecords, even if that splits a batch.
const recordLimitMode = 1

// shareFetch serves versions 1-2. Version 2 can renew locks, and keep strictly to its number of records.
func (b *Broker) shareFetch(ctx context.Context, call *protocol.Call, req *kmsg.ShareFetchRequest) protocol.Reply {
	resp := kmsg.NewPtrShareFetchResponse()
	resp.Version = req.Version
	request, err := b.shareRequestOf(call, req)
	var reply *share.Reply
	if err == nil {
		reply, err = b.shares.Serve(ctx, request)
	}
	if errors.Is(err, share.ErrTooManySessions) {
		pace.Sleep(ctx, request.MaxWait) // Clients ask again at once.
	}
	if resp.ErrorCode, resp.ErrorMessage = shareError(err); err != nil {
		return protocol.Reply{Body: resp}
	}

	resp.AcquisitionLockTimeoutMillis = int32(b.shares.Settings(request.Member.Group).LockDuration.Milliseconds())
	hints, places := leaderHints{broker: b, call: call, wanted: true}, make(map[metapb.TopicID]int)
	byTopic := make([][][]entry.Entry, 0, len(req.Topics))
	for _, o := range reply.Outcomes {
		t := groupInto(&resp.Topics, places, o.Partition.Topic, kmsg.ShareFetchResponseTopic{TopicID: o.Partition.Topic})
		t.Partitions = append(t.Partitions, b.sharedPartition(o, &hints))
		if len(byTopic) < len(resp.Topics) {
			byTopic = append(byTopic, nil)
		}
		if place := places[o.Partition.Topic]; len(o.Batches) > 0 {
			byTopic[place] = append(byTopic[place], o.Batches)
		}
	}
	for _, e := range hints.named {
		resp.NodeEndpoints = append(resp.NodeEndpoints, kmsg.ShareFetchResponseNodeEndpoint{NodeID: e.id, Host: e.host, Port: e.port, Rack: e.rack})
	}
	b.traffic.CountErrors(resp)
	return b.replyWithRecords(resp, slices.Concat(byTopic...), reply.Release)
}

func (b *Broker) shareRequestOf(call *protocol.Call, req *kmsg.ShareFetchRequest) (*share.Request, error) {
	member, err := b.shareMember(call, req.GroupID, req.MemberID)
	if err != nil {
		return nil, err
	}
	if req.IsRenewAck && req.MaxBytes|req.MinBytes|req.MaxRecords|req.MaxWaitMillis != 0 {
		return nil, fmt.Errorf("%w: a request that renews locks must ask for no bytes, records or wait", kerr.InvalidRequest)
	}
	maxBytes := min(int(req.MaxBytes), b.settings.Values().FetchMaxBytes, b.largestFetch, termsOf(call).FetchBytes())
	request := &share.Request{
		Member: member, Epoch: req.ShareSessionEpoch, Renews: req.IsRenewAck, Authorize: b.shareAccess(call),
		Records: int64(req.MaxRecords), LotSize: int64(req.BatchSize), Strict: req.ShareAcquireMode == recordLimitMode,
		MinBytes: min(int(req.MinBytes), maxBytes), MaxBytes: maxBytes, MaxWait: time.Duration(req.MaxWaitMillis) * time.Millisecond,
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			acks := share.Acks{Partition: partition.ID{Topic: t.TopicID, Index: p.Partition}}
			for _, a := range p.AcknowledgementBatches {
				acks.List = append(acks.List, acknowledgementOf(a.FirstOffset, a.LastOffset, a.AcknowledgeTypes))
			}
			if request.Add = append(request.Add, acks.Partition); len(acks.List) > 0 {
				request.Acks = append(request.Acks, acks)
			}
		}
	}
	for _, t := range req.ForgottenTopicsData {
		for _, index := range t.Partitions {
			request.Forget = append(request.Forget, partition.ID{Topic: t.TopicID, Index: index})
		}
	}
	if request.Epoch == share.OpenEpoch && len(request.Acks) > 0 {
		return nil, fmt.Errorf("%w: the request that opens a session cannot acknowledge", kerr.InvalidRequest)
	}
	return request, nil
}

func acknowledgementOf(first, last int64, types []int8) share.Acknowledgement {
	a := share.Acknowledgement{First: first, Last: last, Verdicts: make([]share.Verdict, len(types))}
	for i, t := range types {
		a.Verdicts[i] = share.Verdict(t)
	}
	return a
}

func (b *Broker) sharedPartition(o *share.Outcome, hints *leaderHints) kmsg.ShareFetchResponseTopicPartition {
	p := kmsg.NewShareFetchResponseTopicPartition()
	// Null records make librdkafka reject the whole reply.
	p.Partition, p.Records = o.Partition.Index, []byte{}
	p.AcknowledgeErrorCode, p.AcknowledgeErrorMessage = shareError(o.AckErr)
	if p.ErrorCode, p.ErrorMessage = shareFetchError(o.Err); p.ErrorCode == kerr.NotLeaderForPartition.Code {
		p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = hints.forError(p.ErrorCode, b.meta.View().Topic(o.Partition.Topic), p.Partition)
	}
	if len(o.Batches) > 0 {
		p.Records = recordsPlaceholder
	}
	for _, g := range o.Grants {
		p.AcquiredRecords = append(p.AcquiredRecords,
			kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{FirstOffset: g.First, LastOffset: g.Last, DeliveryCount: int16(g.Deliveries)})
	}
	return p
}
