package admin

import (
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/rpc"
)

// OpenBytes asks another node for the sizes of the ledgers that it is writing, by id.
func OpenBytes(ctx context.Context, dialer *rpc.Dialer, node *metapb.Node) (map[uint64]int64, error) {
	reply, err := remotePeer(dialer, node).OpenBytes(ctx, connect.NewRequest(&adminpb.OpenBytesRequest{}))
	if err != nil {
		return nil, err
	}
	return reply.Msg.Ledgers, nil
}

func (p *peerService) OpenBytes(context.Context, *connect.Request[adminpb.OpenBytesRequest]) (*connect.Response[adminpb.OpenBytesResponse], error) {
	reply := &adminpb.OpenBytesResponse{}
	if p.cfg.Ledgers != nil {
		reply.Ledgers = p.cfg.Ledgers.OpenBytes()
	}
	return connect.NewResponse(reply), nil
}
