package raftmeta

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// Every node holds all chains in memory, so their number is bounded. The
// limits are part of the state machine: all replicas must agree on them.
const (
	// MaxTopicPartitions is the most partitions that one topic may have.
	MaxTopicPartitions = 100_000
	// MaxChains is the most partitions and shards that a cluster may have.
	MaxChains = 250_000

	maxNameBytes = 255
	// maxSettingsBytes has room for the two lists of throttled replicas that a reassignment sets.
	maxSettingsBytes = 80 << 10
	maxDeletedTopics = 1024
)

func (s *state) createTopic(c *metapb.CreateTopic) error {
	topic := c.Topic
	if err := checkTopic(topic); err != nil {
		return err
	}
	if stored := s.Topic(topic.ID()); stored != nil {
		if stored.Namespace != topic.Namespace || stored.Name != topic.Name {
			return refuse(ErrExists, "topic id %s", topic.ID())
		}
		return nil
	}
	if slices.ContainsFunc(s.cluster.DeletedTopics, func(id []byte) bool { return bytes.Equal(id, topic.Id) }) {
		return nil
	}
	if s.TopicByName(topic.Namespace, topic.Name) != nil {
		return refuse(ErrExists, "topic %q", topic.Name)
	}
	return s.growTopic(topic, 0, c.Owners)
}

func (s *state) addPartitions(c *metapb.AddPartitions) error {
	id, err := parseTopicID(c.TopicId)
	if err != nil {
		return err
	}
	if c.From < 1 || c.To <= c.From || c.To > MaxTopicPartitions {
		return refuse(ErrInvalid, "a topic cannot grow from %d to %d partitions (the most is %d)", c.From, c.To, MaxTopicPartitions)
	}
	topic := s.Topic(id)
	switch {
	case topic == nil:
		return refuse(ErrNotFound, "topic %s", id)
	case topic.Partitions >= c.To:
		return nil
	case topic.Partitions != c.From:
		return refuse(ErrConflict, "topic %q has %d partitions, not %d", topic.Name, topic.Partitions, c.From)
	}
	topic = copyTopic(topic)
	topic.Partitions = c.To
	return s.growTopic(topic, c.From, c.Owners)
}

// growTopic stores the topic, and creates its chains from index first on.
func (s *state) growTopic(topic *metapb.Topic, first int32, owners []int32) error {
	if len(owners) == 0 {
		return refuse(ErrInvalid, "no broker is there to own the partitions")
	}
	for _, owner := range owners {
		if !s.Node(owner).GetBroker() {
			return refuse(ErrInvalid, "node %d is not a registered broker", owner)
		}
	}
	if total := s.chains.len() + int(topic.Partitions-first); total > MaxChains {
		return refuse(ErrInvalid, "the cluster would have %d partitions, and the most is %d", total, MaxChains)
	}
	if err := s.CheckRoom(topic.Namespace, int(topic.Partitions-first)); err != nil {
		return err
	}
	if err := cmp.Or(s.checkPartitionShare(topic.Namespace, int(topic.Partitions-first)), s.checkSettingsRoom(topic)); err != nil {
		return err
	}

	s.putTopic(topic)
	epoch, start := s.firstOfNewChain(topic.ID())
	for index := first; index < topic.Partitions; index++ {
		chain := &metapb.Chain{TopicId: topic.Id, Index: index, Owner: owners[int(index-first)%len(owners)], Epoch: epoch, Start: start, ClosedEnd: start}
		s.chains.set(chain.ID(), chain)
	}
	return nil
}

// putTopic takes a record that no view has yet.
func (s *state) putTopic(topic *metapb.Topic) {
	s.topicsIndex = s.index
	topic.Policy = s.Namespace(topic.Namespace).GetPolicy()
	s.countPartitions(topic.Namespace, topic.Partitions-s.Topic(topic.ID()).GetPartitions())
	s.topics.set(topic.ID(), topic)
	s.names.set(scopedName{topic.Namespace, topic.Name}, topic)
	for _, alias := range slices.Collect(s.AliasesOf(topic.ID())) {
		s.putAlias(alias, topic)
	}
}

func (s *state) countPartitions(namespace string, added int32) {
	if total := s.Partitions(namespace) + int(added); total == 0 {
		s.sizes.delete(namespace)
	} else if added != 0 {
		s.sizes.set(namespace, &total)
	}
}

