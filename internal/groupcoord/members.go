package groupcoord

import (
	"context"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
)

// The classic protocol, in which the members' leader computes the assignment.
type (
	// Identity is a member's id and, if it is static, its instance id.
	Identity = machine.Identity
	// Client is the program behind a member.
	Client = machine.Client
	// Protocol is a way of assigning that a member supports.
	Protocol = machine.Protocol
	// Join asks for a place in the next generation.
	Join = machine.Join
	// Joined answers a Join.
	Joined = machine.Joined
	// Sync asks for an assignment, and the leader's brings them all.
	Sync = machine.Sync
	// Synced answers a Sync.
	Synced = machine.Synced
	// Heartbeat says that a member is alive.
	Heartbeat = machine.Heartbeat
	// Leave asks to remove members.
	Leave = machine.Leave
	// Leaver is one member of a Leave.
	Leaver = machine.Leaver
)

// The consumer protocol, in which the coordinator computes the assignment.
type (
	// ConsumerHeartbeat is all that a member sends.
	ConsumerHeartbeat = machine.ConsumerHeartbeat
	// Subscriber is whose rights a member's pattern is matched under.
	Subscriber = machine.Subscriber
	// Standing answers a ConsumerHeartbeat.
	Standing = machine.Standing
	// ConsumerDescription is a consumer group's Summary with its epochs and members.
	ConsumerDescription = machine.ConsumerDescription
	// ConsumerMemberDescription is one member of a ConsumerDescription.
	ConsumerMemberDescription = machine.ConsumerMemberDescription
)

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
	d, err := c.shardOf(ctx, &heartbeat.Group)
	if err != nil {
		return Standing{}, err
	}
	done, err := d.matchPatterns(ctx, &heartbeat)
	if err != nil {
		return Standing{}, err
	}
	defer done()
	reply, err := d.ask(ctx, heartbeat)
	return reply.Standing, err
}
