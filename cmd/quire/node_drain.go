package main

import (
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

type nodeDrain struct {
	Node   int32    `arg:"" help:"The node's id."`
	NoWait bool     `help:"Return once the drain has begun."`
	Flags  apiFlags `embed:""`
}

func (nodeDrain) Help() string {
	return `A drained node owns no partition and takes no new ledger, also after a restart. It keeps its copies and its vote. A plain restart needs no drain: SIGTERM hands over by itself.

Examples:

  quire node drain 2
  quire node undrain 2`
}

func (c *nodeDrain) Run(t terminal) error {
	progress, err := call(c.Flags, client.DrainNode, &adminpb.NodeRequest{Id: c.Node})
	if err != nil {
		return err
	}
	if c.NoWait {
		return t.result(c.Flags, progress, fmt.Sprintf("Node %d is draining. Run this without --no-wait to follow it.", c.Node))
	}
	progress, err = follow(t, c.Flags, progress, func(p *adminpb.Progress) bool { return p.Owned == 0 || !p.Draining })
	if err != nil {
		return err
	}
	if !progress.Draining && !progress.Removed {
		return fmt.Errorf("node %d was undrained meanwhile", c.Node)
	}
	return t.result(c.Flags, progress, fmt.Sprintf("Node %d is drained. Undo this with: quire node undrain %[1]d", c.Node))
}
