package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// lossAttempts is how often a ledger may change under an assessment, as repair works on it too.
const lossAttempts = 5

// Range is the positions from First up to, but without, End.
type Range struct{ First, End int64 }

// Loss is what a chain has to give up to be whole again, beyond what it has given up before.
type Loss struct {
	// Ledgers is how many ledgers it concerns. With 0 there is nothing to accept.
	Ledgers int
	// Ranges become gaps. They are in order.
	Ranges []Range
	// EndUnknown says that nothing shows where the last ledger ended. The last range
	// then reaches past every position that it could have given out, and most of
	// that range never held a record.
	EndUnknown bool
	// StateLost says that the newest checkpoint, or something after it, is lost.
	// A partition forgets its producers, and a shard falls back to what can be read.
	StateLost bool
	// Down are the nodes whose copies count as lost only because they are down.
	Down []int32
}

// PreviewLoss returns what AcceptLoss would give up now.
func (c *Client) PreviewLoss(ctx context.Context, id metapb.ChainID) (Loss, error) {
	return c.assessLoss(ctx, id, false)
}

// AcceptLoss gives up, for good, the entries of a chain of which no good copy is
// on a node that is up, and so brings the chain back. It fails if a node that
// may have one is neither down nor answering. With an error it returns what it
// had already given up.
func (c *Client) AcceptLoss(ctx context.Context, id metapb.ChainID) (Loss, error) {
	loss, err := c.assessLoss(ctx, id, true)
	if loss.Ledgers == 0 {
		return loss, err
	}
	c.log.Warn("an operator has accepted the loss of data", zap.Stringer("chain", id), zap.Any("positions", loss.Ranges))
	if chain := c.held.chain(id); chain != nil {
		chain.mu.Lock()
		chain.retryAt = time.Time{}
		chain.mu.Unlock()
	}
	if err == nil {
		c.held.noteLoad(id, loadFailure{epoch: c.meta.View().Chain(id).GetEpoch()})
	}
	return loss, err
}

// assessment goes through one chain's ledgers.
type assessment struct {
	*Client
	record *metapb.Chain
	accept bool
	loss   Loss
}

func (c *Client) assessLoss(ctx context.Context, id metapb.ChainID, accept bool) (Loss, error) {
	view := c.meta.View()
	a := assessment{Client: c, record: view.Chain(id), accept: accept}
	if !view.Owns(c.session, a.record) {
		return Loss{}, ErrNotOwner
	}
	for _, ledger := range a.record.Ledgers {
		err := a.ledger(ctx, ledger)
		for attempt := 1; errors.Is(err, raftmeta.ErrConflict) && attempt < lossAttempts; attempt++ {
			err = a.ledger(ctx, ledger)
		}
		if err != nil {
			return a.loss, fmt.Errorf("ledger %d: %w", ledger, err)
		}
	}
	slices.Sort(a.loss.Down)
	a.loss.Down = slices.Compact(a.loss.Down)
	return a.loss, nil
}

func (a *assessment) claim() *metapb.Claim { return a.record.ID().Claim(a.record.Epoch) }

func (a *assessment) ledger(ctx context.Context, id uint64) error {
	l, writer, err := a.withBestKnownEnd(ctx, id)
	if l == nil || l.Offload != nil || err != nil {
		return err
	}
	var fenced []entry.BookieID
	if l.End == nil {
		if fenced, err = a.fenceAll(ctx, l); err != nil {
			return err
		}
	}
	held, failures := a.survey(ctx, l)
	if l.End != nil && len(held.Unreadable(l, l.End.LastEntry)) == 0 {
		return nil
	}
	down, err := a.excuse(failures)
	if err != nil {
		return err
	}
	if writer != nil && a.accept {
		if err := writer.retire(ctx, id); err != nil {
			return err
		}
		return a.ledger(ctx, id)
	}
	gaps, end, err := a.salvage(ctx, l, held, fenced)
	if err != nil || l.End != nil && slices.EqualFunc(gaps, l.Lost, sameGap) {
		return err
	}
	if a.accept {
		if _, err := a.propose(ctx, &metapb.Command{Kind: &metapb.Command_AcceptLoss{AcceptLoss: &metapb.AcceptLoss{
			Claim: a.claim(), Ledger: id, ChangedAt: l.ChangedAt, Lost: gaps, End: end,
		}}}); err != nil {
			return err
		}
		a.repairs.forgive(id)
	}
	a.add(l, gaps, end, down)
	return nil
}

func sameGap(a, b *metapb.Gap) bool { return proto.Equal(a, b) }

