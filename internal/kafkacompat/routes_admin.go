package kafkacompat

import "github.com/quiremq/quire/internal/protocol"

// routeAdmin serves the requests about topics and the cluster. Kafka 4 dropped
// the oldest versions of several of them, which old clients still send.
func (b *Broker) routeAdmin(m *protocol.Mux) {
	protocol.Handle(m, 0, 13, b.metadata)
	protocol.Handle(m, 0, 7, b.createTopics)
	protocol.Handle(m, 0, 6, b.deleteTopics)
	protocol.Handle(m, 0, 5, b.initProducerID)
	protocol.Handle(m, 0, 4, b.describeConfigs)
	protocol.Handle(m, 0, 3, b.createPartitions)
	protocol.Handle(m, 0, 2, b.describeCluster)
	protocol.Handle(m, 0, 1, b.incrementalAlterConfigs)
	protocol.Handle(m, 0, 2, b.alterConfigs)
	protocol.Handle(m, 0, 1, b.listConfigResources)
	protocol.Handle(m, 0, 0, b.describeTopicPartitions)
	protocol.Handle(m, 0, 5, b.describeLogDirs)
	protocol.Handle(m, 0, 2, b.alterReplicaLogDirs)
	protocol.Handle(m, 0, 2, b.describeQuorum)
	protocol.Handle(m, 0, 2, b.electLeaders)
	protocol.Handle(m, 0, 1, b.alterPartitionReassignments)
	protocol.Handle(m, 0, 0, b.listPartitionReassignments)
}
