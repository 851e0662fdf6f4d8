package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// Append is one batch on its way into a partition. The caller provides the
// memory, so that a request needs one allocation for all of its batches.
type Append struct {
	// Batch has passed batch.Admit. It is changed in place.
	Batch batch.Batch
	// Buffer is the memory behind Batch, which the caller holds until Waiter is told.
	Buffer *buffer.Buffer
	Waiter Waiter
	// StartsAtZero holds a producer that is new to the partition to sequence 0.
	StartsAtZero bool
	// Alias is set if the producer is of another namespace than the topic.
	Alias *metapb.Alias

	// The outcome, valid once Waiter is told. A retried batch gets the original's.
	BaseOffset int64
	// AppendTime is -1 unless the broker has set the batch's timestamp. As in
	// Kafka, a retry gets the original's largest timestamp, whoever set it.
	AppendTime int64
	Err        error

	partition *Partition
	// admitted is set on a batch that has come through AppendInTransaction.
	admitted bool
}

// Waiter learns that an Append has its outcome.
type Waiter interface {
	// Appended must not block or call the partition.
	Appended()
}

// Append adds a batch after all that were given before. It never blocks, and
// tells the waiter once the batch is synced on the ack quorum or has failed.
func (p *Partition) Append(a *Append) {
	a.partition = p
	p.chain.Submit((*chainWrite)(a))
}

// ConfirmRefusal makes sure that a batch found out of order was not judged by a
// deposed owner, which lacks the producer's later batches: clients take that
// refusal for data loss. If it cannot, it replaces Err. It may block.
func (a *Append) ConfirmRefusal(ctx context.Context) {
	if errors.Is(a.Err, ErrOutOfOrder) {
		if err := a.partition.chain.CheckOwnership(ctx); err != nil {
			a.Err = err
		}
	}
}

// chainWrite is an Append as the chain sees it.
type chainWrite Append

func (w *chainWrite) Size() int { return len(w.Batch) }

func (w *chainWrite) Stage(offset int64) (ledger.Record, bool) {
	p, b := w.partition, w.Batch
	w.BaseOffset, w.AppendTime = offset, -1
	if b.LogAppendTime() {
		w.AppendTime = b.MaxTimestamp()
	}

	if w.Err != nil {
		p.refusals.note(p.destination(), b, time.Now().UnixMilli())
		return ledger.Record{}, false
	}
	var nowMs int64
	if b.ProducerID() >= 0 {
		nowMs = time.Now().UnixMilli()
		original, err := w.check(nowMs)
		if original != nil {
			w.BaseOffset, w.AppendTime = original.baseOffset, original.maxTimestamp
		}
		if w.Err = err; original != nil || err != nil {
			return ledger.Record{}, false
		}
	}
	if w.Err = p.checkBacklogQuota(len(b), w.Alias != nil); w.Err == nil {
		w.Err = p.chargeStorage(len(b), w.Alias != nil)
	}
	if w.Err != nil {
		if b.ProducerID() >= 0 {
			p.refusals.note(p.destination(), b, nowMs)
		}
		return ledger.Record{}, false
	}
	b.Stamp(offset, p.epoch)
	p.apply(b, nowMs)
	return ledger.Record{
		Payload: b, Buffer: w.Buffer, Positions: int64(b.Count()), MaxTime: max(b.MaxTimestamp(), entry.NoTime),
	}, true
}

func (w *chainWrite) Done(err error) {
	if err != nil {
		w.Err = err
		if w.Batch.ProducerID() >= 0 {
			w.partition.refusals.note(w.partition.destination(), w.Batch, time.Now().UnixMilli())
		}
	}
	w.Waiter.Appended()
}

// check decides on an idempotent producer's batch, and returns the original if it is a retry.
func (w *chainWrite) check(nowMs int64) (*storedBatch, error) {
	p, b := w.partition, w.Batch
	known := p.producers.byID[b.ProducerID()]
	switch begins := b.Transactional() && (known == nil || !known.inTransaction()); {
	case b.Transactional() && !w.admitted:
		return nil, ErrNoTransaction
	case begins && len(p.transactions.unstable) >= maxOpenTransactions:
		p.refusals.note(p.destination(), b, nowMs)
		return nil, fmt.Errorf("%w: the partition has %d open transactions", ledger.ErrBusy, maxOpenTransactions)
	case known != nil:
		p.refusals.forget(p.destination(), b.ProducerID(), nowMs)
		return known.check(b)
	case !p.producers.makeRoom(nowMs):
		p.refusals.note(p.destination(), b, nowMs)
		return nil, errTooManyProducers
	case w.StartsAtZero && b.BaseSequence() != 0:
		return nil, outOfOrder(b.BaseSequence(), 0)
	}
	return nil, p.checkRefusals(b, w.Alias, nowMs)
}
