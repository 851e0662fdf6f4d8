package partition

import (
	"cmp"
	"context"
	"slices"

	"github.com/quiremq/quire/internal/serial"
)

// Producer is what a partition knows of one. Each number is -1 if there is none.
type Producer struct {
	ID            int64
	Epoch         int16
	LastSequence  int32
	LastTimestamp int64
	LastMarker    serial.Number
	// TransactionFirst is where its open transaction began.
	TransactionFirst int64
}

// Producers describes the partition's producers, by id.
func (p *Partition) Producers(ctx context.Context) ([]Producer, error) {
	var described []Producer
	_, err := p.chain.Inspect(ctx, false, func(int64) {
		for id, known := range p.producers.byID {
			described = append(described, Producer{
				ID: id, Epoch: known.epoch, LastSequence: known.lastBatch().lastSequence, LastTimestamp: known.lastTimestamp,
				LastMarker: known.lastMarker, TransactionFirst: known.transactionFirst,
			})
		}
	})
	slices.SortFunc(described, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return described, err
}
