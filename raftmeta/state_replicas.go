package raftmeta

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

func (s *state) assignReplicas(c *metapb.AssignReplicas) error {
	id, err := parseTopicID(c.TopicId)
	if err != nil {
		return err
	}
	topic := s.Topic(id)
	if topic == nil {
		return refuse(ErrNotFound, "topic %s", id)
	}
	for _, a := range c.Assignments {
		if a.Index < 0 || a.Index >= topic.Partitions {
			return refuse(ErrNotFound, "partition %d of topic %q", a.Index, topic.Name)
		}
		if err := s.checkReplicas(a.Replicas); err != nil {
			return err
		}
	}

	for _, a := range c.Assignments {
		chain := copyChain(s.Chain(metapb.ChainID{Topic: id, Index: a.Index}))
		fit := slices.IndexFunc(a.Replicas, func(id int32) bool { return s.Node(id).TakesChains() })
		if fit >= 0 && a.Replicas[fit] != chain.Owner {
			chain = s.inNextEpoch(chain)
			chain.Owner = a.Replicas[fit]
		}
		chain.Replicas, chain.Pinned = a.Replicas, false
		s.chains.set(chain.ID(), chain)
	}
	s.followLongestList(topic)
	return nil
}

// followLongestList sets a topic's write quorum, so that no partition has fewer
// copies than it lists replicas. A chain with no list keeps the quorum from falling.
func (s *state) followLongestList(topic *metapb.Topic) {
	present := s.WriteQuorum(topic.WriteQuorum)
	longest, uniform := int32(0), true
	for chain := range s.ChainsOf(topic.ID()) {
		length := int32(len(chain.Replicas))
		if length == 0 {
			length = present
		}
		longest, uniform = max(longest, length), uniform && length == present
	}
	if !uniform && longest != topic.WriteQuorum {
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
