package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

// addOffsetsToTxn serves versions 0-4. Version 2 knows PRODUCER_FENCED.
func (b *Broker) addOffsetsToTxn(ctx context.Context, call *protocol.Call, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	resp := kmsg.NewPtrAddOffsetsToTxnResponse()
	if resp.ErrorCode = codeFor(b.authorizeOffsets(call, req.TransactionalID, req.Group)); resp.ErrorCode != 0 {
		return resp
	}
	_, err := b.transactions.Ask(ctx, b.transactionalID(call, req.TransactionalID), txn.Enlist{
		Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Participants: []txn.Participant{{Group: req.Group}},
	})
	resp.ErrorCode = transactionCode(err, req.Version >= 2)
	return resp
}

// authorizeOffsets is for committing a group's offsets in a transaction.
func (b *Broker) authorizeOffsets(call *protocol.Call, transactionalID, group string) error {
	if err := b.authorize(call, auth.Write, auth.TransactionalID(transactionalID)); err != nil {
		return err
	}
	return b.authorize(call, auth.Read, auth.Group(group))
}
