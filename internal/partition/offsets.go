package partition

import (
	"context"
	"slices"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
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
	return p.offsetIn(ctx, (*ledger.Snapshot).Start)
}

// offsetIn returns the offset that pick finds, which may be -1, with its epoch.
func (p *Partition) offsetIn(ctx context.Context, pick func(*ledger.Snapshot) int64) (Offset, error) {
	s, err := p.chain.Snapshot(ctx)
	if err != nil {
		return NoOffset, err
	}
	found := Offset{Offset: pick(&s), Timestamp: -1, Epoch: NoEpoch}
	for _, e := range p.epochs(&s) {
		if e.Position <= found.Offset {
			found.Epoch = e.Epoch
		}
	}
	return found, nil
}

// Latest returns the high watermark.
func (p *Partition) Latest(ctx context.Context) (Offset, error) {
	s, err := p.snapshotAsOwner(ctx)
	if err != nil {
		return NoOffset, err
	}
	return Offset{Offset: s.End(), Timestamp: -1, Epoch: p.epoch}, nil
}

// EpochEnd returns the nearest known leader epoch at or below the one given,
// with the offset at which the next began.
func (p *Partition) EpochEnd(ctx context.Context, epoch int32) (Offset, error) {
	if epoch == NoEpoch || epoch > p.epoch {
		return NoOffset, nil
	}
	s, err := p.snapshotAsOwner(ctx)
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

// LastStable returns the last stable offset.
func (p *Partition) LastStable(ctx context.Context) (Offset, error) {
	c, err := p.confirmedContents(ctx)
	if err != nil {
		return NoOffset, err
	}
	return Offset{Offset: c.Stable(), Timestamp: -1, Epoch: p.epoch}, nil
}
