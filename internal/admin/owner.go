package admin

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// serveTimeout ends before the command line's own wait, so that it hears the reason.
	serveTimeout    = 20 * time.Second
	serveRetryPause = 50 * time.Millisecond
	// loadTimeout bounds the attempt to load a chain before its loss is assessed.
	loadTimeout = 2 * time.Second
)

func (p *peerService) Serve(ctx context.Context, req *connect.Request[adminpb.OwnerRequest]) (*connect.Response[adminpb.ServeResponse], error) {
	ctx, cancel := context.WithTimeout(ctx, serveTimeout)
	defer cancel()
	for {
		view, chain, err := p.owned(ctx, req.Msg)
		if err != nil {
			return nil, err
		}
		if err = p.cfg.Serve(ctx, view, chain); err == nil {
			return connect.NewResponse(&adminpb.ServeResponse{}), nil
		}
		if !pace.Sleep(ctx, serveRetryPause) {
			return nil, connect.NewError(connect.CodeUnavailable, err)
		}
	}
}

func (p *peerService) Recover(ctx context.Context, req *connect.Request[adminpb.OwnerRecoverRequest]) (*connect.Response[adminpb.RecoverPartitionResponse], error) {
	view, chain, err := p.owned(ctx, req.Msg.Chain)
	if err != nil {
		return nil, err
	}
	// A chain loads at its first use, so nothing may have met its damage yet.
	loading, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	loadErr := p.cfg.Serve(loading, view, chain)
	loss, err := p.cfg.Ledgers.PreviewLoss(ctx, chain.ID())
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	preview := describeLoss(loss)
	if preview == nil && loadErr != nil {
		return nil, fail(connect.CodeUnavailable, "no loss was found, yet it is not in service (%w): see quire cluster status", loadErr)
	}
	if damage := p.objectDamage(chain.ID()); preview == nil && damage != "" {
		return nil, fail(connect.CodeFailedPrecondition, "%s; put the object back, or give those offsets up with kafka-delete-records.sh", damage)
	}
	if req.Msg.Accept == nil || preview == nil {
		return connect.NewResponse(&adminpb.RecoverPartitionResponse{Loss: preview}), nil
	}
	if !proto.Equal(preview, req.Msg.Accept) {
		return nil, connect.NewError(connect.CodeAborted, errors.New("the loss is no longer the one that was shown, so nothing was changed: run this again"))
	}
	if loss, err = p.cfg.Ledgers.AcceptLoss(ctx, chain.ID()); err != nil {
		return nil, fail(connect.CodeUnavailable, "%w; some of the loss may have been accepted: run this again", err)
	}
	return connect.NewResponse(&adminpb.RecoverPartitionResponse{Loss: describeLoss(loss), Accepted: loss.Ledgers > 0}), nil
}

// objectDamage returns what is wrong with a chain's objects, which a loss does not cover.
func (p *peerService) objectDamage(id metapb.ChainID) string {
	for _, t := range p.cfg.Ledgers.Troubles() {
		if t.Chain == id && t.InObject {
			return t.Reason
		}
	}
	return ""
}

// describeLoss returns nil if nothing is lost.
func describeLoss(loss ledger.Loss) *adminpb.Loss {
	if loss.Ledgers == 0 {
		return nil
	}
	described := &adminpb.Loss{EndUnknown: loss.EndUnknown, StateLost: loss.StateLost, Down: loss.Down}
	for _, r := range loss.Ranges {
		described.Ranges = append(described.Ranges, &adminpb.Range{First: r.First, Last: r.End - 1})
	}
	return described
}

// owned waits for a view as new as the caller's, and returns the chain if it is this node's.
func (p *peerService) owned(ctx context.Context, req *adminpb.OwnerRequest) (*raftmeta.View, *metapb.Chain, error) {
	view, err := p.viewAt(ctx, req.GetViewIndex())
	if err != nil {
		return nil, nil, err
	}
	id := metapb.ChainID{Index: req.GetIndex()}
	copy(id.Topic[:], req.GetTopicId())
	if chain := view.Chain(id); p.cfg.Ledgers != nil && view.Owns(p.cfg.Session, chain) {
		return view, chain, nil
	}
	return nil, nil, fail(connect.CodeAborted, "it has moved again")
}
