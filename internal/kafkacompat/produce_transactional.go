package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/txn"
)

const (
	// produceKnowsAbortable is the version of Produce that knows TRANSACTION_ABORTABLE.
	produceKnowsAbortable = 11
	// produceEnlists is the version from which a write joins its transaction by itself.
	produceEnlists = 12
)

// appendInTransaction starts a transactional batch, and notes if its coordinator must be asked.
func (pr *production) appendInTransaction(p *partition.Partition, a *partition.Append) error {
	producer := txn.Producer{ID: a.Batch.ProducerID(), Epoch: a.Batch.ProducerEpoch()}
	if producer.ID < 0 {
		return kerr.InvalidProducerIDMapping
	}
	a.StartsAtZero = pr.req.Version >= produceEnlists
	if admission := p.AppendInTransaction(a); admission != nil {
		if pr.admissions == nil {
			pr.admissions = make(map[txn.Producer][]*partition.Admission)
		}
		pr.admissions[producer] = append(pr.admissions[producer], admission)
	}
	return nil
}

// refuseBatch returns the refusal, or passes it on through the coordinator. Kafka asks that
// before it reads the records, so a bad batch too joins its transaction, or hears that it is fenced.
func (pr *production) refuseBatch(p *partition.Partition, a *partition.Append, raw []byte, refusal error) error {
	header, ok := batch.Peek(raw)
	if !ok || !header.Transactional() || errors.Is(refusal, batch.ErrNotOneBatch) || errors.Is(refusal, batch.ErrCodec) {
		return refusal
	}
	a.Batch, a.Err = header, refusal
	return pr.appendInTransaction(p, a)
}

// enlistWrites asks the coordinator about all of a request's partitions at once. The
// request is outstanding until its batches are decided on, and so owns this call.
func (b *Broker) enlistWrites(ctx context.Context, id txn.ID, version int16, admissions map[txn.Producer][]*partition.Admission) {
	// One deadline serves them all, as only a faulty client sends several producers.
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	for producer, asking := range admissions {
		partition.Admit(ctx, asking, func(partitions []partition.ID) (serial.Number, []error) {
			enlist := txn.Enlist{Producer: producer, VerifyOnly: version < produceEnlists}
			for _, p := range partitions {
				enlist.Participants = append(enlist.Participants, txn.Participant{Partition: p})
			}
			result, err := b.transactions.EnlistAnywhere(ctx, id, enlist)
			missing, refusals := setOf(result.Missing), make([]error, len(partitions))
			for i, p := range enlist.Participants {
				refusals[i] = enlistRefusal(err, missing[p], version >= produceKnowsAbortable, kerr.NotEnoughReplicas)
			}
			return result.Serial, refusals
		})
	}
}

// askCoordinator starts the admissions that have been gathered so far.
func (pr *production) askCoordinator() {
	if b := pr.broker; pr.admissions != nil {
		go b.enlistWrites(pr.ctx, b.transactionalID(pr.call, *pr.req.TransactionID), pr.req.Version, pr.admissions)
		pr.admissions = nil
	}
}

// authorizeTransaction refuses a whole request that has a transactional batch, and no transactional id that the caller may write.
func (b *Broker) authorizeTransaction(call *protocol.Call, req *kmsg.ProduceRequest) error {
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if header, ok := batch.Peek(req.Topics[i].Partitions[j].Records); !ok || !header.Transactional() {
				continue
			}
			if req.TransactionID == nil {
				return kerr.TransactionalIDAuthorizationFailed
			}
			return b.authorize(call, auth.Write, auth.TransactionalID(*req.TransactionID))
		}
	}
	return nil
}
