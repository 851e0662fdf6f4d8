package partition

import (
	"context"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/ledger"
	"github.com/quiremq/quire/protocol/batch"
)

// Offset is the answer to a look-up.
type Offset struct {
	Offset, Timestamp int64
	// Epoch is the leader epoch in which the offset was, or will be, written.
	Epoch int32
}

// NoOffset is the answer to a look-up that matches nothing.
var NoOffset = Offset{Offset: -1, Timestamp: -1, Epoch: NoEpoch}

// Earliest returns the log start offset.
func (p *Partition) Earliest(ctx context.Context) (Offset, error) {
	s, err := p.chain.Snapshot(ctx)
	if err != nil {
		return NoOffset, err
	}
	found := Offset{Offset: s.Start(), Timestamp: -1, Epoch: NoEpoch}
	for _, e := range p.epochs(&s) {
		if e.Position <= s.Start() {
			found.Epoch = e.Epoch
		}
	}
	return found, nil
}

// Latest returns the high watermark.
func (p *Partition) Latest(ctx context.Context) (Offset, error) {
	s, err := p.confirmedSnapshot(ctx)
	if err != nil {
		return NoOffset, err
	}
	return Offset{Offset: s.End(), Timestamp: -1, Epoch: p.epoch}, nil
}

// FirstAtOrAfter returns the first record, in offset order, whose timestamp is t or later.
func (p *Partition) FirstAtOrAfter(ctx context.Context, t int64) (Offset, error) {
	s, err := p.confirmedSnapshot(ctx)
	if err != nil {
		return NoOffset, err
	}
	return firstAtOrAfter(ctx, &s, t)
}

// LargestTimestamp returns the first record that has the partition's largest timestamp.
func (p *Partition) LargestTimestamp(ctx context.Context) (Offset, error) {
	s, err := p.confirmedSnapshot(ctx)
	if err != nil {
		return NoOffset, err
	}
	largest := entry.NoTime
	for _, x := range s.Extents() {
		if x.End > s.Start() {
			largest = max(largest, x.MaxTime)
		}
	}
	if largest == entry.NoTime {
		return NoOffset, nil
	}
	return firstAtOrAfter(ctx, &s, largest)
}

func firstAtOrAfter(ctx context.Context, s *ledger.Snapshot, t int64) (Offset, error) {
	const scanBytes = 1 << 20
	offset, err := s.SeekTime(ctx, t, s.Start())
	// The first batch is the one, unless the log starts inside a ledger.
	for maxBytes := 0; err == nil && offset < s.End(); maxBytes = scanBytes {
		var entries []entry.Entry
		if entries, err = s.Read(ctx, offset, maxBytes, true); err != nil {
			break
		}
		var found Offset
		found, err = searchBatches(entries, t, offset)
		offset = entries[len(entries)-1].End
		entry.Release(entries)
		if found != NoOffset {
			return found, nil
		}
	}
	return NoOffset, err
}

func searchBatches(entries []entry.Entry, t, minOffset int64) (Offset, error) {
	for i := range entries {
		b := batch.Batch(entries[i].Payload)
		offset, timestamp, ok, err := b.FirstAtOrAfter(t, minOffset)
		if err != nil {
			return NoOffset, fmt.Errorf("search the batch at offset %d: %w", entries[i].First, err)
		}
		if ok {
			return Offset{Offset: offset, Timestamp: timestamp, Epoch: b.LeaderEpoch()}, nil
		}
	}
	return NoOffset, nil
}

// EpochEnd returns the nearest known leader epoch at or below the one given,
// with the offset at which the next began.
func (p *Partition) EpochEnd(ctx context.Context, epoch int32) (Offset, error) {
	if epoch < 0 || epoch > p.epoch {
		return NoOffset, nil
	}
	s, err := p.confirmedSnapshot(ctx)
	if err != nil {
		return NoOffset, err
	}
	found := Offset{Offset: s.End(), Timestamp: -1, Epoch: epoch}
	for _, e := range p.epochs(&s) {
		if e.Epoch > epoch {
			found.Offset = max(e.Position, s.Start())
			break
		}
		found.Epoch = e.Epoch
	}
	return found, nil
}

// epochs lists where each leader epoch began. Ours has begun even if it has not written yet.
func (p *Partition) epochs(s *ledger.Snapshot) []*metapb.EpochStart {
	epochs := s.Epochs()
	if n := len(epochs); n > 0 && epochs[n-1].Epoch == p.epoch {
		return epochs
	}
	return append(slices.Clip(epochs), &metapb.EpochStart{Epoch: p.epoch, Position: s.End()})
}
