package partition

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// backgroundConcurrency leaves most of the ledger client's loads to
	// partitions that have a client waiting.
	backgroundConcurrency = 192
	// A pass over all partitions is followed by a rest of restFactor times its
	// length, within these bounds.
	restFactor   = 20
	shortestRest = 20 * time.Millisecond
	longestRest  = 2 * time.Second
)

// followMetadata runs pass now and after changes of ownership, however many
// there have been. If it reports unfinished work it runs again without a change.
func (m *Manager) followMetadata(ctx context.Context, pass func(context.Context) (finished bool)) {
	for {
		seen, began := m.cfg.Meta.View().OwnersIndex(), time.Now()
		finished := pass(ctx)
		rest := longestRest
		if finished {
			rest = min(max(restFactor*time.Since(began), shortestRest), longestRest)
		}
		if !pace.Sleep(ctx, rest) {
			return
		}
		for changed := m.cfg.Meta.Changed(); finished && m.cfg.Meta.View().OwnersIndex() == seen; changed = m.cfg.Meta.Changed() {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// every runs pass after each interval, which may be changed while it lasts.
func every(ctx context.Context, interval func() time.Duration, pass func(context.Context)) {
	for last := time.Now(); pace.Sleep(ctx, min(interval()-time.Since(last), longestRest)); {
		if time.Since(last) >= interval() {
			pass(ctx)
			last = time.Now()
		}
	}
}

// releaseLost drops the partitions that have moved or been deleted, which wakes their parked fetches.
func (m *Manager) releaseLost(context.Context) bool {
	for _, p := range m.held() {
		view := m.cfg.Meta.View()
		if record := view.Chain(p.id); record != nil && record.Epoch == p.epoch && view.Owns(m.cfg.Session, record) {
			continue
		}
		p.chain.Abandon()
		p.producers.room.Close()
		m.mu.Lock()
		if m.partitions[p.id] == p {
			delete(m.partitions, p.id)
		}
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	view := m.cfg.Meta.View()
	for id, config := range m.topics {
		if view.Topic(id) == nil {
			delete(m.topics, id)
			m.quotas.forget(config.record)
		}
	}
	return true
}

// takeOverGained recovers the ledgers that earlier owners left open, without waiting for a client to ask.
func (m *Manager) takeOverGained(ctx context.Context) bool {
	leftOpen := func(view *raftmeta.View, record *metapb.Chain) bool {
		last := view.Ledger(record.LastLedger())
		if last == nil || last.State == metapb.Ledger_CLOSED {
			return false
		}
		return last.State == metapb.Ledger_IN_RECOVERY || record.Epochs[len(record.Epochs)-1].Epoch < record.Epoch
	}
	// The chain logs why it failed.
	return m.forEachOwned(ctx, leftOpen, func(p *Partition) error { return p.chain.Load(ctx) }) == nil
}

// forEachOwned visits the wanted partitions of ours, several at a time, and returns the first failure.
func (m *Manager) forEachOwned(ctx context.Context, wanted func(*raftmeta.View, *metapb.Chain) bool, visit func(*Partition) error) error {
	var visits errgroup.Group
	visits.SetLimit(backgroundConcurrency)
	view := m.cfg.Meta.View()
	for record := range view.Chains() {
		if ctx.Err() != nil {
			break
		}
		if !view.Owns(m.cfg.Session, record) || !wanted(view, record) {
			continue
		}
		visits.Go(func() error {
			view := m.cfg.Meta.View()
			topic := view.Topic(record.ID().Topic)
			if topic == nil || topic.Namespace == raftmeta.SystemNamespace {
				return nil
			}
			p, _, err := m.Partition(view, topic, record.Index)
			if err == nil {
				err = visit(p)
			}
			if errors.Is(err, ledger.ErrNotOwner) {
				return nil
			}
			return err
		})
	}
	return visits.Wait()
}
