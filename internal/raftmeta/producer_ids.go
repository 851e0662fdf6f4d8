package raftmeta

import (
	"context"

	"github.com/quiremq/quire/internal/metapb"
)

const producerIDBlock = 1000

// producerIDs is the rest of this process's block. A restart wastes it.
type producerIDs struct {
	// turn guards next and end. Unlike a mutex, a caller can give up waiting for it.
	turn      chan struct{}
	next, end int64
}

func newProducerIDs() producerIDs { return producerIDs{turn: make(chan struct{}, 1)} }

// NextProducerID returns an id that the cluster has never given out. Only one
// call in a thousand goes to Raft.
func (s *Store) NextProducerID(ctx context.Context) (int64, error) {
	ids := &s.producerIDs
	select {
	case ids.turn <- struct{}{}:
		defer func() { <-ids.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if ids.next == ids.end {
		result, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_AllocateProducerIds{
			AllocateProducerIds: &metapb.AllocateProducerIds{Count: producerIDBlock},
		}})
		if err != nil {
			return 0, err
		}
		ids.next, ids.end = result.FirstProducerID, result.FirstProducerID+producerIDBlock
	}
	ids.next++
	return ids.next - 1, nil
}
