package main

import (
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

type partitionMove struct {
	Target partitionArgs `embed:""`
	To     int32         `required:"" placeholder:"NODE" help:"The broker that is to own it."`
	NoPin  bool          `help:"Let the balancer move it again. With the present owner as --to, this only unpins."`
	Flags  apiFlags      `embed:""`
}

func (partitionMove) Help() string {
	return `A move copies no data, and returns once the new owner serves. The partition is then pinned: it stays until that broker stops, fails or is drained.

Examples:

  quire partition move orders 3 --to 2
  quire partition move orders 3 --to 2 --no-pin
  quire partition move --coordinator groups 7 --to 2`
}

func (c *partitionMove) Run(t terminal) error {
	moved, err := call(c.Flags, client.MovePartition, &adminpb.MovePartitionRequest{Partition: c.Target.message(), To: c.To, Pin: !c.NoPin})
	if err != nil {
		return err
	}
	pinned := "pinned"
	if !moved.Pinned {
		pinned = "not pinned"
	}
	text := fmt.Sprintf("Moved %s from node %d to node %d", c.Target.name(), moved.From, moved.To)
	if moved.From == moved.To {
		text = fmt.Sprintf("Node %d already owns %s", moved.To, c.Target.name())
	}
	return t.result(c.Flags, moved, fmt.Sprintf("%s (epoch %d, %s).", text, moved.Epoch, pinned))
}
