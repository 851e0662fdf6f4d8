package partition

import (
	"context"

	"github.com/quiremq/quire/ledger"
)

// Reading returns the partition's contents for a consumer at offset, and
// ledger.ErrOutOfRange if that lies outside them. Each entry that the snapshot
// yields is one record batch. With doubtEnd, a consumer is told that it is at the
// end only if this broker proves to be the owner still.
func (p *Partition) Reading(ctx context.Context, offset int64, doubtEnd bool) (ledger.Snapshot, error) {
	s, err := p.chain.SnapshotToRead(ctx)
	if err == nil && (offset > s.End() || offset == s.End() && doubtEnd) {
		// On a deposed owner the consumer would reset its position, or wait for ever.
		s, err = p.confirmedSnapshot(ctx)
	}
	if err == nil && (offset < s.Start() || offset > s.End()) {
		err = ledger.ErrOutOfRange
	}
	return s, err
}
