package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/metapb"
)

// CatchUp finds out whether a node that has started has made up for its absence. One goroutine uses it.
type CatchUp struct {
	service *service
	// newest is the last ledger that was begun before every broker reached the bookie again. Later ones
	// owe nothing to its absence, and under load there might always be one that lacks a copy.
	newest uint64
}

// NewCatchUp returns one for the node that cfg describes.
func NewCatchUp(cfg Config) *CatchUp {
	return &CatchUp{service: &service{Config: cfg}, newest: math.MaxUint64}
}

// Check returns what the node is still waiting for, or nil.
func (c *CatchUp) Check(ctx context.Context) error {
	s := c.service
	view, led := s.newest(ctx)
	if !led {
		return errors.New("the metadata has no leader")
	}
	self := view.Node(s.Session.Node)
	if err := (&assess.Cluster{View: view, Voters: s.Meta.Voters()}).CheckCounts(self); err != nil || self.Bookie == 0 {
		return err
	}
	brokers, err := assess.Repairers(view)
	if err != nil {
		return err
	}
	ledgers, err := c.askForBacklog(ctx, brokers, &adminpb.BacklogRequest{Bookie: self.Bookie, NewestLedger: c.newest, ViewIndex: view.Index()})
	if err != nil {
		return err
	}
	after, led := s.newest(ctx)
	if !led {
		return errors.New("the metadata has no leader")
	}
	if c.newest == math.MaxUint64 {
		c.newest = assess.NewestLedger(after)
	}
	switch {
	case ledgers > 0:
		return fmt.Errorf("repair has yet to restore the copies of %d of the ledgers", ledgers)
	case assess.Moved(view, after):
		return errors.New("partitions are moving")
	}
	return nil
}

func (c *CatchUp) askForBacklog(ctx context.Context, brokers []*metapb.Node, request *adminpb.BacklogRequest) (ledgers int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, broker := range brokers {
		asking.Go(func() {
			reply, failure := c.service.peer(broker).Backlog(ctx, connect.NewRequest(request))
			mu.Lock()
			defer mu.Unlock()
			switch {
			case failure != nil:
				err = fmt.Errorf("node %d has yet to say what this bookie lacks: %s", broker.Id, message(failure))
			case reply.Msg.Session != broker.Session:
				err = fmt.Errorf("node %d has stopped, and is not marked down yet", broker.Id)
			default:
				ledgers += reply.Msg.Ledgers
			}
		})
	}
	asking.Wait()
	return ledgers, err
}

func (p *peerService) Backlog(ctx context.Context, req *connect.Request[adminpb.BacklogRequest]) (*connect.Response[adminpb.BacklogResponse], error) {
	reply := &adminpb.BacklogResponse{Session: p.cfg.Session.Token}
	if p.cfg.Ledgers == nil {
		return connect.NewResponse(reply), nil
	}
	if _, err := p.viewAt(ctx, req.Msg.ViewIndex); err != nil {
		return nil, err
	}
	ledgers, err := p.cfg.Ledgers.Backlog(ctx, req.Msg.Bookie, req.Msg.NewestLedger)
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	reply.Ledgers = int64(ledgers)
	return connect.NewResponse(reply), nil
}
