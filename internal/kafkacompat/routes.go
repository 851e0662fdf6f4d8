package kafkacompat

import "github.com/quiremq/quire/internal/protocol"

func (b *Broker) routeData(m *protocol.Mux) {
	protocol.Handle(m, 0, 5, b.apiVersions)
	// Versions 0 to 2 are refused. Unless they are advertised, as Kafka does
	// too, older librdkafka silently stops compressing.
	protocol.HandlePipelined(m, 0, 13, b.produce)
	protocol.HandleReply(m, 4, 18, b.fetch)
	protocol.Handle(m, 0, 11, b.listOffsets)
	protocol.Handle(m, 0, 2, b.deleteRecords)
	protocol.Handle(m, 0, 4, b.offsetForLeaderEpoch)
}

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

// routeSecurity serves version 0 of the ACL requests too: Python clients guess a release from them.
func (b *Broker) routeSecurity(m *protocol.Mux) {
	protocol.HandleReply(m, 0, 1, b.saslHandshake)
	protocol.HandleReply(m, 0, 2, b.saslAuthenticate)
	protocol.Handle(m, 0, 3, b.describeACLs)
	protocol.Handle(m, 0, 3, b.createACLs)
	protocol.Handle(m, 0, 3, b.deleteACLs)
	protocol.Handle(m, 0, 0, b.describeUserSCRAMCredentials)
	protocol.Handle(m, 0, 0, b.alterUserSCRAMCredentials)
	protocol.Handle(m, 0, 1, b.describeClientQuotas)
	protocol.Handle(m, 0, 1, b.alterClientQuotas)
}

// routeGroups serves every request from version 0. Kafka has dropped the oldest
// of OffsetCommit and OffsetFetch, but some clients send them whatever is advertised.
func (b *Broker) routeGroups(m *protocol.Mux) {
	protocol.Handle(m, 0, 6, b.findCoordinator)
	protocol.Handle(m, 0, 9, b.joinGroup)
	protocol.Handle(m, 0, 5, b.syncGroup)
	protocol.Handle(m, 0, 4, b.heartbeat)
	protocol.Handle(m, 0, 5, b.leaveGroup)
	protocol.Handle(m, 0, 10, b.offsetCommit)
	protocol.Handle(m, 0, 10, b.offsetFetch)
	protocol.Handle(m, 0, 6, b.describeGroups)
	protocol.Handle(m, 0, 5, b.listGroups)
	protocol.Handle(m, 0, 3, b.deleteGroups)
	protocol.Handle(m, 0, 0, b.offsetDelete)
	protocol.Handle(m, 0, 1, b.consumerGroupHeartbeat)
	protocol.Handle(m, 0, 1, b.consumerGroupDescribe)
}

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

func (b *Broker) routeTransactions(m *protocol.Mux) {
	protocol.Handle(m, 0, 5, b.addPartitionsToTxn)
	protocol.Handle(m, 0, 4, b.addOffsetsToTxn)
	protocol.Handle(m, 0, 6, b.txnOffsetCommit)
	protocol.Handle(m, 0, 5, b.endTxn)
	protocol.Handle(m, 0, 2, b.writeTxnMarkers)
	protocol.Handle(m, 0, 0, b.describeProducers)
	protocol.Handle(m, 0, 0, b.describeTransactions)
	protocol.Handle(m, 0, 2, b.listTransactions)
}
