package groupcoord

import (
	"context"
	"fmt"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/versioned"
)

// Share groups, whose records the partitions' owners hand out.
type (
	// ShareHeartbeat is all that a member sends to its coordinator.
	ShareHeartbeat = machine.ShareHeartbeat
	// Claim asks to be the only one who changes a cursor.
	Claim = machine.Claim
	// Claimed is the cursor, with the ranges beyond it.
	Claimed = machine.Claimed
	// StoreProgress is a change under a Claim.
	StoreProgress = machine.StoreProgress
)

// ShareHeartbeat joins, keeps up with or leaves a share group. What it tells the member is durable.
func (c *Coordinator) ShareHeartbeat(ctx context.Context, heartbeat ShareHeartbeat) (Standing, error) {
	reply, err := ask(ctx, c, &heartbeat.Group, &heartbeat)
	return reply.Standing, err
}

// DescribeShare returns a share group's state and members.
func (c *Coordinator) DescribeShare(ctx context.Context, id GroupID) (description ConsumerDescription, err error) {
	err = c.read(ctx, &id, unconfirmed, func(m *machine.Machine) error {
		description, err = m.DescribeShare(id)
		return err
	})
	return description, err
}

// Claim durably voids every earlier claim, unless one is a later owner's.
func (c *Coordinator) Claim(ctx context.Context, claim Claim) (Claimed, error) {
	reply, err := ask(ctx, c, &claim.Group, &claim)
	return reply.Claimed, err
}

// StoreProgress stores a change, if there is one, and returns the cursor without its ranges.
// Either way it proves that the claim held at some moment of the call.
func (c *Coordinator) StoreProgress(ctx context.Context, store StoreProgress) (claimed Claimed, err error) {
	if store.Change != nil {
		// Once it was in the log, this build could no longer load the shard.
		if err := versioned.Check(store.Change); err != nil {
			return Claimed{}, fmt.Errorf("store a share group's progress: %w", err)
		}
		reply, err := ask(ctx, c, &store.Group, &store)
		return reply.Claimed, err
	}
	err = c.read(ctx, &store.Group, confirmed, func(m *machine.Machine) error {
		claimed, err = m.CheckClaim(store.Group, store.Partition, store.Token)
		return err
	})
	return claimed, err
}
