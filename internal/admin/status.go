package admin

import (
	"context"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// answerTimeout is how long the leader, and then each node, has to answer.
	answerTimeout = 2 * time.Second
	// A node that is marked down is asked too, but hardly waited for.
	downAnswerTimeout = 300 * time.Millisecond
)

func (s *service) Status(ctx context.Context, _ *connect.Request[adminpb.StatusRequest]) (*connect.Response[adminpb.StatusResponse], error) {
	return connect.NewResponse(Status(ctx, s.Config)), nil
}

// Status judges the cluster as this node sees it.
func Status(ctx context.Context, cfg Config) *adminpb.StatusResponse {
	s := &service{Config: cfg}
	view, led := s.newest(ctx)
	status := s.inspect(ctx, view, led).Status()
	status.AnsweredBy, status.Restore = s.Session.Node, describeRestore(view)
	return status
}

// newest returns the best view to be had, and whether a leader vouched for it.
func (s *service) newest(ctx context.Context) (view *raftmeta.View, led bool) {
	if _, known := s.Meta.Leader(); known {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		if view, err := s.Meta.Sync(ctx); err == nil {
			return view, true
		}
	}
	return s.Meta.View(), false
}

// inspect asks all nodes for their reports at once.
func (s *service) inspect(ctx context.Context, view *raftmeta.View, led bool) *assess.Cluster {
	cluster := &assess.Cluster{
		View: view, Voters: s.Meta.Voters(), Reports: make(map[int32]*adminpb.ReportResponse),
		MinAcks: func(topic *metapb.Topic) int { return s.Settings.Topic(topic).MinInSyncReplicas },
	}
	leader, _ := s.Meta.Leader()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for node := range view.Nodes() {
		// A node that is down may have left its address to another.
		if led && node.Meta && node.Address == leader && (cluster.Leader == nil || cluster.Leader.Down) {
			cluster.Leader = node
		}
		asking.Go(func() {
			if report := s.ask(ctx, node); report != nil {
				mu.Lock()
				defer mu.Unlock()
				cluster.Reports[node.Id] = report
			}
		})
	}
	asking.Wait()
	return cluster
}

// ask returns nil unless the node's registered process answers.
func (s *service) ask(ctx context.Context, node *metapb.Node) *adminpb.ReportResponse {
	timeout := answerTimeout
	if node.Down {
		timeout = downAnswerTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := s.peer(node).Report(ctx, connect.NewRequest(&adminpb.ReportRequest{}))
	if err != nil || reply.Msg.Session != node.Session {
		return nil
	}
	return reply.Msg
}

func (p *peerService) Report(context.Context, *connect.Request[adminpb.ReportRequest]) (*connect.Response[adminpb.ReportResponse], error) {
	report := &adminpb.ReportResponse{Session: p.cfg.Session.Token}
	switch bookie := p.cfg.Bookie; {
	case bookie == nil:
	case bookie.FreeBytes() == entry.DiskFailed:
		report.Disk = assess.DiskFailed
	case !bookie.HasRoom():
		report.Disk = assess.DiskFull
	default:
		report.Disk, report.FreeBytes = assess.DiskOK, max(bookie.FreeBytes(), 0)
	}
	if p.cfg.Ledgers != nil {
		for _, t := range p.cfg.Ledgers.Troubles() {
			report.Troubles = append(report.Troubles, &adminpb.Trouble{
				TopicId: t.Chain.Topic[:], Index: t.Chain.Index, Ledger: t.Ledger, Offline: t.Offline || t.Unreadable, Reason: t.Reason,
			})
		}
	}
	if p.cfg.Offloads {
		stats := p.cfg.Ledgers.TierStats()
		report.Tiers = &adminpb.TierReport{
			LocalBytes: stats.LocalBytes, LagBytes: stats.LagBytes, LagMs: stats.Lag.Milliseconds(),
			DamagedLedgers: int32(stats.DamagedLedgers), Failure: strings.ReplaceAll(stats.Failure, "\n", "; "),
		}
	}
	return connect.NewResponse(report), nil
}
