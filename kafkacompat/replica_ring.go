package kafkacompat

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/raftmeta"
)

// replicaRing gives what clients see as a partition's replicas. Brokers hold
// no copies, so the list is the owner and the brokers next in line by id, as
// many as the write quorum: tools read the replication factor from its length.
type replicaRing struct {
	view *raftmeta.View
	// twice has the brokers' ids in order and then again, so that every list is
	// a slice of it.
	twice []int32
}

func newReplicaRing(view *raftmeta.View) replicaRing {
	var ids []int32
	for node := range view.Nodes() {
		if node.Broker {
			ids = append(ids, node.Id)
		}
	}
	return replicaRing{view, append(ids, ids...)}
}

// size returns how many replicas each of the topic's partitions shows.
func (r replicaRing) size(topic *metapb.Topic) int {
	return min(int(effectiveWriteQuorum(r.view, topic.WriteQuorum)), len(r.twice)/2)
}

// from returns the replicas of a partition, in a slice that is shared.
func (r replicaRing) from(owner int32, size int) []int32 {
	first, _ := slices.BinarySearch(r.twice[:len(r.twice)/2], owner)
	return r.twice[first : first+size]
}
