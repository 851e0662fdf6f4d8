package raftmeta

import (
	"context"

	"github.com/quiremq/quire/internal/metapb"
)

// Sync returns a view that holds every command answered, on any node, before
// the call. On a node that is alone it writes nothing, so it works on a full disk.
func (s *Store) Sync(ctx context.Context) (*View, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	if s.servers() == 1 {
		return s.View(), nil
	}
	return s.nameCluster(ctx, s.View().ClusterID())
}

// nameCluster gives the cluster an id if it has none. Either way it is ordered
// after all that is committed, so the view that it returns has all of that.
func (s *Store) nameCluster(ctx context.Context, id string) (*View, error) {
	result, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_InitCluster{
		InitCluster: &metapb.InitCluster{Id: id},
	}})
	return result.View, err
}
