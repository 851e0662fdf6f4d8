package partition

import (
	"context"
	"errors"
	"time"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition/internal/cleaner"
)

const (
	// A pass waits up to roomPatience for the offloader to make room for one draft, and looks every roomInterval.
	roomPatience = 30 * time.Second
	roomInterval = 500 * time.Millisecond
	// A draft leaves most of the room to the producers and to the drafts that are not yet evicted.
	draftRoomShare = 4
)

// limits allows for the drafts of a tiered topic, which take room on the bookies while the ledgers that they replace free none.
func (c *compactor) limits(p *Partition, keyBytes int64) cleaner.Limits {
	limits := cleaner.Limits{KeyBytes: keyBytes, Cramped: c.cramped(p)}
	if t := p.Settings().Tiering; t.Enabled && !t.CopyDisabled {
		limits.MergeBytes = max(c.cfg.Ledgers.Room()/draftRoomShare, 1)
		limits.Mend = (&roomWait{compactor: c, partition: p}).mend
	}
	return limits
}

// roomWait spares a pass from starting anew, which would download the whole partition again.
type roomWait struct {
	*compactor
	partition *Partition
	// The chain had that newest draft swapped in, or none, when the wait until a time began.
	swapped uint64
	until   time.Time
}

func (w *roomWait) mend(ctx context.Context, err error) bool {
	if !errors.Is(err, ledger.ErrNoSpace) || w.partition.chain.DropDraft(ctx) != nil {
		return false
	}
	if swapped := w.newestCompacted(); swapped != w.swapped || w.until.IsZero() {
		w.swapped, w.until = swapped, time.Now().Add(roomPatience)
	}
	for time.Now().Before(w.until) && pace.Sleep(ctx, roomInterval) {
		if !w.cramped(w.partition) {
			return true
		}
	}
	return false
}

func (w *roomWait) newestCompacted() (newest uint64) {
	view := w.cfg.Meta.View()
	for _, id := range view.Chain(w.partition.id).GetLedgers() {
		if view.Ledger(id).Compacted {
			newest = max(newest, id)
		}
	}
	return newest
}
