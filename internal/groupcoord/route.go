package groupcoord

import (
	"context"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
)

// shardOf also completes the id, with the present incarnation of its namespace.
func (c *Coordinator) shardOf(ctx context.Context, id *GroupID) (*driver, error) {
	id.Incarnation = c.meta.View().Incarnation(id.Namespace)
	return c.shards.For(ctx, id.Namespace, id.Name)
}

// ask steps a request in its group's shard. It takes pointers to the request and to the id within it, which it completes.
func ask[In machine.Input](ctx context.Context, c *Coordinator, id *GroupID, in *In) (machine.Reply, error) {
	d, err := c.shardOf(ctx, id)
	if err != nil {
		return machine.Reply{}, err
	}
	return d.ask(ctx, *in)
}

// read looks at a group's shard, and completes the id first.
func (c *Coordinator) read(ctx context.Context, id *GroupID, need assurance, look func(*machine.Machine) error) error {
	d, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	return d.read(ctx, need, look)
}

// readEach looks at every shard that this node owns, and returns their numbers. It fails rather than leave one out.
func (c *Coordinator) readEach(ctx context.Context, need assurance, look func(*machine.Machine)) (shards []int32, err error) {
	err = c.shards.Each(ctx, func(d *driver) error {
		shards = append(shards, d.Index())
		return d.read(ctx, need, func(m *machine.Machine) error {
			look(m)
			return nil
		})
	})
	return shards, err
}
