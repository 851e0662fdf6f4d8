package subpb

import "github.com/quiremq/quire/internal/metapb"

// PartitionOf encodes a partition's id.
func PartitionOf(id metapb.ChainID) *Partition {
	return &Partition{TopicId: id.Topic[:], Index: id.Index}
}

// ID decodes a partition's id.
func (p *Partition) ID() metapb.ChainID {
	return metapb.ChainID{Topic: TopicID(p.GetTopicId()), Index: p.GetIndex()}
}

// TopicID decodes a topic's id. Bytes of another length give an id that no topic has.
func TopicID(raw []byte) (id metapb.TopicID) {
	if len(raw) == len(id) {
		id = metapb.TopicID(raw)
	}
	return id
}
