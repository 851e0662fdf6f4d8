package admin

import (
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
)

func (s *service) FinalizeUpgrade(ctx context.Context, req *connect.Request[adminpb.Level]) (*connect.Response[adminpb.Level], error) {
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	switch level := req.Msg.Level; {
	case level == 0 || level > view.NewestLevel():
		return nil, fail(connect.CodeInvalidArgument, "level must be one that the nodes know, which is at most %d", view.NewestLevel())
	case level <= view.Level():
		return connect.NewResponse(&adminpb.Level{Level: view.Level()}), nil
	case view.Behind(level) != "":
		return nil, fail(connect.CodeFailedPrecondition, "an older release is still registered, on %s: upgrade or decommission those first", view.Behind(level))
	}
	view, err = s.propose(ctx, &metapb.Command{Kind: &metapb.Command_FinalizeUpgrade{FinalizeUpgrade: &metapb.FinalizeUpgrade{Level: req.Msg.Level}}})
	if err != nil {
		return nil, err
	}
	s.spread(ctx)
	return connect.NewResponse(&adminpb.Level{Level: view.Level()}), nil
}
