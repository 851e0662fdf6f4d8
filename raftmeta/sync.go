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
	if len(s.raft.GetConfiguration().Configuration().Servers) == 1 {
		return s.View(), nil
	}
	// Naming the cluster again changes nothing, and is ordered after all that is committed.
	result, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_InitCluster{
		InitCluster: &metapb.InitCluster{Id: s.View().ClusterID()},
	}})
	return result.View, err
}
