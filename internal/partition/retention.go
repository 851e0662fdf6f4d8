package partition

import (
	"context"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/ledger"
)

// retain deletes the ledgers that the topic's settings let go.
func (m *Manager) retain(ctx context.Context, p *Partition, now time.Time) error {
	s, err := p.chain.Snapshot(ctx)
	if err != nil {
		return err
	}
	extents := s.Extents()
	start := s.Start()
	if retainedFrom(extents, p.Settings(), now) > start {
		// The partition's settings may be from a view that lags, or from two views.
		topic, err := m.committedSettings(ctx, p.id.Topic)
		if err != nil {
			return err
		}
		start = max(start, retainedFrom(extents, topic, now))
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
		topic, defaults := m.cfg.Settings.Topic(record.Settings), view.BrokerSettings()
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
func retainedFrom(extents []ledger.Extent, topic *settings.Topic, now time.Time) (start int64) {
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
		if empty := x.First == x.End; !empty && !tooOld && !tooMuch {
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

// expireProducers forgets the producers that have been silent for too long.
func (p *Partition) expireProducers(now time.Time, after time.Duration) {
	p.chain.WithState(func() { p.producers.expire(now.Add(-after).UnixMilli()) })
}
