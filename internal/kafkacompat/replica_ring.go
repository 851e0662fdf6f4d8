package kafkacompat

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// replicaRing gives what clients see as a partition's replicas. Brokers hold
// no copies, so unless an operator has assigned a list, it is the owner and the
// brokers next in line by id, as many as the write quorum: tools read the
// replication factor from its length. Brokers that are down come last. The ISR
// shrinks by the copies that are missing, so that alerts which read Metadata work.
type replicaRing struct {
	view *raftmeta.View
	// twice has the ids of the brokers that are up, in order and then again, so
	// that most lists are a slice of it.
	twice []int32
	down  []int32
}

func newReplicaRing(view *raftmeta.View) replicaRing {
	var up, down []int32
	for node := range view.Nodes() {
		switch {
		case node.Broker && node.Down:
			down = append(down, node.Id)
		case node.Broker:
			up = append(up, node.Id)
		}
	}
	return replicaRing{view, append(up, up...), down}
}

// size returns how many replicas each of the topic's partitions shows.
func (r replicaRing) size(topic *metapb.Topic) int {
	return min(int(r.view.WriteQuorum(topic.WriteQuorum)), len(r.twice)/2+len(r.down))
}

// describe returns a partition of the topic, in slices that are shared.
func (r replicaRing) describe(topic *metapb.Topic, chain *metapb.Chain) kmsg.MetadataResponseTopicPartition {
	p := r.inLine(chain, r.size(topic))
	if len(chain.Replicas) == 0 {
		return p
	}
	p.Replicas, p.OfflineReplicas = assignedReplicas(topic, chain, p.Replicas), nil
	inSync := int(r.view.WriteQuorum(topic.WriteQuorum)) - r.view.MissingCopies(chain) - 1 // Besides the owner.
	p.ISR = make([]int32, 0, len(p.Replicas))
	for _, id := range p.Replicas {
		down := r.view.Node(id).GetDown()
		if down {
			p.OfflineReplicas = append(p.OfflineReplicas, id)
		}
		if id == chain.Owner {
			p.ISR = append(p.ISR, id)
		} else if !down && inSync > 0 && p.Leader == chain.Owner {
			p.ISR, inSync = append(p.ISR, id), inSync-1
		}
	}
	return p
}

// assignedReplicas returns an operator's list, filled up from inLine if the topic
// follows a default that has risen since. Clients expect the leader among the
// replicas, so an owner from outside the list stands in for its last broker.
func assignedReplicas(topic *metapb.Topic, chain *metapb.Chain, inLine []int32) []int32 {
	replicas := slices.Clone(chain.Replicas)
	for _, id := range inLine {
		if topic.WriteQuorum == 0 && len(replicas) < len(inLine) && !slices.Contains(replicas, id) {
			replicas = append(replicas, id)
		}
	}
	if !slices.Contains(replicas, chain.Owner) {
		replicas[len(replicas)-1] = chain.Owner
	}
	return replicas
}

// inLine returns a partition whose replicas are its owner and those next in line, size in all.
func (r replicaRing) inLine(chain *metapb.Chain, size int) kmsg.MetadataResponseTopicPartition {
	p := kmsg.NewMetadataResponseTopicPartition()
	p.Partition, p.Leader, p.LeaderEpoch = chain.Index, chain.Owner, chain.Epoch
	up := len(r.twice) / 2
	first, ownerIsUp := slices.BinarySearch(r.twice[:up], chain.Owner)
	if !ownerIsUp {
		p.Leader, p.ErrorCode = -1, kerr.LeaderNotAvailable.Code
		p.Replicas = []int32{chain.Owner}
		p.ISR, p.OfflineReplicas = p.Replicas, p.Replicas
		for _, id := range slices.Concat(r.twice[:up], r.down) {
			if len(p.Replicas) < size && id != chain.Owner {
				p.Replicas = append(slices.Clip(p.Replicas), id)
			}
		}
		return p
	}
	live := r.twice[first : first+min(size, up)]
	p.Replicas = live
	if len(live) < size {
		p.OfflineReplicas = r.down[:size-len(live)]
		p.Replicas = slices.Concat(live, p.OfflineReplicas)
	}
	p.ISR = live[:max(1, min(len(live), size-r.view.MissingCopies(chain)))]
	return p
}
