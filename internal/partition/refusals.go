package partition

import (
	"maps"

	"github.com/quiremq/quire/protocol/batch"
)

const (
	// refusalLifeMs outlasts the requests that a client has already sent behind a failed one.
	refusalLifeMs = 60_000
	maxRefusals   = 1 << 12
)

// refusals remembers batches that failed and will be retried. A producer with
// no state may start at any sequence, so without this its second batch could
// overtake a first that met a full disk, and the first would be refused for good.
//
// Unlike producer state, it outlives a reload of the chain.
type refusals struct {
	byProducer map[int64]refusal
}

type refusal struct {
	epoch    int16
	sequence int32
	atMs     int64
}

func (r refusal) expired(nowMs int64) bool { return nowMs-r.atMs > refusalLifeMs }

// precedes reports whether the refused batch must be written before b.
func (r refusal) precedes(b batch.Batch, nowMs int64) bool {
	return r.epoch == b.ProducerEpoch() && r.sequence < b.BaseSequence() && !r.expired(nowMs)
}

func (rs *refusals) note(b batch.Batch, nowMs int64) {
	earlier, known := rs.byProducer[b.ProducerID()]
	if (known && earlier.precedes(b, nowMs)) || (!known && len(rs.byProducer) >= maxRefusals) {
		return
	}
	if rs.byProducer == nil {
		rs.byProducer = make(map[int64]refusal)
	}
	rs.byProducer[b.ProducerID()] = refusal{epoch: b.ProducerEpoch(), sequence: b.BaseSequence(), atMs: nowMs}
}

// check decides on the batch of a producer with no state.
func (rs *refusals) check(b batch.Batch, nowMs int64) error {
	if r, ok := rs.byProducer[b.ProducerID()]; ok && r.precedes(b, nowMs) {
		return outOfOrder(b.BaseSequence(), r.sequence)
	}
	rs.forget(b.ProducerID())
	return nil
}

func (rs *refusals) forget(producerID int64) { delete(rs.byProducer, producerID) }

func (rs *refusals) expire(nowMs int64) {
	maps.DeleteFunc(rs.byProducer, func(_ int64, r refusal) bool { return r.expired(nowMs) })
	if len(rs.byProducer) == 0 {
		rs.byProducer = nil
	}
}
