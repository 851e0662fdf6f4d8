package groupcoord

import (
	"cmp"
	"context"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
)

// ask takes pointers to a request and to the id within it, which it completes.
func ask[In machine.Input](ctx context.Context, c *Coordinator, id *GroupID, in *In) (machine.Reply, error) {
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return machine.Reply{}, err
	}
	return s.ask(ctx, *in)
}

// Join enters a member into the group's next generation, and waits for the
// others. With ErrMemberIDRequired the result holds the id to join again with.
func (c *Coordinator) Join(ctx context.Context, join Join) (Joined, error) {
	reply, err := ask(ctx, c, &join.Group, &join)
	return reply.Joined, err
}

// Sync returns the member's assignment, once the leader has sent it and it is stored.
func (c *Coordinator) Sync(ctx context.Context, sync Sync) (Synced, error) {
	reply, err := ask(ctx, c, &sync.Group, &sync)
	return reply.Synced, err
}

// Heartbeat keeps a member's session alive. ErrRebalancing asks it to join again.
func (c *Coordinator) Heartbeat(ctx context.Context, heartbeat Heartbeat) error {
	_, err := ask(ctx, c, &heartbeat.Group, &heartbeat)
	return err
}

// Leave removes members. Unless it fails as a whole, it returns the outcome for each.
func (c *Coordinator) Leave(ctx context.Context, leave Leave) ([]error, error) {
	reply, err := ask(ctx, c, &leave.Group, &leave)
	return reply.Each, err
}

// ConsumerHeartbeat joins, keeps up with or leaves a group under the consumer
// protocol. What it tells the member is durable.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, heartbeat ConsumerHeartbeat) (Standing, error) {
	if c.guard == nil {
		heartbeat.Subscriber = Subscriber{}
	}
	reply, err := ask(ctx, c, &heartbeat.Group, &heartbeat)
	return reply.Standing, err
}

// Commit durably moves cursors of partitions that the caller has found to
// exist. Unless it fails as a whole, it returns the outcome for each.
func (c *Coordinator) Commit(ctx context.Context, commit Commit) ([]error, error) {
	reply, err := ask(ctx, c, &commit.Group, &commit)
	return reply.Each, err
}

// Delete durably removes a group that has no members, with its subscriptions.
func (c *Coordinator) Delete(ctx context.Context, id GroupID) error {
	request := machine.Delete{Group: id}
	_, err := ask(ctx, c, &request.Group, &request)
	return err
}

// DeleteCursors durably removes the cursors of partitions that no member subscribes
// to. Unless it fails as a whole, it returns the outcome for each.
func (c *Coordinator) DeleteCursors(ctx context.Context, id GroupID, partitions []Partition) ([]error, error) {
	request := machine.DeleteCursors{Group: id, Partitions: partitions}
	reply, err := ask(ctx, c, &request.Group, &request)
	return reply.Each, err
}

// CheckReader tells whether a member of a consumer group is at its current epoch,
// as it must be to read cursors. In any other group it is not checked.
func (c *Coordinator) CheckReader(ctx context.Context, id GroupID, memberID string, epoch int32) error {
	return c.inspect(ctx, &id, func(m *machine.Machine) error { return m.CheckReader(id, memberID, epoch) })
}

// Cursors returns the group's cursor, or NoCursor, for each partition. The
// group need not exist.
func (c *Coordinator) Cursors(ctx context.Context, id GroupID, partitions []Partition) ([]Cursor, error) {
	var cursors []Cursor
	err := c.readConfirmed(ctx, &id, func(m *machine.Machine) { cursors = m.Cursors(id, partitions) })
	return cursors, err
}

// Subscriptions returns the group's subscriptions, by topic name. The group need not exist.
func (c *Coordinator) Subscriptions(ctx context.Context, id GroupID) ([]Subscription, error) {
	var subscriptions []Subscription
	err := c.readConfirmed(ctx, &id, func(m *machine.Machine) { subscriptions = m.Subscriptions(id, c.meta.View()) })
	return subscriptions, err
}

func (c *Coordinator) readConfirmed(ctx context.Context, id *GroupID, look func(*machine.Machine)) error {
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	if err := s.Confirm(ctx); err != nil {
		return err
	}
	return s.read(look)
}

// Describe returns a classic group's state and members.
func (c *Coordinator) Describe(ctx context.Context, id GroupID) (description Description, err error) {
	err = c.inspect(ctx, &id, func(m *machine.Machine) error {
		description, err = m.Describe(id)
		return err
	})
	return description, err
}

// DescribeConsumer returns a consumer group's state and members.
func (c *Coordinator) DescribeConsumer(ctx context.Context, id GroupID) (description ConsumerDescription, err error) {
	err = c.inspect(ctx, &id, func(m *machine.Machine) error {
		description, err = m.DescribeConsumer(id, c.settings.Values().ConsumerAssignors)
		return err
	})
	return description, err
}

// inspect reads live state, which only informs, and so needs no proof that this node is still the owner.
func (c *Coordinator) inspect(ctx context.Context, id *GroupID, look func(*machine.Machine) error) error {
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	var refusal error
	err = s.read(func(m *machine.Machine) { refusal = look(m) })
	return cmp.Or(err, refusal)
}

// List returns, by name, the namespace's groups that this node coordinates. It
// fails rather than leave out a shard.
func (c *Coordinator) List(ctx context.Context, namespace string) ([]Summary, error) {
	var groups []Summary
	err := c.shards.Each(ctx, func(s *driver) error {
		return s.read(func(m *machine.Machine) {
			groups = append(groups, m.List(namespace, c.meta.View().Incarnation(namespace))...)
		})
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(groups, func(a, b Summary) int { return cmp.Compare(a.Group.Name, b.Group.Name) })
	return groups, nil
}
