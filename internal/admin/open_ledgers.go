package admin

import (
	"context"
	"maps"
	"sync"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// openLedger returns the chain's last ledger, unless that is closed.
func openLedger(view *raftmeta.View, chain *metapb.Chain) *metapb.Ledger {
	if last := view.Ledger(chain.LastLedger()); last != nil && last.State != metapb.Ledger_CLOSED {
		return last
	}
	return nil
}

// askWriters asks the owners of the chains' open ledgers at once. What one does not tell is left out.
func (s *service) askWriters(ctx context.Context, view *raftmeta.View, chains []*metapb.Chain) assess.OpenLedgers {
	byOwner := make(map[int32][]uint64)
	for _, chain := range chains {
		if open := openLedger(view, chain); open != nil {
			byOwner[chain.Owner] = append(byOwner[chain.Owner], open.Id)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	told := make(assess.OpenLedgers)
	var mu sync.Mutex
	var asking sync.WaitGroup
	for id, ledgers := range byOwner {
		owner := view.Node(id)
		if owner == nil || owner.Down {
			continue
		}
		asking.Go(func() {
			if reply, err := s.peer(owner).OpenLedgers(ctx, connect.NewRequest(&adminpb.OpenLedgersRequest{Ids: ledgers})); err == nil {
				mu.Lock()
				defer mu.Unlock()
				maps.Copy(told, reply.Msg.Ledgers)
			}
		})
	}
	asking.Wait()
	return told
}

func (p *peerService) OpenLedgers(_ context.Context, req *connect.Request[adminpb.OpenLedgersRequest]) (*connect.Response[adminpb.OpenLedgersResponse], error) {
	reply := &adminpb.OpenLedgersResponse{Ledgers: make(map[uint64]*adminpb.OpenLedger, len(req.Msg.Ids))}
	for _, id := range req.Msg.Ids {
		record := p.cfg.Meta.View().Ledger(id)
		if record == nil || p.cfg.Ledgers == nil {
			continue
		}
		if w, open := p.cfg.Ledgers.Writing(record); open {
			reply.Ledgers[id] = &adminpb.OpenLedger{End: w.End, Bytes: w.Bytes, CreatedMs: new(w.OpenedAt.UnixMilli()), Missed: w.Missed}
		} else if end := p.cfg.Meta.View().Ledger(id).GetEnd(); end != nil {
			reply.Ledgers[id] = &adminpb.OpenLedger{End: end.Position, Bytes: end.Bytes}
		}
	}
	return connect.NewResponse(reply), nil
}