func (v *View) existingTopic(rawID []byte) (*metapb.Topic, error) {
	id, err := parseTopicID(rawID)
	if err != nil {
		return nil, err
	}
	topic := v.Topic(id)
	if topic == nil {
		return nil, refuse(ErrNotFound, "topic %s", id)
	}
	return topic, nil
}

func (s *state) alterTopic(c *metapb.AlterTopic) error {
	topic, err := s.existingTopic(c.TopicId)
	if err != nil {
		return err
	}
	settings := make(map[string]string, len(topic.Settings)+len(c.Set))
	maps.Copy(settings, topic.Settings)
	for _, key := range c.Delete {
		delete(settings, key)
	}
	maps.Copy(settings, c.Set)

	altered := copyTopic(topic)
	altered.Settings, altered.Revision = settings, s.index
	if c.WriteQuorum != nil {
		altered.WriteQuorum = *c.WriteQuorum
	}
	switch err := cmp.Or(checkTopic(altered), s.checkSettingsRoom(altered)); {
	case altered.WriteQuorum == topic.WriteQuorum && maps.Equal(settings, topic.Settings):
		return nil
	case c.Revision != nil && *c.Revision != topic.Revision:
		return refuse(ErrConflict, "the settings of topic %q have been changed meanwhile", topic.Name)
	case err != nil:
		return err
	}
	s.putTopic(altered)
	if altered.WriteQuorum != topic.WriteQuorum {
		quorum := int(s.WriteQuorum(altered.WriteQuorum))
		s.forgetReplicas(slices.Collect(s.ChainsOf(topic.ID())), func(replicas []int32) bool { return len(replicas) != quorum })
	}
	return nil
}

func (s *state) deleteTopic(c *metapb.DeleteTopic) error {
	id, err := parseTopicID(c.TopicId)
	if err != nil {
		return err
	}
	topic := s.Topic(id)
	if topic == nil {
		return nil
	}
	for index := range topic.Partitions {
		chainID := metapb.ChainID{Topic: id, Index: index}
		for _, ledger := range s.Chain(chainID).Ledgers {
			s.removeLedger(ledger)
		}
		s.ledgers.delete(s.Chain(chainID).Draft)
		s.chains.delete(chainID)
	}
	for _, alias := range slices.Collect(s.AliasesOf(id)) {
		s.deleteAlias(alias)
	}
	s.topicsIndex = s.index
	s.countPartitions(topic.Namespace, -topic.Partitions)
	s.topics.delete(id)
	s.names.delete(scopedName{topic.Namespace, topic.Name})

	s.cluster = copyCluster(s.cluster)
	deleted := s.cluster.DeletedTopics
	s.cluster.DeletedTopics = appended(deleted[max(0, len(deleted)+1-maxDeletedTopics):], topic.Id)
	return nil
}

func checkTopic(topic *metapb.Topic) error {
	if _, err := parseTopicID(topic.GetId()); err != nil {
		return err
	}
	switch size := settingsBytes(topic.Settings); {
	case topic.Namespace == "" || topic.Name == "" || max(len(topic.Namespace), len(topic.Name)) > maxNameBytes:
		return refuse(ErrInvalid, "a topic's namespace and name take 1 to %d bytes each", maxNameBytes)
	case topic.Partitions < 1 || topic.Partitions > MaxTopicPartitions:
		return refuse(ErrInvalid, "a topic has 1 to %d partitions, not %d", MaxTopicPartitions, topic.Partitions)
	case topic.WriteQuorum < 0 || topic.WriteQuorum > maxEnsemble:
		return refuse(ErrInvalid, "a write quorum is 0 to %d, not %d", maxEnsemble, topic.WriteQuorum)
	case size > maxSettingsBytes:
		return refuse(ErrInvalid, "a topic's settings take at most %d bytes, not %d", maxSettingsBytes, size)
	}
	return nil
}

func parseTopicID(raw []byte) (metapb.TopicID, error) {
	var zero metapb.TopicID
	if len(raw) != len(zero) || metapb.TopicID(raw) == zero {
		return zero, refuse(ErrInvalid, "a topic id is 16 bytes, not all zero")
	}
	return metapb.TopicID(raw), nil
}
