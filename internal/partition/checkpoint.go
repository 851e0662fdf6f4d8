package partition

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/partition/internal/statepb"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/versioned"
)

const checkpointVersion = 1

func (s *chainState) Checkpoint(ledgerFirst int64) []byte {
	s.transactions.enterLedger(ledgerFirst)
	aborted := &s.transactions.aborted
	stored := &statepb.Checkpoint{
		Version:   checkpointVersion,
		Producers: make([]*statepb.Producer, 0, len(s.producers.byID)),
		Aborts:    &statepb.Aborts{Since: aborted.since, QuietFrom: aborted.quietFrom},
	}
	for id, p := range s.producers.byID {
		stored.Producers = append(stored.Producers, p.encode(id))
	}
	previous := aborted.since
	for _, a := range aborted.list {
		stored.Aborts.List = append(stored.Aborts.List, a.ProducerID, a.Marker-previous, a.Marker-a.First, a.Marker+1-a.stable)
		previous = a.Marker
	}
	encoded, err := proto.Marshal(stored)
	if err != nil {
		panic(fmt.Sprintf("partition: a message of integers does not encode: %v", err))
	}
	return encoded
}

func (p *producer) encode(id int64) *statepb.Producer {
	stored := &statepb.Producer{
		Id: id, Epoch: int32(p.epoch), LastWriteMs: p.lastWriteMs, LastTimestamp: p.lastTimestamp,
		Batches: make([]*statepb.Batch, len(p.batches)),
	}
	for i, b := range p.batches {
		stored.Batches[i] = &statepb.Batch{
			FirstSequence: b.firstSequence, LastSequence: b.lastSequence, BaseOffset: b.baseOffset, MaxTimestamp: b.maxTimestamp,
		}
	}
	if p.inTransaction() {
		stored.TransactionFirst = new(p.transactionFirst)
	}
	if p.lastMarker != serial.None {
		stored.LastMarker = new(int32(p.lastMarker))
	}
	return stored
}

func (s *chainState) Restore(checkpoint []byte) error {
	var stored statepb.Checkpoint
	if err := versioned.Decode(checkpoint, &stored, checkpointVersion); err != nil {
		return fmt.Errorf("read the partition's checkpoint: %w", err)
	}
	s.producers.byID, s.transactions.unstable = nil, nil
	s.producers.weigh()
	for _, p := range stored.Producers {
		if err := s.restoreProducer(p); err != nil {
			return err
		}
	}
	slices.SortFunc(s.transactions.unstable, func(a, b unstableTransaction) int { return cmp.Compare(a.first, b.first) })
	return s.restoreAborts(stored.Aborts)
}

func (s *chainState) restoreProducer(stored *statepb.Producer) error {
	if len(stored.Batches) > retainedBatches {
		return fmt.Errorf("the partition's checkpoint has %d batches for producer %d", len(stored.Batches), stored.Id)
	}
	p := s.producers.add(stored.Id)
	p.epoch, p.lastWriteMs, p.lastTimestamp = int16(stored.Epoch), stored.LastWriteMs, stored.LastTimestamp
	for _, b := range stored.Batches {
		p.batches = append(p.batches, storedBatch{b.FirstSequence, b.LastSequence, b.BaseOffset, b.MaxTimestamp})
	}
	if stored.LastMarker != nil {
		p.lastMarker = serial.Number(*stored.LastMarker)
	}
	if stored.TransactionFirst != nil {
		p.transactionFirst = *stored.TransactionFirst
		s.transactions.begin(p.transactionFirst)
	}
	return nil
}

func (s *chainState) restoreAborts(stored *statepb.Aborts) error {
	const numbersEach = 4
	if len(stored.GetList())%numbersEach != 0 {
		return fmt.Errorf("the partition's checkpoint has %d numbers for its aborts", len(stored.List))
	}
	index := abortedIndex{since: stored.GetSince(), quietFrom: stored.GetQuietFrom(), anchored: stored != nil}
	marker := index.since
	for n := range slices.Chunk(stored.GetList(), numbersEach) {
		marker += n[1]
		index.list = append(index.list, Aborted{ProducerID: n[0], Marker: marker, First: marker - n[2], stable: marker + 1 - n[3]})
	}
	s.transactions.aborted = index
	return nil
}
