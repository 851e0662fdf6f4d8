package raftmeta

import (
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

func (s *state) assignReplicas(c *metapb.AssignReplicas) error {
	topic, err := s.existingTopic(c.TopicId)
	if err != nil {
		return err
	}
	id := topic.ID()
	for _, a := range c.Assignments {
		if a.Index < 0 || a.Index >= topic.Partitions {
			return refuse(ErrNotFound, "partition %d of topic %q", a.Index, topic.Name)
		}
		if err := s.checkReplicas(a.Replicas); err != nil {
			return err
		}
	}

	fresh := slices.DeleteFunc(slices.Clone(c.Assignments), func(a *metapb.AssignReplicas_Assignment) bool {
		return s.Chain(metapb.ChainID{Topic: id, Index: a.Index}).AssignedAt > c.Seen
	})
	var resized, shortened bool
	for _, a := range fresh {
		growth := len(a.Replicas) - s.replicaCount(topic, s.Chain(metapb.ChainID{Topic: id, Index: a.Index}))
		resized, shortened = resized || growth != 0, shortened || growth < 0
	}
	if resized && topic.WriteQuorum == 0 {
		// Lists from before the default rose must not drag the quorum back down.
		s.forgetReplicas(slices.Collect(s.ChainsOf(id)), func(replicas []int32) bool { return len(replicas) < int(s.DefaultWriteQuorum()) })
	}
	for _, a := range fresh {
		chain := copyChain(s.Chain(metapb.ChainID{Topic: id, Index: a.Index}))
		fit := slices.IndexFunc(a.Replicas, func(id int32) bool { return s.Node(id).TakesChains() })
		if fit >= 0 && a.Replicas[fit] != chain.Owner {
			chain = s.inNextEpoch(chain)
			chain.Owner = a.Replicas[fit]
		}
		chain.Replicas, chain.AssignedAt, chain.Pinned = a.Replicas, s.index, false
		s.chains.set(chain.ID(), chain)
	}
	if resized {
		s.followLongestList(topic, shortened)
	}
	return nil
}

// replicaCount returns the length of the list that clients are shown for a
// chain. It is below the write quorum where there are fewer brokers than that.
func (v *View) replicaCount(topic *metapb.Topic, chain *metapb.Chain) int {
	if len(chain.Replicas) > 0 && topic.WriteQuorum != 0 {
		return len(chain.Replicas)
	}
	brokers := 0
	for node := range v.Nodes() {
		if node.Broker {
			brokers++
		}
	}
	return max(len(chain.Replicas), min(int(v.WriteQuorum(topic.WriteQuorum)), brokers))
}

// followLongestList sets a topic's write quorum, so that no partition has fewer
// copies than it lists replicas. A chain with no list keeps the quorum from falling.
func (s *state) followLongestList(topic *metapb.Topic, mayFall bool) {
	var longest int32
	if !mayFall { // The lists may be short only for want of brokers.
		longest = s.WriteQuorum(topic.WriteQuorum)
	}
	for chain := range s.ChainsOf(topic.ID()) {
		longest = max(longest, cmp.Or(int32(len(chain.Replicas)), s.WriteQuorum(topic.WriteQuorum)))
	}
	if longest != topic.WriteQuorum {
		topic = copyTopic(topic)
		topic.WriteQuorum, topic.Revision = longest, s.index
		s.putTopic(topic)
	}
}

func (v *View) checkReplicas(replicas []int32) error {
	if len(replicas) == 0 || len(replicas) > maxEnsemble {
		return refuse(ErrInvalid, "a partition has 1 to %d replicas, not %d", maxEnsemble, len(replicas))
	}
	for i, id := range replicas {
		if !v.Node(id).GetBroker() || slices.Contains(replicas[:i], id) {
			return refuse(ErrInvalid, "node %d is not a registered broker, or is named twice", id)
		}
	}
	return nil
}

// forgetReplicas drops the lists that outdated picks, and so leaves their chains to the balancer.
func (s *state) forgetReplicas(chains []*metapb.Chain, outdated func(replicas []int32) bool) {
	for _, chain := range chains {
		if len(chain.Replicas) > 0 && outdated(chain.Replicas) {
			chain = copyChain(chain)
			chain.Replicas = nil
			s.chains.set(chain.ID(), chain)
		}
	}
}
