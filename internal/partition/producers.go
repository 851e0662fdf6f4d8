package partition

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/serial"
)

const (
	// retainedBatches is how many batches a Kafka producer may have in flight.
	retainedBatches = 5
	// maxProducers bounds a partition's state. Only a marker or a replay can pass it, and then the longest silent expire early.
	maxProducers = 1 << 16
)

// producers is what a partition remembers of its idempotent producers.
type producers struct {
	byID map[int64]*producer
	// room counts them against their namespace.
	room      fair.Claim
	sweptAtMs int64
}

type producer struct {
	epoch int16
	// lastWriteMs is by the broker's clock: records with old timestamps must not expire their producer.
	lastWriteMs   int64
	lastTimestamp int64
	batches       []storedBatch // oldest first; none if only a marker has come in this epoch
	// transactionFirst is where its open transaction began, or noOffset.
	transactionFirst int64
	lastMarker       serial.Number
}

func (p *producer) inTransaction() bool { return p.transactionFirst != noOffset }

// lastBatch is all -1 if there is none.
func (p *producer) lastBatch() storedBatch {
	if len(p.batches) == 0 {
		return storedBatch{-1, -1, -1, -1}
	}
	return p.batches[len(p.batches)-1]
}

type storedBatch struct {
	firstSequence, lastSequence int32
	baseOffset, maxTimestamp    int64
}

// sequenceAfter returns the sequence n places on. Sequences wrap from MaxInt32 to 0.
func sequenceAfter(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }

func lastSequence(b batch.Batch) int32 { return sequenceAfter(b.BaseSequence(), b.Count()-1) }

// check returns the original of a retried batch, nothing for the next batch, and otherwise an error.
func (p *producer) check(b batch.Batch) (*storedBatch, error) {
	epoch, first, last := b.ProducerEpoch(), b.BaseSequence(), lastSequence(b)
	if epoch < p.epoch {
		return nil, fmt.Errorf("%w: got %d after %d", ErrStaleProducer, epoch, p.epoch)
	}
	var expected int32
	if epoch == p.epoch {
		for i := range p.batches {
			if stored := &p.batches[i]; stored.firstSequence == first && stored.lastSequence == last {
				return stored, nil
			}
		}
		expected = sequenceAfter(p.lastBatch().lastSequence, 1)
	}
	if first != expected {
		return nil, outOfOrder(first, expected)
	}
	if p.inTransaction() && !b.Transactional() {
		return nil, fmt.Errorf("%w: the batch is not marked as part of the one that is open", ErrNoTransaction)
	}
	return nil, nil //nolint:nilnil // The next batch has neither an original nor a fault.
}

func outOfOrder(got, expected int32) error {
	return fmt.Errorf("%w: got %d, expected %d", ErrOutOfOrder, got, expected)
}

// apply changes the state by a batch or marker that has its offsets. Live writes and replay both come here.
func (p *Partition) apply(b batch.Batch, nowMs int64) {
	id := b.ProducerID()
	if id < 0 {
		return
	}
	known := p.producers.byID[id]
	if known == nil {
		known = p.producers.add(id)
	}
	if b.ProducerEpoch() != known.epoch {
		known.batches = known.batches[:0]
	}
	known.epoch, known.lastWriteMs, known.lastTimestamp = b.ProducerEpoch(), nowMs, b.MaxTimestamp()

	if commit, number, isMarker := b.Marker(); isMarker {
		if known.inTransaction() {
			p.transactions.end(id, known.transactionFirst, b.BaseOffset(), commit)
		}
		known.transactionFirst, known.lastMarker = noOffset, serial.Number(number)
		return
	}
	if b.Transactional() && !known.inTransaction() {
		known.transactionFirst = b.BaseOffset()
		p.transactions.begin(b.BaseOffset())
	}
	if len(known.batches) == retainedBatches {
		known.batches = slices.Delete(known.batches, 0, 1)
	}
	known.batches = append(known.batches, storedBatch{b.BaseSequence(), lastSequence(b), b.BaseOffset(), b.MaxTimestamp()})
}

func (ps *producers) add(id int64) *producer {
	if len(ps.byID) >= maxProducers {
		ps.evictLongestSilent(maxProducers / 8)
	}
	if ps.byID == nil {
		ps.byID = make(map[int64]*producer)
	}
	p := &producer{transactionFirst: noOffset, lastMarker: serial.None}
	ps.byID[id] = p
	ps.weigh()
	return p
}

func (ps *producers) evictLongestSilent(n int) {
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(ps.byID)), func(id int64) bool { return ps.byID[id].inTransaction() })
	slices.SortFunc(ids, func(i, j int64) int {
		a, b := ps.byID[i], ps.byID[j]
		return cmp.Or(cmp.Compare(a.lastWriteMs, b.lastWriteMs), cmp.Compare(a.lastBatch().baseOffset, b.lastBatch().baseOffset))
	})
	for _, id := range ids[:n] {
		delete(ps.byID, id)
	}
}

// expire forgets the producers that have not written since cutoffMs, and have no open transaction.
func (ps *producers) expire(cutoffMs int64) {
	maps.DeleteFunc(ps.byID, func(_ int64, p *producer) bool { return p.lastWriteMs < cutoffMs && !p.inTransaction() })
	if len(ps.byID) == 0 {
		ps.byID = nil
	}
	ps.weigh()
}
