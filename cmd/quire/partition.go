package main

import (
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

// partitionArgs name a partition or a coordinator's shard.
type partitionArgs struct {
	Topic       string        `arg:"" help:"The topic, or with --coordinator the coordinator: groups or transactions."`
	Partition   int32         `arg:"" help:"The number of the partition or shard."`
	Coordinator bool          `help:"Act on a coordinator's shard."`
	In          namespaceFlag `embed:""`
}

func (p partitionArgs) message() *adminpb.Partition {
	return &adminpb.Partition{Namespace: p.In.Namespace, Topic: p.Topic, Index: p.Partition, Coordinator: p.Coordinator}
}

func (p partitionArgs) name() string {
	if p.Coordinator {
		return fmt.Sprintf("shard %d of the %s coordinator", p.Partition, p.Topic)
	}
	return fmt.Sprintf("%s/%d", p.Topic, p.Partition)
}
