package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/txn"
	"github.com/quiremq/quire/protocol"
)

// initProducerID serves versions 0-5: 3 sends the present id and epoch, and 4
// knows PRODUCER_FENCED. As in Kafka, a producer with no transactional id gets a
// new id at epoch 0 even if it has one.
func (b *Broker) initProducerID(ctx context.Context, call *protocol.Call, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerEpoch = -1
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
