package groupcoord

import (
	"context"
	"time"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/metapb"
)

// loadMatchPatience is for how long stored patterns may hold up the loading of a shard.
const loadMatchPatience = time.Second

// matchPatterns gives a heartbeat the matches that are due, which it runs without the shard's lock.
// Call done once the heartbeat has been stepped: the group's other members, who wait for that, then find none due.
func (d *driver) matchPatterns(ctx context.Context, in *ConsumerHeartbeat) (done func(), err error) {
	var due []*machine.Match
	findDue := func(m *machine.Machine) { due = m.DueMatches(in, d.c.meta.View()) }
	if err := d.withMachine(findDue); err != nil || len(due) == 0 {
		return func() {}, err
	}
	leave, ok := d.matching.Enter(ctx, metapb.TenantOf(in.Group.Namespace))
	if !ok {
		return nil, ctx.Err()
	}
	err = d.withMachine(findDue)
	for i := 0; i < len(due) && err == nil; i++ {
		err = due[i].Run(ctx, d.c.meta.View(), in.Group.Namespace)
	}
	if err != nil || len(due) == 0 {
		leave()
		return func() {}, err
	}
	in.Matches = due
	return leave, nil
}
