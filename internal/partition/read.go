package partition

import (
	"context"

	"github.com/quiremq/quire/ledger"
)

// Reading returns the partition's contents for a consumer at offset, and
// ledger.ErrOutOfRange if that lies outside them. Each entry that the snapshot
// yields is one record batch.
func (p *Partition) Reading(ctx context.Context, offset int64) (ledger.Snapshot, error) {
	s, err := p.chain.SnapshotToRead(ctx)
	if err == nil && offset > s.End() {
		// The consumer would reset its position, and it may only be ahead of a deposed owner.
		s, err = p.confirmedSnapshot(ctx)
	}
	if err == nil && (offset < s.Start() || offset > s.End()) {
		err = ledger.ErrOutOfRange
	}
	return s, err
}
