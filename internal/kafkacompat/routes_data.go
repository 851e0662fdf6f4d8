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
