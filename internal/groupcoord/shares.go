package groupcoord

import (
	"cmp"
	"context"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
)

// Share groups, whose records the partitions' owners hand out.
type (
	// ShareHeartbeat is all that a member sends to its coordinator.
	ShareHeartbeat = machine.ShareHeartbeat
	// Claim asks to be the only one who changes a cursor.
	Claim = machine.Claim
	// Claimed is the cursor, with the ranges beyond it.
	Claimed = machine.Claimed
	// Advance is a change under a Claim.
	Advance = machine.Advance
)

// ShareHeartbeat joins, keeps up with or leaves a share group. What it tells the member is durable.
func (c *Coordinator) ShareHeartbeat(ctx context.Context, heartbeat ShareHeartbeat) (Standing, error) {
	reply, err := ask(ctx, c, &heartbeat.Group, &heartbeat)
	return reply.Standing, err
}

// DescribeShare returns a share group's state and members.
func (c *Coordinator) DescribeShare(ctx context.Context, id GroupID) (description ConsumerDescription, err error) {
	err = c.inspect(ctx, &id, func(m *machine.Machine) error {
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

// Advance stores a change, if there is one, and returns the cursor without its ranges.
// Either way it proves that the claim held at some moment of the call.
func (c *Coordinator) Advance(ctx context.Context, a Advance) (claimed Claimed, err error) {
	if a.Change != nil {
		reply, err := ask(ctx, c, &a.Group, &a)
		return reply.Claimed, err
	}
	var refusal error
	err = c.readConfirmed(ctx, &a.Group, func(m *machine.Machine) { claimed, refusal = m.CheckClaim(a.Group, a.Partition, a.Token) })
	return claimed, cmp.Or(err, refusal)
}
