package kafkacompat

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

// topicRef is a topic that a request names, or the reason why there is none.
type topicRef struct {
	partitions *partition.Manager
	view       *raftmeta.View
	// topic is the stored record, which for an alias has another namespace and name than the caller knows.
	topic *metapb.Topic
	// alias is nil if the topic is of the caller's namespace.
	alias *metapb.Alias
	err   error
}

// topicNamed finds a topic for an operation, if the caller may do that.
func (b *Broker) topicNamed(call *protocol.Call, op auth.Operation, name string) topicRef {
	return b.topicNamedOrWithID(call, op, false, name, metapb.TopicID{})
}

// topicNamedOrWithID serves the requests whose newer versions name topics by id. To a caller, the id of
// another namespace's topic is unknown. The topic is set only if there is no error.
func (b *Broker) topicNamedOrWithID(call *protocol.Call, op auth.Operation, byID bool, name string, id metapb.TopicID) topicRef {
	return b.findTopic(call, op, false, byID, name, id)
}

// topicGranted is topicNamed for a request that a grant on the cluster has allowed already.
func (b *Broker) topicGranted(call *protocol.Call, op auth.Operation, name string) topicRef {
	return b.findTopic(call, op, true, false, name, metapb.TopicID{})
}

func (b *Broker) findTopic(call *protocol.Call, op auth.Operation, granted, byID bool, name string, id metapb.TopicID) topicRef {
	ref, namespace := topicRef{partitions: b.partitions, view: b.meta.View()}, b.namespace(call)
	var topic *metapb.Topic
	if !byID {
		topic = ref.view.TopicByName(namespace, name)
	} else if topic = ref.view.TopicIn(namespace, id); topic != nil {
		name = topic.Name
	} else {
		ref.err = kerr.UnknownTopicID
		return ref
	}
	if !granted {
		ref.err = b.authorize(call, op, auth.Topic(name))
	}
	if ref.err != nil {
		return ref
	}
	if topic == nil {
		ref.err = kerr.UnknownTopicOrPartition
		return ref
	}
	switch alias := ref.view.Alias(namespace, topic.ID()); {
	case alias == nil:
		ref.topic = topic
	case auth.AliasAllows(alias, op):
		ref.topic, ref.alias = ref.view.Topic(topic.ID()), alias
	default:
		ref.err = kerr.TopicAuthorizationFailed
	}
	return ref
}

// denied reports whether the error is one of authorization.
func (t topicRef) denied() bool { return errors.Is(t.err, kerr.TopicAuthorizationFailed) }

// partition returns a partition that this broker owns in the leader epoch that the client knows.
func (t topicRef) partition(index, knownEpoch int32) (*partition.Partition, *metapb.Chain, error) {
	if t.err != nil {
		return nil, nil, t.err
	}
	p, record, err := t.partitions.Partition(t.view, t.topic, index)
	if err != nil {
		return nil, nil, err
	}
	return p, record, p.CheckEpoch(knownEpoch)
}

// partitionID names a partition that exists, whoever owns it.
func (t topicRef) partitionID(index int32) (partition.ID, error) {
	switch {
	case t.err != nil:
		return partition.ID{}, t.err
	case index < 0 || index >= t.topic.Partitions:
		return partition.ID{}, kerr.UnknownTopicOrPartition
	}
	return partition.ID{Topic: t.topic.ID(), Index: index}, nil
}

// knownEpoch returns a request's leader epoch, in the versions that have one.
func knownEpoch(present bool, epoch int32) int32 {
	if !present {
		return partition.NoEpoch
	}
	return epoch
}
