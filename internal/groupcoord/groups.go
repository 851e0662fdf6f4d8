package groupcoord

import (
	"cmp"
	"context"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
)

// Groups as a whole.
type (
	// GroupID names a group within a namespace.
	GroupID = machine.GroupID
	// Summary is a group's name, type, state and protocol type.
	Summary = machine.Summary
	// Description is a classic group's Summary with the members.
	Description = machine.Description
)

// Describe returns a classic group's state and members.
func (c *Coordinator) Describe(ctx context.Context, id GroupID) (description Description, err error) {
	err = c.read(ctx, &id, unconfirmed, func(m *machine.Machine) error {
		description, err = m.Describe(id)
		return err
	})
	return description, err
}

// DescribeConsumer returns a consumer group's state and members.
func (c *Coordinator) DescribeConsumer(ctx context.Context, id GroupID) (description ConsumerDescription, err error) {
	err = c.read(ctx, &id, unconfirmed, func(m *machine.Machine) error {
		description, err = m.DescribeConsumer(id, c.settings.Values().ConsumerAssignors)
		return err
	})
	return description, err
}

// List returns, by name, the namespace's groups that this node coordinates. It
// fails rather than leave out a shard.
func (c *Coordinator) List(ctx context.Context, namespace string) ([]Summary, error) {
	var groups []Summary
	_, err := c.readEach(ctx, unconfirmed, func(m *machine.Machine) {
		groups = append(groups, m.List(namespace, c.meta.View().Incarnation(namespace))...)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(groups, func(a, b Summary) int { return cmp.Compare(a.Group.Name, b.Group.Name) })
	return groups, nil
}

// Delete durably removes a group that has no members, with its subscriptions.
func (c *Coordinator) Delete(ctx context.Context, id GroupID) error {
	request := machine.Delete{Group: id}
	_, err := ask(ctx, c, &request.Group, &request)
	return err
}
