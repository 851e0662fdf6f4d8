package partition

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/partition/internal/statepb"
	"github.com/quiremq/quire/protocol/batch"
)

const (
	checkpointVersion = 1
	// retainedBatches is how many batches a Kafka producer may have in flight.
	retainedBatches = 5
	// maxProducers bounds a partition's state. Beyond it the longest silent expire early.
	maxProducers = 1 << 16
)

// producers is what a partition remembers of its idempotent producers.
type producers struct {
	byID map[int64]*producer
}

type producer struct {
	epoch int16
	// lastWriteMs is by the broker's clock: records with old timestamps must not expire their producer.
	lastWriteMs int64
	batches     []storedBatch // oldest first, never empty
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
		expected = sequenceAfter(p.batches[len(p.batches)-1].lastSequence, 1)
	}
	if first != expected {
		return nil, outOfOrder(first, expected)
	}
	return nil, nil //nolint:nilnil // The next batch has neither an original nor a fault.
}

func outOfOrder(got, expected int32) error {
	return fmt.Errorf("%w: got %d, expected %d", ErrOutOfOrder, got, expected)
}

// note applies a batch that has its offsets. Live writes and replay both come here.
func (ps *producers) note(b batch.Batch, nowMs int64) {
	id := b.ProducerID()
	if id < 0 {
		return
	}
	p := ps.byID[id]
	if p == nil {
		p = ps.add(id)
	}
	stored := storedBatch{b.BaseSequence(), lastSequence(b), b.BaseOffset(), b.MaxTimestamp()}
	switch {
	case b.ProducerEpoch() != p.epoch:
		p.batches = p.batches[:0]
	case len(p.batches) == retainedBatches:
		p.batches = slices.Delete(p.batches, 0, 1)
	}
	p.epoch, p.lastWriteMs, p.batches = b.ProducerEpoch(), nowMs, append(p.batches, stored)
}

func (ps *producers) add(id int64) *producer {
	if len(ps.byID) >= maxProducers {
		ps.evictLongestSilent(maxProducers / 8)
	}
	if ps.byID == nil {
		ps.byID = make(map[int64]*producer)
	}
	p := new(producer)
	ps.byID[id] = p
	return p
}

func (ps *producers) evictLongestSilent(n int) {
	lastOffset := func(id int64) int64 {
		batches := ps.byID[id].batches
		return batches[len(batches)-1].baseOffset
	}
	ids := slices.SortedFunc(maps.Keys(ps.byID), func(a, b int64) int { return cmp.Compare(lastOffset(a), lastOffset(b)) })
	for _, id := range ids[:n] {
		delete(ps.byID, id)
	}
}

// expire forgets the producers that have not written since cutoffMs.
func (ps *producers) expire(cutoffMs int64) {
	maps.DeleteFunc(ps.byID, func(_ int64, p *producer) bool { return p.lastWriteMs < cutoffMs })
	if len(ps.byID) == 0 {
		ps.byID = nil
	}
}

func (ps *producers) checkpoint() []byte {
	stored := &statepb.Checkpoint{Version: checkpointVersion, Producers: make([]*statepb.Producer, 0, len(ps.byID))}
	for id, p := range ps.byID {
		batches := make([]*statepb.Batch, len(p.batches))
		for i, b := range p.batches {
			batches[i] = &statepb.Batch{
				FirstSequence: b.firstSequence, LastSequence: b.lastSequence,
				BaseOffset: b.baseOffset, MaxTimestamp: b.maxTimestamp,
			}
		}
		stored.Producers = append(stored.Producers, &statepb.Producer{
			Id: id, Epoch: int32(p.epoch), LastWriteMs: p.lastWriteMs, Batches: batches,
		})
	}
	encoded, err := proto.Marshal(stored)
	if err != nil {
		panic(fmt.Sprintf("partition: a message of integers does not encode: %v", err))
	}
	return encoded
}

func (ps *producers) restore(checkpoint []byte) error {
	var stored statepb.Checkpoint
	if err := proto.Unmarshal(checkpoint, &stored); err != nil {
		return fmt.Errorf("decode the partition's checkpoint: %w", err)
	}
	if stored.Version > checkpointVersion {
		return fmt.Errorf("the partition's checkpoint has format %d, and this release reads %d: run a newer release",
			stored.Version, checkpointVersion)
	}
	ps.byID = nil
	for _, s := range stored.Producers {
		if len(s.Batches) == 0 || len(s.Batches) > retainedBatches {
			return fmt.Errorf("the partition's checkpoint has %d batches for producer %d", len(s.Batches), s.Id)
		}
		p := ps.add(s.Id)
		p.epoch, p.lastWriteMs = int16(s.Epoch), s.LastWriteMs
		for _, b := range s.Batches {
			p.batches = append(p.batches, storedBatch{b.FirstSequence, b.LastSequence, b.BaseOffset, b.MaxTimestamp})
		}
	}
	return nil
}
