package groupcoord

import (
	"context"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
)

// The committed offsets of consumer groups.
type (
	// Partition names a partition by its topic's id.
	Partition = machine.Partition
	// Cursor is an offset, with its leader epoch and the client's metadata.
	Cursor = machine.Cursor
	// PartitionCursor is one cursor of a Commit.
	PartitionCursor = machine.PartitionCursor
	// Commit asks to move cursors.
	Commit = machine.Commit
	// Subscription is a group's cursors in one topic.
	Subscription = machine.Subscription
)

// NoCursor returns what a partition without a commit reads as.
func NoCursor() Cursor { return machine.NoCursor() }

// Commit durably moves cursors of partitions that the caller has found to
// exist. Unless it fails as a whole, it returns the outcome for each.
func (c *Coordinator) Commit(ctx context.Context, commit Commit) ([]error, error) {
	reply, err := ask(ctx, c, &commit.Group, &commit)
	return reply.Each, err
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
	return c.read(ctx, &id, unconfirmed, func(m *machine.Machine) error { return m.CheckReader(id, memberID, epoch) })
}

// Cursors returns the group's cursor, or NoCursor, for each partition. The
// group need not exist.
func (c *Coordinator) Cursors(ctx context.Context, id GroupID, partitions []Partition) ([]Cursor, error) {
	var cursors []Cursor
	err := c.read(ctx, &id, confirmed, func(m *machine.Machine) error {
		cursors = m.Cursors(id, partitions)
		return nil
	})
	return cursors, err
}

// Subscriptions returns the group's subscriptions, by topic name. The group need not exist.
func (c *Coordinator) Subscriptions(ctx context.Context, id GroupID) ([]Subscription, error) {
	var subscriptions []Subscription
	err := c.read(ctx, &id, confirmed, func(m *machine.Machine) error {
		subscriptions = m.Subscriptions(id, c.meta.View())
		return nil
	})
	return subscriptions, err
}
