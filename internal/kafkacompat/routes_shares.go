package kafkacompat

import (
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/share"
	"github.com/quiremq/quire/internal/topicadmin"
)

// routeShares leaves out version 0 of the first four, which belonged to an early access, as Kafka does.
func (b *Broker) routeShares(m *protocol.Mux) {
	protocol.Handle(m, 1, 1, b.shareGroupHeartbeat)
	protocol.Handle(m, 1, 1, b.shareGroupDescribe)
	protocol.HandleReply(m, 1, 2, b.shareFetch)
	protocol.Handle(m, 1, 2, b.shareAcknowledge)
	protocol.Handle(m, 0, 1, b.describeShareGroupOffsets)
	protocol.Handle(m, 0, 0, b.alterShareGroupOffsets)
	protocol.Handle(m, 0, 0, b.deleteShareGroupOffsets)
}

func (b *Broker) newShares(cfg *Config) *share.Manager {
	return share.NewManager(share.Config{
		Meta: cfg.Meta, Partitions: cfg.Partitions, Cluster: cfg.Subscriptions, Settings: cfg.Settings,
		Budget: b.fetchBudget, Dispatchers: cfg.ShareDispatchers, CacheBytes: cfg.FetchBudgetBytes / 2, Log: cfg.Log,
		CheckTopicName: func(view *raftmeta.View, namespace, name string) error {
			if view.TopicByName(namespace, name) != nil {
				return nil
			}
			return topicadmin.CheckNewName(view, namespace, name)
		},
	})
}

// groupInto returns the element of a reply's list for a key, and adds it if it is missing.
func groupInto[Topic any, Key comparable](topics *[]Topic, places map[Key]int, id Key, blank Topic) *Topic {
	if _, ok := places[id]; !ok {
		places[id], *topics = len(*topics), append(*topics, blank)
	}
	return &(*topics)[places[id]]
}
