package raftmeta

import (
	"context"
	"sync"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

// Spread returns once every node that is up has a view as new as this one's, so
// that they act on a change without a Sync of their own. It gives up on a node
// that fails to answer, or when ctx ends: that node learns of it as of any other.
func (s *Store) Spread(ctx context.Context) {
	if s.peers == nil {
		return
	}
	view := s.View()
	var asking sync.WaitGroup
	for node := range view.Nodes() {
		if node.Down || node.RaftId == string(s.id) {
			continue
		}
		asking.Go(func() {
			_, _ = s.peers.client(node.Address).AwaitIndex(ctx, connect.NewRequest(&peerpb.AwaitIndexRequest{Index: view.Index()}))
		})
	}
	asking.Wait()
}

// AwaitIndex implements peerpbconnect.PeerHandler.
func (p peerService) AwaitIndex(ctx context.Context, req *connect.Request[peerpb.AwaitIndexRequest]) (*connect.Response[peerpb.AwaitIndexReply], error) {
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	if _, err := p.store.awaitIndex(ctx, req.Msg.Index); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	return connect.NewResponse(&peerpb.AwaitIndexReply{}), nil
}
