package kafkacompat

import (
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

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

func (b *Broker) transactionalID(call *protocol.Call, name string) txn.ID {
	return txn.ID{Namespace: b.namespace(call), Name: name}
}
