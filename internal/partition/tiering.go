package partition

import (
	"context"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
)

func (m *Manager) offload(ctx context.Context) {
	m.cfg.Ledgers.RunOffload(ctx, ledger.OffloadConfig{Policy: m.tierPolicy, Limits: m.offloadLimits, Chain: m.chainOf})
}

func (m *Manager) tierPolicy(record *metapb.Topic) ledger.TierPolicy {
	topic := m.cfg.Settings.Topic(record)
	t := topic.Tiering
	policy := ledger.TierPolicy{Enabled: t.Enabled, Uploads: !t.CopyDisabled, LagMs: t.CopyLagMs, LagBytes: t.CopyLagBytes, RetentionMs: topic.RetentionMs}
	policy.DeletesEvicted = t.DeleteOnDisable
	policy.LocalMs, policy.LocalBytes = topic.LocalRetention()
	if !topic.Delete {
		policy.RetentionMs = -1
	}
	return policy
}

func (m *Manager) offloadLimits() ledger.OffloadLimits {
	values := m.cfg.Settings.Values()
	return ledger.OffloadLimits{Gather: values.Offload.Gather, Settle: values.RetentionCheckInterval, BytesPerSecond: values.Offload.BytesPerSecond}
}

func (m *Manager) chainOf(id ID) (*ledger.Chain, error) {
	view := m.cfg.Meta.View()
	topic := view.Topic(id.Topic)
	if topic == nil {
		return nil, ledger.ErrNotOwner
	}
	p, _, err := m.Partition(view, topic, id.Index)
	if err != nil {
		return nil, err
	}
	return p.chain, nil
}

// EarliestLocal returns the offset from which on the bookies have everything.
func (p *Partition) EarliestLocal(ctx context.Context) (Offset, error) {
	return p.offsetIn(ctx, func(s *ledger.Snapshot) int64 {
		evictedEnd, _ := s.Tiers()
		return max(evictedEnd, s.Start())
	})
}

// LatestTiered returns the last offset in the object store, if the topic is tiered and there is one.
func (p *Partition) LatestTiered(ctx context.Context) (Offset, error) {
	if !p.Settings().Tiering.Enabled {
		return NoOffset, nil
	}
	return p.offsetIn(ctx, func(s *ledger.Snapshot) int64 {
		_, uploadedEnd := s.Tiers()
		return uploadedEnd - 1
	})
}

// EarliestPendingUpload returns the offset after that, if the topic is tiered.
func (p *Partition) EarliestPendingUpload(ctx context.Context) (Offset, error) {
	if !p.Settings().Tiering.Enabled {
		return NoOffset, nil
	}
	return p.offsetIn(ctx, func(s *ledger.Snapshot) int64 {
		_, uploadedEnd := s.Tiers()
		return max(uploadedEnd, s.Start())
	})
}
