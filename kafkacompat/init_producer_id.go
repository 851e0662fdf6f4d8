package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/protocol"
)

// initProducerID gives an idempotent producer a new id at epoch 0. As in
// Kafka, one that sends its present id gets a new one too.
func (b *Broker) initProducerID(ctx context.Context, call *protocol.Call, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerEpoch = -1
	transactional := req.TransactionalID != nil
	switch {
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1), transactional && *req.TransactionalID == "":
		resp.ErrorCode = kerr.InvalidRequest.Code
	case transactional:
		// Every client gives up at once on this code. librdkafka would retry
		// UNSUPPORTED_VERSION or INVALID_REQUEST until it timed out.
		resp.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
		b.log.Warn("refused a transactional producer: Quire has no transactions", zap.Stringer("client", call.Remote))
	default:
		ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
		defer cancel()
		id, err := b.meta.NextProducerID(ctx)
		if err != nil {
			resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			return resp
		}
		resp.ProducerID, resp.ProducerEpoch = id, 0
	}
	return resp
}
