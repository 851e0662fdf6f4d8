package partition

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// slowestCursors asks about the topics whose retention waits for subscriptions. Whatever it lacks holds all data.
func (m *Manager) slowestCursors(ctx context.Context) (map[ID]Cursor, error) {
	view, seen := m.cfg.Meta.View(), make(map[metapb.TopicID]bool)
	var topics []metapb.TopicID
	for record := range view.Chains() {
		if id := record.ID().Topic; !seen[id] && len(record.Ledgers) > 0 && view.Owns(m.cfg.Session, record) {
			seen[id] = true
			topic := m.cfg.Settings.Topic(view.Topic(id))
			if topic.HeldFor != "" {
				m.cfg.Log.Warn("keeping all of a topic's records, as one of its settings is from a newer release: unset it, or upgrade this node",
					zap.String("topic", view.Topic(id).Name), zap.String("setting", topic.HeldFor))
			}
			if topic.RetainUntilConsumed {
				topics = append(topics, id)
			}
		}
	}
	if len(topics) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, subscriptionsTimeout)
	defer cancel()
	return m.cfg.Subscriptions.Slowest(ctx, topics, true)
}

// retain deletes the ledgers that the topic's settings let go. Every subscription has passed consumed.
func (m *Manager) retain(ctx context.Context, p *Partition, now time.Time, consumed int64) error {
	s, err := p.chain.Snapshot(ctx)
	if err != nil {
		return err
	}
	extents := s.Extents()
	start := s.Start()
	keptFrom := func(topic *settings.Topic) int64 {
		from := retainedFrom(extents, topic, now, consumed)
		if topic.Tiering.DeleteOnDisable {
			evictedEnd, _ := s.Tiers()
			from = max(from, evictedEnd)
		}
		return from
	}
	if keptFrom(p.Settings()) > start {
		// The partition's settings may be from a view that lags, or from two views.
		topic, err := m.committedSettings(ctx, p.id.Topic)
		if err != nil {
			return err
		}
		start = max(start, keptFrom(topic))
	}
	if start == s.Start() && !hasDeadLedger(extents, start) {
		return nil
	}
	return p.chain.Trim(ctx, start)
}

// committedSettings returns a topic's settings as they were at one moment during the call.
func (m *Manager) committedSettings(ctx context.Context, id metapb.TopicID) (*settings.Topic, error) {
	view, err := m.cfg.Meta.Sync(ctx)
	if err != nil {
		return nil, err
	}
	for {
		record := view.Topic(id)
		if record == nil {
			return nil, ledger.ErrNotOwner
		}
		topic, defaults := m.cfg.Settings.Topic(record), view.BrokerSettings()
		if view = m.cfg.Meta.View(); view.BrokerSettings() == defaults {
			return topic, nil
		}
	}
}

// hasDeadLedger finds one that DeleteRecords spared, or that a restart left with only a checkpoint.
func hasDeadLedger(extents []ledger.Extent, start int64) bool {
	return len(extents) > 0 && extents[0].End <= start && (len(extents) > 1 || extents[0].First < extents[0].End)
}

// retainedFrom returns the end of the last ledger that may go, or 0. As with
// Kafka's segments, ledgers go oldest first, the open one included, and by size
// only while at least the limit remains.
func retainedFrom(extents []ledger.Extent, topic *settings.Topic, now time.Time, consumed int64) (start int64) {
	if !topic.Delete {
		return 0
	}
	var remaining int64
	for _, x := range extents {
		remaining += x.Bytes
	}
	for _, x := range extents {
		remaining -= x.Bytes
		tooOld := topic.RetentionMs >= 0 && now.UnixMilli()-newestMs(x) > topic.RetentionMs
		tooMuch := topic.RetentionBytes >= 0 && remaining >= topic.RetentionBytes
		kept := topic.RetainByTime && !tooOld && !tooMuch || topic.RetainUntilConsumed && x.End > consumed
		if empty := x.First == x.End; kept && !empty {
			break
		}
		start = x.End
	}
	return start
}

// newestMs dates a ledger by its largest timestamp, or without one by its last write.
func newestMs(x ledger.Extent) int64 {
	if x.MaxTime == entry.NoTime {
		return x.WrittenAt.UnixMilli()
	}
	return x.MaxTime
}

func (m *Manager) retentionInterval() time.Duration {
	return m.cfg.Settings.Values().RetentionCheckInterval
}

func (m *Manager) enforceRetention(ctx context.Context) {
	hasLedgers := func(_ *raftmeta.View, record *metapb.Chain) bool { return len(record.Ledgers) > 0 }
	slowest, askErr := m.slowestCursors(ctx)
	err := m.forEachOwned(ctx, hasLedgers, func(p *Partition) error { return m.retain(ctx, p, time.Now(), slowest[p.id].Offset) })
	if err = errors.Join(err, askErr); err != nil && ctx.Err() == nil {
		m.cfg.Log.Warn("retention is put off for some partitions", zap.Error(err))
	}
}
