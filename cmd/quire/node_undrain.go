package main

import (
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

type nodeUndrain struct {
	Node  int32    `arg:"" help:"The node's id."`
	Flags apiFlags `embed:""`
}

func (nodeUndrain) Help() string {
	return `The node takes new ledgers at once, and its share of the partitions at the next rebalance.

Examples:

  quire node undrain 2`
}

func (c *nodeUndrain) Run(t terminal) error {
	progress, err := call(c.Flags, client.UndrainNode, &adminpb.NodeRequest{Id: c.Node})
	if err != nil {
		return err
	}
	return t.result(c.Flags, progress, fmt.Sprintf("Node %d is back in service.", c.Node))
}
