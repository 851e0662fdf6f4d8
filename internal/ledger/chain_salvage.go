package ledger

import (
	"context"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// breaksReplay reports whether a ledger has lost any entry from its last checkpoint on.
func breaksReplay(gaps []*metapb.Gap, end *metapb.LedgerEnd) bool {
	return len(gaps) > 0 && gaps[len(gaps)-1].LastEntry >= end.Checkpoint
}

// replayAfterGaps builds the state from nothing but what follows the last gap.
// State from before it would refuse the writes that follow the lost ones.
func replayAfterGaps(ctx context.Context, r reader, state State) error {
	if err := state.Restore(nil); err != nil {
		return err
	}
	replay := replayer{state: state, restored: true, lenient: true}
	return r.each(ctx, r.ledger.Lost[len(r.ledger.Lost)-1].LastEntry+1, replay.feed)
}

// replayAcrossGaps restores a state log's newest checkpoint that is whole, if it
// has one, and applies every record after it that can be read.
func (c *Chain) replayAcrossGaps(ctx context.Context, view *raftmeta.View, record *metapb.Chain) (err error) {
	readers := make([]reader, len(record.Ledgers))
	for i, id := range record.Ledgers {
		l := view.Ledger(id)
		readers[i] = c.client.readable(l, l.End.LastEntry)
	}
	from := entry.None
	for i, r := range slices.Backward(readers) {
		if from, err = lastWholeCheckpoint(ctx, r); err != nil {
			return err
		}
		if from != entry.None {
			readers = readers[i:]
			break
		}
	}
	replay := replayer{state: c.state, restored: from == entry.None, lenient: true}
	for _, r := range readers {
		if err := r.each(ctx, max(from, 0), replay.feed); err != nil {
			return err
		}
		from = 0
	}
	return nil
}

// lastWholeCheckpoint returns the first entry of a ledger's last checkpoint that no gap touches, or entry.None.
func lastWholeCheckpoint(ctx context.Context, r reader) (int64, error) {
	first := entry.None
	err := r.each(ctx, 0, func(e *entry.Entry) error {
		touches := func(gap *metapb.Gap) bool { return gap.FirstEntry <= e.ID && gap.LastEntry >= e.Checkpoint }
		if e.Kind == entry.CheckpointEnd && !slices.ContainsFunc(r.ledger.Lost, touches) {
			first = e.Checkpoint
		}
		return nil
	})
	return first, err
}

// rewriteState has a state log that is still loaded write a new snapshot, which
// makes the ledgers that can no longer be read needless.
func (c *Chain) rewriteState() {
	c.mu.Lock()
	rewrite := c.appendNothing
	if !c.loaded {
		rewrite = nil
	}
	c.mu.Unlock()
	if rewrite == nil {
		return
	}
	// A write that fails would end the log, and with it the last copy of the state.
	if _, err := c.client.place(c.state.Policy(), true); err == nil {
		rewrite()
	}
}