// withBestKnownEnd returns a ledger, which has no End only if ordinary recovery
// cannot decide on one. If it is being written, that is its writer's LAC.
func (a *assessment) withBestKnownEnd(ctx context.Context, id uint64) (_ *metapb.Ledger, writer *Chain, _ error) {
	l := a.meta.View().Ledger(id)
	if l == nil || l.State == metapb.Ledger_CLOSED {
		return l, nil, nil
	}
	if chain := a.held.chain(l.Chain()); chain != nil {
		if state, ok := chain.writing(id); ok {
			l = proto.CloneOf(state.record)
			l.End = replication.EndAt(state.confirmed, 0)
			return l, chain, nil
		}
	}
	if _, err := a.recoverLedger(ctx, a.claim(), id); err != nil && !errors.Is(err, replication.ErrUndecided) {
		return nil, nil, err
	}
	return a.meta.View().Ledger(id), nil, nil
}

// fenceAll returns the members of the last fragment that are now fenced.
func (a *assessment) fenceAll(ctx context.Context, l *metapb.Ledger) (fenced []entry.BookieID, _ error) {
	failures := map[entry.BookieID]error{}
	for _, id := range l.LastFragment().Ensemble {
		bookie, target, err := a.reach(id, l)
		if err == nil {
			_, err = bookie.Fence(ctx, target, l.Id)
		}
		if err == nil {
			fenced = append(fenced, id)
		} else if bookie == nil || bookie.FreeBytes() != entry.DiskFailed {
			failures[id] = err
		}
	}
	_, err := a.excuse(failures)
	return fenced, err
}

// excuse returns an error unless each bookie that failed is gone or down, and the nodes of the latter.
func (a *assessment) excuse(failures map[entry.BookieID]error) (down []int32, _ error) {
	view := a.meta.View()
	for id, err := range failures {
		switch node := view.NodeOfBookie(id); {
		case node == nil:
		case node.Down:
			down = append(down, node.Id)
		default:
			return nil, unavailable(fmt.Errorf("node %d may have copies, and is not down but gave no answer; try again: %w", node.Id, err))
		}
	}
	return down, nil
}

// salvage reads the whole ledger, so that damage which nothing has met yet counts too.
func (a *assessment) salvage(ctx context.Context, l *metapb.Ledger, held repair.Survey, fenced []entry.BookieID) ([]*metapb.Gap, *metapb.LedgerEnd, error) {
	walk, bookies := repair.NewSalvage(l, held), slices.Sorted(maps.Keys(held))
	for wanted, ok := walk.Next(); ok; wanted, ok = walk.Next() {
		var denied []entry.BookieID
		var found []entry.Entry
		damaged := false
		for _, id := range distinct(append(held.Holders(wanted.First), bookies...)) {
			var err error
			found, err = a.read(ctx, id, l, entry.Read{Seek: entry.ByID, Key: wanted.First, Last: wanted.Last, MaxBytes: walkBytes})
			if err == nil {
				break
			}
			switch {
			case errors.Is(err, entry.ErrDamaged):
				damaged = true
			case !errors.Is(err, entry.ErrNoSuchEntry):
				return nil, nil, unavailable(err)
			case slices.Contains(fenced, id):
				denied = append(denied, id)
			}
		}
		if len(found) == 0 {
			walk.Missing(denied, damaged)
			continue
		}
		found = consecutive(found)
		walk.Found(found)
		entry.Release(found)
	}
	gaps, end := walk.Result(time.Now().UnixMilli())
	return gaps, end, nil
}

// add counts what a ledger's gaps cover that its earlier ones did not.
func (a *assessment) add(l *metapb.Ledger, gaps []*metapb.Gap, end *metapb.LedgerEnd, down []int32) {
	positions := func(gaps []*metapb.Gap) (spans repair.Spans) {
		for _, gap := range gaps {
			if first := max(gap.FirstPosition, a.record.Start); first < gap.EndPosition {
				spans = append(spans, entry.Span{First: first, Last: gap.EndPosition - 1})
			}
		}
		return spans
	}
	loss := &a.loss
	for _, span := range positions(gaps).Without(positions(l.Lost)) {
		if n := len(loss.Ranges); n > 0 && loss.Ranges[n-1].End == span.First {
			loss.Ranges[n-1].End = span.Last + 1
		} else {
			loss.Ranges = append(loss.Ranges, Range{First: span.First, End: span.Last + 1})
		}
	}
	loss.Ledgers++
	loss.Down = append(loss.Down, down...)
	loss.EndUnknown = l.End == nil && len(gaps) > 0 && gaps[len(gaps)-1].LastEntry == end.LastEntry
	loss.StateLost = l.Id == a.record.LastLedger() && breaksReplay(gaps, end)
}
