package shard

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Create makes the system topic unless it exists. That fixes the number of shards for good.
func Create(ctx context.Context, meta *raftmeta.Store, topic string, shards int32) error {
	if meta.View().TopicByName(raftmeta.SystemNamespace, topic) != nil {
		return nil
	}
	_, err := meta.CreateTopic(ctx, raftmeta.TopicSpec{Namespace: raftmeta.SystemNamespace, Name: topic, Partitions: shards})
	if err != nil && !errors.Is(err, raftmeta.ErrExists) {
		return fmt.Errorf("creating the coordinator's shards for %s: %w", topic, err)
	}
	return nil
}

// indexOf is part of the stored format: a change would strand every name.
func indexOf(namespace, name string, shards int32) int32 {
	return int32(crc32.ChecksumIEEE([]byte(namespace+"\x00"+name)) % uint32(shards))
}

func chainOf(view *raftmeta.View, system, namespace, name string) *metapb.Chain {
	topic := view.TopicByName(raftmeta.SystemNamespace, system)
	if topic == nil {
		return nil
	}
	return view.Chain(metapb.ChainID{Topic: topic.ID(), Index: indexOf(namespace, name, topic.Partitions)})
}

// Locate returns the node that owns a name's shard of a system topic.
func Locate(view *raftmeta.View, system, namespace, name string) (*metapb.Node, error) {
	if chain := chainOf(view, system, namespace, name); chain != nil {
		if node := view.Node(chain.Owner); node != nil && !node.Down {
			return node, nil
		}
	}
	return nil, ErrUnavailable
}
