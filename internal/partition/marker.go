package partition

import (
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/serial"
)

// Marker ends a producer's transaction in a partition.
type Marker struct {
	ProducerID    int64
	ProducerEpoch int16
	Commit        bool
	// Serial is the transaction's number. A marker no later than the producer's
	// last is a repeat, and succeeds without being written.
	Serial serial.Number
	// ByOperator ends whatever is open, unless Serial shows that the operator has
	// not seen the last marker. The coordinator's own marker will still be written.
	ByOperator bool
	// RaisesEpoch demands an epoch above that of the open transaction.
	RaisesEpoch bool
}

// WriteMarker never blocks. It calls done, which must not block either, once
// the marker is synced on the ack quorum or has failed.
func (p *Partition) WriteMarker(m Marker, done func(error)) {
	p.admissions.mu.Lock()
	defer p.admissions.mu.Unlock()
	if repeat := p.admissions.closeLocked(&m); repeat {
		done(nil)
		return
	}
	p.chain.Submit(&markerWrite{Marker: m, partition: p, done: done})
}

// markerWrite is a Marker as the chain sees it.
type markerWrite struct {
	Marker
	partition *Partition
	done      func(error)
	end       int64
	refusal   error
}

func (w *markerWrite) Size() int { return batch.MarkerBytes }

func (w *markerWrite) Stage(offset int64) (ledger.Record, bool) {
	p, number := w.partition, w.Serial
	last := serial.None
	if known := p.producers.byID[w.ProducerID]; known != nil {
		last, w.refusal = known.lastMarker, w.check(known)
	}
	if w.ByOperator {
		number = last
	}
	if w.refusal != nil || !w.ByOperator && !number.After(last) {
		return ledger.Record{}, false
	}
	nowMs := time.Now().UnixMilli()
	b := batch.Marker(w.ProducerID, w.ProducerEpoch, w.Commit, int32(number), nowMs)
	if p.Settings().LogAppendTime {
		b.SetAppendTime()
	}
	b.Stamp(offset, p.epoch)
	p.apply(b, nowMs)
	w.end = offset + 1
	return ledger.Record{Payload: b, Positions: 1, MaxTime: nowMs}, true
}

func (w *markerWrite) check(known *producer) error {
	switch {
	case w.ProducerEpoch < known.epoch, w.RaisesEpoch && w.ProducerEpoch == known.epoch && known.inTransaction():
		return fmt.Errorf("%w: got a marker with %d after %d", ErrStaleProducer, w.ProducerEpoch, known.epoch)
	case w.ByOperator && known.lastMarker.After(w.Serial):
		return fmt.Errorf("%w: got %d after %d", ErrStaleMarker, w.Serial, known.lastMarker)
	}
	return nil
}

func (w *markerWrite) Done(err error) {
	if err == nil {
		w.partition.transactions.settle(w.end)
		err = w.refusal
	}
	w.done(err)
}
