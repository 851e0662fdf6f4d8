package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// callTimeout bounds one survey, and one batch of a copy.
	callTimeout = time.Minute
	// settleTime is how long an open ledger's slowest member gets before it counts as lacking entries.
	settleTime = time.Second
)

// survey asks all the bookies that a ledger names what they hold. It also returns why the others did not say.
func (c *Client) survey(ctx context.Context, l *metapb.Ledger) (repair.Survey, map[entry.BookieID]error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	survey, failures := repair.Survey{}, map[entry.BookieID]error{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, id := range repair.Named(l) {
		calls.Go(func() {
			held, err := c.holdings(ctx, id, l)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[id] = err
			} else {
				survey[id] = held
			}
		})
	}
	calls.Wait()
	return survey, failures
}

func (c *Client) holdings(ctx context.Context, id entry.BookieID, l *metapb.Ledger) (held repair.Spans, err error) {
	bookie, target, err := c.reach(id, l)
	for from := int64(0); err == nil; from = held[len(held)-1].Last + 1 {
		var page []entry.Span
		page, err = bookie.Holdings(ctx, target, l.Id, from)
		if held = append(held, page...); len(page) < entry.MaxSpans {
			break
		}
	}
	return held, err
}

// mending drives one attempt at repairing a closed ledger.
type mending struct {
	*Client
	claim    *metapb.Claim
	ledger   *metapb.Ledger
	cluster  placement.Cluster
	held     repair.Survey
	failures map[entry.BookieID]error
	// served is set by an attempt that gets to its end.
	served []entry.BookieID
}

func (m *mending) look(ctx context.Context) { m.held, m.failures = m.survey(ctx, m.ledger) }

// run does what can be done now. After an error it is worth trying again soon;
// otherwise only once a bookie or the ledger has changed.
func (m *mending) run(ctx context.Context, writeQuorum int, missed bool) error {
	m.look(ctx)
	m.cluster = m.registered(m.meta.View())
	plan := repair.NewPlan(m.ledger, writeQuorum, m.cluster, m.held, rand.Float64)
	if change, ok := plan.Begin(m.held, missed); ok {
		if err := m.commit(ctx, change); err != nil {
			return err
		}
		m.look(ctx)
	}
	if kept := plan.ToVerify(m.held); len(kept) > 0 {
		if err := m.verify(ctx, kept); err != nil {
			return err
		}
		m.look(ctx)
	}
	var failure error
	if copies := plan.Copies(m.held); len(copies) > 0 {
		failure = m.copy(ctx, copies)
		m.look(ctx)
	}
	if change, ok := plan.Finish(m.ledger, m.held); ok {
		if err := m.commit(ctx, change); err != nil {
			return err
		}
		if change.Layout != nil {
			m.log.Debug("ledger moved", zap.Uint64("ledger", m.ledger.Id), zap.Stringer("layout", change.Layout))
		}
	}
	m.served = plan.Served(m.held)
	for id, err := range m.failures {
		if m.bookies(id) != nil && m.ledger.Names(id) {
			failure = errors.Join(failure, err)
		}
	}
	return failure
}

// commit changes the ledger if it is still as it was surveyed. If the outcome
// is unknown nothing is undone: the next attempt starts from the metadata.
func (m *mending) commit(ctx context.Context, change repair.Change) error {
	result, err := m.propose(ctx, &metapb.Command{Kind: &metapb.Command_RepairLedger{RepairLedger: &metapb.RepairLedger{
		Claim: m.claim, Ledger: m.ledger.Id, ChangedAt: m.ledger.ChangedAt,
		Targets: change.Targets, Short: change.Short, Layout: change.Layout,
	}}})
	switch {
	case err != nil:
		return err
	case result.Ledger == nil:
		return fmt.Errorf("%w: ledger %d is deleted", ErrNotOwner, m.ledger.Id)
	}
	m.ledger = result.Ledger
	return nil
}

// trouble says which entries the last survey found no copy of, or nothing.
func (m *mending) trouble() string {
	unreadable := m.held.Unreadable(m.ledger, m.ledger.End.LastEntry)
	if len(unreadable) == 0 {
		return ""
	}
	var count int64
	for _, span := range unreadable {
		count += span.Last - span.First + 1
	}
	return fmt.Sprintf("no good copy can be reached of %d of the entries of ledger %d (offsets %d to %d)%s",
		count, m.ledger.Id, m.ledger.FirstPosition(), m.ledger.End.Position-1, m.absentees(m.ledger))
}

// auditOpen finds the members of an open ledger that lack confirmed entries, or no longer trust their own.
func (c *Client) auditOpen(ctx context.Context, chain *Chain, id uint64) error {
	state, ok := chain.writing(id)
	if !ok {
		return fmt.Errorf("%w: ledger %d is neither closed nor being written", ErrUnavailable, id)
	}
	lacking := func() []entry.BookieID {
		held, _ := c.survey(ctx, state.record)
		members := slices.Collect(maps.Keys(held.Lacking(state.record, repair.LayoutOf(state.record), state.confirmed.ID)))
		// Waiting on what is known already would only hold up the ledger's close.
		return slices.DeleteFunc(members, func(id entry.BookieID) bool { return slices.Contains(state.missed, id) })
	}
	var missed []entry.BookieID
	if len(lacking()) > 0 && pace.Sleep(ctx, settleTime) {
		missed = lacking()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, member := range state.record.LastFragment().Ensemble {
		bookie, target, err := c.reach(member, state.record)
		if err == nil && errors.Is(bookie.CheckUnfenced(ctx, target, id), entry.ErrDamaged) {
			missed = append(missed, member)
		}
	}
	chain.mu.Lock()
	defer chain.mu.Unlock()
	for _, member := range missed {
		state.ledger.noteMissed(member)
	}
	return nil
}
