package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// replay restores the last checkpoint of a chain whose ledgers are closed, and applies what follows it.
func (c *Chain) replay(ctx context.Context, view *raftmeta.View, record *metapb.Chain, silent []entry.BookieID) error {
	l := view.Ledger(record.LastLedger())
	r := c.client.newReader(l, l.End.LastEntry)
	r.silent = silent
	if c.forStateLog && breaksReplay(l.Lost, l.End) {
		return c.replayAcrossGaps(ctx, view, record)
	}
	return replayLedger(ctx, r, c.state)
}

// replayLedger brings a state to the end of a closed ledger.
func replayLedger(ctx context.Context, r reader, state State) error {
	if breaksReplay(r.ledger.Lost, r.ledger.End) {
		return replayAfterGaps(ctx, r, state)
	}
	replay := replayer{state: state}
	return r.each(ctx, r.ledger.End.Checkpoint, replay.feed)
}

// StateAfter brings a state of the caller's to the end of one of the snapshot's
// closed ledgers. Like a takeover, it reads a bounded amount.
func (s *Snapshot) StateAfter(ctx context.Context, x Extent, state State) error {
	if x.ledger.End == nil {
		return fmt.Errorf("%w: ledger %d is not closed", ErrUnavailable, x.ledger.Id)
	}
	return replayLedger(ctx, s.reader(x), state)
}

// replayer feeds a state the entries from the start of a complete checkpoint on.
type replayer struct {
	state      State
	checkpoint []byte
	restored   bool
	// lenient passes over what is left of later checkpoints.
	lenient bool
}

func (r *replayer) feed(e *entry.Entry) (err error) {
	switch {
	case r.restored && e.Kind == entry.Data:
		err = r.state.Replay(e)
	case r.restored && (e.Kind == entry.CheckpointPart || r.lenient):
		// The writer died in the middle of its next checkpoint, or part of that is lost.
	case !r.restored && e.Kind == entry.CheckpointPart:
		r.checkpoint = append(r.checkpoint, e.Payload...)
	case !r.restored && e.Kind == entry.CheckpointEnd:
		err = r.state.Restore(append(r.checkpoint, e.Payload...))
		r.checkpoint, r.restored = nil, true
	default:
		err = fmt.Errorf("entry %d has the unexpected kind %d", e.ID, e.Kind)
	}
	return err
}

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
		readers[i] = c.client.newReader(l, l.End.LastEntry)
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
