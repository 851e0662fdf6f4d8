package admin

import (
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// A page of ledgers ends with the partition that reaches either bound.
const (
	maxListedChains  = 100
	maxListedLedgers = 5000
)

func (s *service) ListLedgers(ctx context.Context, req *connect.Request[adminpb.ListLedgersRequest]) (*connect.Response[adminpb.LedgerList], error) {
	asked := req.Msg
	limit, err := pageSize(asked.Limit)
	if err != nil {
		return nil, err
	}
	view, led := s.newest(ctx)
	topic, err := topicOrCoordinator(view, scopeOf(ctx).namespace, asked.Topic, asked.Coordinator)
	if err != nil {
		return nil, err
	}
	next, end := asked.FirstPartition, topic.Partitions
	if asked.Partition != nil {
		next, end = *asked.Partition, *asked.Partition+1
	}
	if err := checkIndex(topic, next); err != nil {
		return nil, err
	}
	var chains []*metapb.Chain
	for listed := 0; next < end && len(chains) < maxListedChains && listed < maxListedLedgers; next++ {
		chain := view.Chain(metapb.ChainID{Topic: topic.ID(), Index: next})
		chains, listed = append(chains, chain), listed+min(len(chain.Ledgers), limit)
	}

	layout := s.layoutOf(ctx, view, led, chains...)
	list := &adminpb.LedgerList{Bookies: layout.Bookies()}
	for _, chain := range chains {
		list.Chains = append(list.Chains, layout.Chain(chain, asked.UpTo, limit))
	}
	if next < end {
		list.NextPartition = &next
	}
	return connect.NewResponse(list), nil
}

// DescribeLedger says the same of a ledger that the caller may not see as of one that does not exist.
func (s *service) DescribeLedger(ctx context.Context, req *connect.Request[adminpb.LedgerName]) (*connect.Response[adminpb.Ledger], error) {
	view, led := s.newest(ctx)
	record := view.Ledger(req.Msg.Id)
	if record == nil || !scopeOf(ctx).seesLedgersOf(view.Topic(record.Chain().Topic), req.Msg.Namespace) {
		return nil, fail(connect.CodeNotFound, "there is no ledger %d: retention or compaction may have removed it, and quire ledger list has a topic's", req.Msg.Id)
	}
	return connect.NewResponse(s.layoutOf(ctx, view, led, view.Chain(record.Chain())).Ledger(record)), nil
}

// seesLedgersOf is for a caller who sees the cluster. The request may name a namespace to look in.
func (in scope) seesLedgersOf(topic *metapb.Topic, named string) bool {
	switch topic.Namespace {
	case raftmeta.SystemNamespace:
		return true
	case in.namespace:
		return in.permits(auth.Describe, auth.Topic(topic.Name))
	default:
		return named == "" && in.manages(topic.Namespace)
	}
}

func (s *service) layoutOf(ctx context.Context, view *raftmeta.View, led bool, chains ...*metapb.Chain) *assess.Layout {
	objectKey := func(object uint64) string { return ledger.ObjectKey(view.ClusterID(), object) }
	return s.inspect(ctx, view, led).Layout(s.askWriters(ctx, view, chains), objectKey)
}
