package subscription

import (
	"context"
	"fmt"
	"sync"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/subpb"
)

func ownerOf(view *raftmeta.View, id partition.ID) (*metapb.Node, error) {
	chain := view.Chain(id)
	if chain == nil {
		return nil, partition.ErrUnknownPartition
	}
	if node := view.Node(chain.Owner); node != nil && !node.Down {
		return node, nil
	}
	return nil, fmt.Errorf("%w: its owner, node %d, is down", ledger.ErrUnavailable, chain.Owner)
}

// Measure asks the partitions' owners, and returns an answer or a failure for each place.
func (c *Cluster) Measure(ctx context.Context, places []*subpb.Place) []*subpb.Measure {
	view, measures := c.meta.View(), make([]*subpb.Measure, len(places))
	byOwner := make(map[*metapb.Node][]int)
	for i, place := range places {
		if owner, err := ownerOf(view, place.Partition.ID()); err != nil {
			measures[i] = &subpb.Measure{Failure: err.Error()}
		} else {
			byOwner[owner] = append(byOwner[owner], i)
		}
	}
	var asking sync.WaitGroup
	for owner, theirs := range byOwner {
		asking.Go(func() {
			req := &subpb.MeasureRequest{}
			for _, i := range theirs {
				req.Places = append(req.Places, places[i])
			}
			resp, err := call(ctx, c.at(owner), service.Measure, req)
			for j, i := range theirs {
				if j < len(resp.GetMeasures()) {
					measures[i] = resp.Measures[j]
				} else {
					measures[i] = &subpb.Measure{Failure: fmt.Sprintf("node %d did not answer: %v", owner.Id, err)}
				}
			}
		})
	}
	asking.Wait()
	return measures
}

// Append durably adds a batch to a partition. After any error but ErrUnfit it may have been added.
func (c *Cluster) Append(ctx context.Context, id partition.ID, batch []byte) error {
	owner, err := ownerOf(c.meta.View(), id)
	if err == nil {
		_, err = call(ctx, c.at(owner), service.Append, &subpb.AppendRequest{Partition: subpb.PartitionOf(id), Batch: batch})
	}
	return err
}
