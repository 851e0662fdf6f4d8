package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
)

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
