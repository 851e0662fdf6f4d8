package groupcoord

import (
	"context"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/serial"
)

// EndTransaction is a transaction's outcome for one group.
type EndTransaction = machine.EndTransaction

// CommitInTransaction is Commit for cursors that move only if the producer's open
// transaction commits. It calls enlist, which must return that transaction's
// number only if the group is sure to be told of its end.
func (c *Coordinator) CommitInTransaction(ctx context.Context, commit Commit, producer int64,
	enlist func(context.Context) (serial.Number, error),
) ([]error, error) {
	d, err := c.shardOf(ctx, &commit.Group)
	if err != nil {
		return nil, err
	}
	in := machine.TransactionalCommit{Commit: commit}
	if err := d.withMachine(func(m *machine.Machine) { in.Watch = m.WatchMarkers(commit.Group, producer) }); err != nil {
		return nil, err
	}
	// A shard that has ended has no watches.
	defer func() { _ = d.withMachine(func(m *machine.Machine) { m.Unwatch(in.Watch) }) }()
	if in.Serial, err = enlist(ctx); err != nil {
		return nil, err
	}
	reply, err := d.ask(ctx, in)
	return reply.Each, err
}

// EndTransaction durably moves or drops the cursors that a transaction has left
// pending. It is safe to repeat, however late.
func (c *Coordinator) EndTransaction(ctx context.Context, end EndTransaction) error {
	_, err := ask(ctx, c, &end.Group, &end)
	return err
}
