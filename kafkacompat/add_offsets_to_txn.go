package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/txn"
	"github.com/quiremq/quire/protocol"
)

// addOffsetsToTxn serves versions 0-4. Version 2 knows PRODUCER_FENCED.
func (b *Broker) addOffsetsToTxn(ctx context.Context, call *protocol.Call, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	_, err := b.transactions.Ask(ctx, b.transactionalID(call, req.TransactionalID), txn.Enlist{
		Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Participants: []txn.Participant{{Group: req.Group}},
	})
	resp := kmsg.NewPtrAddOffsetsToTxnResponse()
	resp.ErrorCode = transactionCode(err, req.Version >= 2)
	return resp
}
