package kafkacompat

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/topicname"
)

// noteRefusal is told of a batch that reached no partition. If this broker was
// only behind the client's metadata, it may have caught up by the producer's
// next batch, which must not overtake.
func (b *Broker) noteRefusal(call *protocol.Call, topic topicRef, asked *kmsg.ProduceRequestTopic, sent *kmsg.ProduceRequestTopicPartition, err error) {
	header, ok := batch.Peek(sent.Records)
	if !ok || header.ProducerID() < 0 || len(asked.Topic) > topicname.MaxBytes || !b.mayBeBehind(topic.view, err) {
		return
	}
	// An id may be of another namespace's topic, whose producers this client must not hold up.
	to := partition.Destination{TopicID: asked.TopicID, Namespace: b.namespace(call), Name: asked.Topic, Index: sent.Partition}
	if topic.topic != nil {
		to = partition.Destination{TopicID: topic.topic.ID(), Index: sent.Partition}
	}
	b.partitions.NoteRefusal(to, header)
}

// mayBeBehind reports whether a refusal may come from a view that lags. Only
// another node can have told a client of a partition that this one does not know.
func (b *Broker) mayBeBehind(view *raftmeta.View, err error) bool {
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, partition.ErrUnknownPartition) {
		for node := range view.Nodes() {
			if node.Id != b.nodeID {
				return true
			}
		}
	}
	return errors.Is(err, ledger.ErrNotOwner)
}
