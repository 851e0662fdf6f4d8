package kafkacompat

import (
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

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

func (b *Broker) groupID(call *protocol.Call, name string) groupcoord.GroupID {
	return groupcoord.GroupID{Namespace: b.namespace(call), Name: name}
}
