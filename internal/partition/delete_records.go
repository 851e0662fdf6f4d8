package partition

import (
	"context"
	"errors"

	"github.com/quiremq/quire/internal/ledger"
)

// toHighWatermark has DeleteRecords delete all that is confirmed.
const toHighWatermark int64 = -1

// sparedLedgerBytes is the size below which an emptied last ledger is left to
// the next retention check. Kafka Streams deletes up to the end of each of its
// repartition partitions twice a minute, and a rollover would treble the cost.
const sparedLedgerBytes = 4 << 20

// ErrCompactOnly refuses to delete records of a topic whose policy is to keep each key's last.
var ErrCompactOnly = errors.New("the topic's cleanup.policy is compact, without delete")

// DeleteRecords raises the log start to an offset, which may lie inside a batch,
// or with -1 to the high watermark, and returns the log start. If that is there already, nothing is written.
func (p *Partition) DeleteRecords(ctx context.Context, before int64) (start int64, err error) {
	if topic := p.Settings(); topic.Compact && !topic.Delete {
		return 0, ErrCompactOnly
	}
	s, err := p.chain.Snapshot(ctx)
	if err == nil && (before == toHighWatermark || before > s.End()) {
		// Raft refuses a deposed owner's change, but would not hear of these.
		s, err = p.snapshotAsOwner(ctx)
	}
	if err != nil {
		return 0, err
	}
	if before == toHighWatermark {
		before = s.End()
	}
	switch {
	case before < 0 || before > s.End():
		return 0, ledger.ErrOutOfRange
	case before <= s.Start():
		return s.Start(), nil
	default:
		return before, p.chain.TrimSparing(ctx, before, sparedLedgerBytes)
	}
}
