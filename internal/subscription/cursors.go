package subscription

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

// Claim is groupcoord's, at the group's coordinator.
func (c *Cluster) Claim(ctx context.Context, req *subpb.ClaimRequest) (*subpb.ClaimResponse, error) {
	return askCoordinator(ctx, c, req.Group, service.Claim, req)
}

// StoreProgress is groupcoord's, at the group's coordinator.
func (c *Cluster) StoreProgress(ctx context.Context, req *subpb.StoreRequest) (*subpb.StoreResponse, error) {
	return askCoordinator(ctx, c, req.Group, service.Store, req)
}

// Describe returns a group's subscriptions, with their cursors and consumers.
func (c *Cluster) Describe(ctx context.Context, group *subpb.Group) (*subpb.Description, error) {
	return askCoordinator(ctx, c, group, service.Describe, group)
}

// Seek sets the cursors of subscriptions that nobody reads.
func (c *Cluster) Seek(ctx context.Context, req *subpb.SeekRequest) error {
	_, err := askCoordinator(ctx, c, req.Group, service.Seek, req)
	return err
}

// Delete removes a subscription that nobody reads, or a group with no members.
func (c *Cluster) Delete(ctx context.Context, req *subpb.DeleteRequest) error {
	_, err := askCoordinator(ctx, c, req.Group, service.Delete, req)
	return err
}

// CheckType refuses to give a group with members another type, or any group one of the other protocol.
// The empty type is its protocol's default.
func (c *Cluster) CheckType(ctx context.Context, group *subpb.Group, to settings.Subscription) error {
	d, err := c.Describe(ctx, group)
	if errors.Is(err, groupcoord.ErrGroupNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	inForce, byDefault := settings.Subscription(d.Type), settings.Failover
	if inForce.ForShareGroups() {
		byDefault = settings.Shared
	}
	switch to = cmp.Or(to, byDefault); {
	case to != inForce && d.Members > 0:
		return fmt.Errorf("%w: stop them before %s is changed from %s", groupcoord.ErrGroupNotEmpty, settings.SubscriptionType, inForce)
	case to.ForShareGroups() != inForce.ForShareGroups():
		return fmt.Errorf("%w: the group is %s, whose clients speak another protocol than those of %s, so delete it first", groupcoord.ErrWrongType, inForce, to)
	}
	return nil
}

// List returns a namespace's groups, by name and without their cursors.
func (c *Cluster) List(ctx context.Context, namespace string) (groups []*subpb.Description, err error) {
	answers, shards, err := askCoordinators(ctx, c, service.List, &subpb.ListRequest{Namespace: namespace})
	if err = cmp.Or(err, checkCoverage(answers, shards)); err != nil {
		return nil, err
	}
	for _, answer := range answers {
		groups = append(groups, answer.Groups...)
	}
	byName := func(a, b *subpb.Description) int { return bytes.Compare(a.Group.Name, b.Group.Name) }
	slices.SortFunc(groups, byName)
	return slices.CompactFunc(groups, func(a, b *subpb.Description) bool { return byName(a, b) == 0 }), nil
}

// Slowest implements partition.Subscriptions.
func (c *Cluster) Slowest(ctx context.Context, topics []metapb.TopicID, toDelete bool) (map[partition.ID]partition.Cursor, error) {
	req := &subpb.SlowestRequest{ToDelete: toDelete}
	for _, id := range topics {
		req.TopicIds = append(req.TopicIds, id[:])
	}
	answers, shards, err := askCoordinators(ctx, c, service.Slowest, req)
	if err = cmp.Or(err, checkCoverage(answers, shards)); err != nil {
		return nil, err
	}
	slowest := make(map[partition.ID]partition.Cursor)
	for _, answer := range answers {
		for _, cursor := range answer.Cursors {
			if other, ok := slowest[cursor.Partition.ID()]; !ok || cursor.Offset < other.Offset {
				slowest[cursor.Partition.ID()] = cursorOf(cursor)
			}
		}
	}
	return slowest, nil
}

// Evict implements partition.Subscriptions.
func (c *Cluster) Evict(ctx context.Context, id partition.ID, logStart, to int64) (moved []partition.Cursor, err error) {
	answers, _, err := askCoordinators(ctx, c, service.Evict, &subpb.EvictRequest{Partition: subpb.PartitionOf(id), LogStart: logStart, To: to})
	for _, answer := range answers {
		for _, cursor := range answer.Cursors {
			moved = append(moved, cursorOf(cursor))
		}
	}
	return moved, err
}

func cursorOf(c *subpb.Cursor) partition.Cursor {
	return partition.Cursor{Subscription: string(c.Group), Offset: c.Offset, Evicted: c.Evicted}
}
