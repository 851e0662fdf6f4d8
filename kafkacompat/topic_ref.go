package kafkacompat

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/protocol"
	"github.com/quiremq/quire/raftmeta"
)

// topicRef is a topic that a request names, or the reason why there is none.
type topicRef struct {
	partitions *partition.Manager
	view       *raftmeta.View
	topic      *metapb.Topic
	err        error
}

func (b *Broker) topicNamed(call *protocol.Call, name string) topicRef {
	ref := topicRef{partitions: b.partitions, view: b.meta.View()}
	if ref.topic = ref.view.TopicByName(b.namespace(call), name); ref.topic == nil {
		ref.err = kerr.UnknownTopicOrPartition
	}
	return ref
}

// topicNamedOrWithID serves the requests whose newer versions name topics by id.
func (b *Broker) topicNamedOrWithID(call *protocol.Call, byID bool, name string, id metapb.TopicID) topicRef {
	if !byID {
		return b.topicNamed(call, name)
	}
	ref := topicRef{partitions: b.partitions, view: b.meta.View()}
	if ref.topic = ref.view.Topic(id); ref.topic.GetNamespace() != b.namespace(call) {
		ref.err = kerr.UnknownTopicID
	}
	return ref
}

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
