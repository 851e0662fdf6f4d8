package groupcoord

import (
	"context"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/subpb"
)

// Subscriptions of any type, as seen and changed from outside their groups.
type (
	// Seek asks to set cursors.
	Seek = machine.Seek
	// Unsubscribe asks to remove subscriptions.
	Unsubscribe = machine.Unsubscribe
	// Evict asks to move a partition's cursors forwards.
	Evict = machine.Evict
	// GroupCursor is one group's place in a partition.
	GroupCursor = machine.GroupCursor
)

// Who asks for a Seek or an Unsubscribe.
const (
	AsShareClient = machine.AsShareClient
	AsOperator    = machine.AsOperator
	AsCreator     = machine.AsCreator
)

// Seek durably sets cursors.
func (c *Coordinator) Seek(ctx context.Context, seek Seek) error {
	_, err := ask(ctx, c, &seek.Group, &seek)
	return err
}

// Unsubscribe durably removes subscriptions. Unless it fails as a whole, it returns the outcome for each.
func (c *Coordinator) Unsubscribe(ctx context.Context, unsubscribe Unsubscribe) ([]error, error) {
	reply, err := ask(ctx, c, &unsubscribe.Group, &unsubscribe)
	return reply.Each, err
}

// Overview describes a group by its subscriptions.
func (c *Coordinator) Overview(ctx context.Context, id GroupID) (d *subpb.Description, err error) {
	err = c.read(ctx, &id, confirmed, func(m *machine.Machine) error {
		d, err = m.Overview(c.env(), id, true)
		return err
	})
	return d, err
}

// Overviews describes, without their cursors, the namespace's groups in the shards that this node owns.
func (c *Coordinator) Overviews(ctx context.Context, namespace string) (groups []*subpb.Description, shards []int32, err error) {
	shards, err = c.readEach(ctx, unconfirmed, func(m *machine.Machine) {
		for _, summary := range m.List(namespace, c.meta.View().Incarnation(namespace)) {
			d, _ := m.Overview(c.env(), summary.Group, false) // It has just been listed.
			groups = append(groups, d)
		}
	})
	return groups, shards, err
}

// AllCursors returns the cursors of all groups in the shards that this node owns, in no order.
func (c *Coordinator) AllCursors(ctx context.Context) (groups []*subpb.Description, err error) {
	_, err = c.readEach(ctx, unconfirmed, func(m *machine.Machine) { groups = append(groups, m.AllCursors(c.meta.View().Incarnation)...) })
	return groups, err
}

// Slowest returns each partition's earliest cursor in the shards that this node owns.
// With toDelete, none of those had a newer owner when it was called, and a subscription without an offset counts.
func (c *Coordinator) Slowest(ctx context.Context, topics []*metapb.Topic, toDelete bool) (slowest map[Partition]GroupCursor, shards []int32, err error) {
	slowest = make(map[Partition]GroupCursor)
	need := unconfirmed
	if toDelete {
		need = confirmed
	}
	shards, err = c.readEach(ctx, need, func(m *machine.Machine) { m.Slowest(topics, toDelete, slowest) })
	return slowest, shards, err
}

// Evict durably moves the cursors in the shards that this node owns, and returns those that it moved.
func (c *Coordinator) Evict(ctx context.Context, evict Evict) (moved []GroupCursor, err error) {
	err = c.shards.Each(ctx, func(d *driver) error {
		reply, err := d.ask(ctx, evict)
		if err == nil {
			moved = append(moved, reply.Evicted...)
		}
		return err
	})
	return moved, err
}
