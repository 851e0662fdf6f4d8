package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

// initProducerID serves versions 0-5: 3 sends the present id and epoch, and 4
// knows PRODUCER_FENCED. As in Kafka, a producer with no transactional id gets a
// new id at epoch 0 even if it has one.
func (b *Broker) initProducerID(ctx context.Context, call *protocol.Call, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerEpoch = -1
	if resp.ErrorCode = codeFor(b.authorizeProducer(call, req.TransactionalID)); resp.ErrorCode != 0 {
		return resp
	}
	if (req.ProducerID == -1) != (req.ProducerEpoch == -1) {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	given, err := b.newProducer(ctx, call, req)
	if resp.ErrorCode = transactionCode(err, req.Version >= 4); err == nil {
		resp.ProducerID, resp.ProducerEpoch = given.ID, given.Epoch
	}
	return resp
}

// authorizeProducer gives a producer id to whoever may write to some topic.
func (b *Broker) authorizeProducer(call *protocol.Call, transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return b.authorize(call, auth.Write, auth.TransactionalID(*transactionalID))
	case b.guard.PermitsOnSome(callerOf(call), auth.Write, metapb.Acl_TOPIC):
		return nil
	}
	return b.authorize(call, auth.IdempotentWrite, auth.Cluster)
}

func (b *Broker) newProducer(ctx context.Context, call *protocol.Call, req *kmsg.InitProducerIDRequest) (txn.Producer, error) {
	if req.TransactionalID != nil {
		result, err := b.transactions.Ask(ctx, b.transactionalID(call, *req.TransactionalID), txn.Init{
			TimeoutMs: req.TransactionTimeoutMillis, Holder: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		})
		return result.Producer, err
	}
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	id, err := b.meta.NextProducerID(ctx)
	if err != nil {
		return txn.Producer{}, txn.ErrLoading
	}
	return txn.Producer{ID: id}, nil
}
