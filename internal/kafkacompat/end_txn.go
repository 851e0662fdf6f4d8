package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

// endTxn serves versions 0-5: 2 knows PRODUCER_FENCED, and 5 raises the epoch.
func (b *Broker) endTxn(ctx context.Context, call *protocol.Call, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	resp := kmsg.NewPtrEndTxnResponse()
	if resp.ErrorCode = codeFor(b.authorize(call, auth.Write, auth.TransactionalID(req.TransactionalID))); resp.ErrorCode != 0 {
		return resp
	}
	result, err := b.transactions.Ask(ctx, b.transactionalID(call, req.TransactionalID), txn.End{
		Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Commit: req.Commit, RaiseEpoch: req.Version >= 5,
	})
	if resp.ErrorCode = transactionCode(err, req.Version >= 2); err == nil {
		resp.ProducerID, resp.ProducerEpoch = result.Producer.ID, result.Producer.Epoch
	}
	return resp
}
