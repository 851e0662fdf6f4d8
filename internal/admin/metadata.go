package admin

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/web"
)

const (
	// BackupRoute is outside the service, as a backup may be of any size.
	BackupRoute = Prefix + "/metadata/backup"
	// CurrentHeader says whether a leader has vouched that a backup lacks nothing.
	CurrentHeader = "Quire-Current"
)

// backUp works without a leader too, when it may be needed most.
func (s *service) backUp(w http.ResponseWriter, r *http.Request) {
	view, led := s.newest(r.Context())
	// It has the hashes of all passwords.
	s.Guard.Audit().Changed(web.CallerOf(r.Context()), "back up metadata", "the cluster")
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set(CurrentHeader, strconv.FormatBool(led))
	if err := view.WriteBackup(w, time.Now()); err != nil {
		panic(http.ErrAbortHandler) // So that no client takes a part for the whole.
	}
}

func (s *service) DiscardLeftovers(ctx context.Context, req *connect.Request[adminpb.DiscardLeftoversRequest]) (*connect.Response[adminpb.Restore], error) {
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	switch restore := describeRestore(view); {
	case restore == nil:
		return nil, fail(connect.CodeFailedPrecondition, "the metadata was never restored, so there are no leftovers")
	case restore.Generation != req.Msg.Generation:
		return nil, fail(connect.CodeFailedPrecondition, "the metadata is of generation %d, not %d: see quire cluster status", restore.Generation, req.Msg.Generation)
	case view.Unrecovered() > 0:
		return nil, fail(connect.CodeFailedPrecondition, "some ledgers from before the restore have no known end (%d): see quire cluster status, and quire partition recover-all", view.Unrecovered())
	}
	view, err = s.propose(ctx, &metapb.Command{Kind: &metapb.Command_DiscardLeftovers{
		DiscardLeftovers: &metapb.DiscardLeftovers{Origin: view.Restore().Origin},
	}})
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(describeRestore(view)), nil
}

func describeRestore(view *raftmeta.View) *adminpb.Restore {
	restore := view.Restore()
	if restore == nil {
		return nil
	}
	return &adminpb.Restore{
		Generation: int32(view.Lineage().Generation()), AtMs: restore.AtMs, Incomplete: restore.Incomplete, KeepingLeftovers: restore.Keeping,
	}
}
