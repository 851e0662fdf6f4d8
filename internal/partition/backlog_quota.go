package partition

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// Backlogs are checked every quotaInterval, and after quotaRest if writes may have filled one or been refused.
	quotaInterval        = time.Second
	quotaRest            = 20 * time.Millisecond
	subscriptionsTimeout = 10 * time.Second
)

// ErrOverQuota refuses a batch while a subscription is too far behind.
var ErrOverQuota = errors.New("the backlog quota is exceeded")

// Cursor is a subscription's place in a partition. The offset is -1 if it has none yet.
type Cursor struct {
	Subscription string
	Offset       int64
	// Evicted counts the records that an eviction has skipped.
	Evicted int64
}

// Subscriptions asks all coordinators, and fails unless all answer.
type Subscriptions interface {
	// Slowest returns the earliest cursor of each partition that has a subscription.
	// With toDelete, no deposed coordinator answers, and a subscription without an offset counts.
	Slowest(ctx context.Context, topics []metapb.TopicID, toDelete bool) (map[ID]Cursor, error)
	// Evict moves cursors forwards, and returns those that it has moved even if it fails.
	Evict(ctx context.Context, id ID, logStart, to int64) ([]Cursor, error)
}

// quotas is the manager's part in keeping backlog quotas.
type quotas struct {
	due               chan struct{}
	rejected, evicted *prometheus.CounterVec
	labelled          label.Places[topicLabels]
}

type topicLabels struct{ namespace, topic string }

func newQuotas(metrics prometheus.Registerer) *quotas {
	counter := func(name, help string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"namespace", "topic"})
		if metrics != nil {
			metrics.MustRegister(c)
		}
		return c
	}
	return &quotas{
		due:      make(chan struct{}, 1),
		rejected: counter("quire_backlog_rejected_batches_total", "Batches that were refused because a subscription was over the topic's backlog quota."),
		evicted:  counter("quire_backlog_evicted_records_total", "Records that subscriptions skipped to stay within the topic's backlog quota."),
	}
}

func (q *quotas) count(counters *prometheus.CounterVec, topic *metapb.Topic, n int64) {
	labels := topicLabels{topic.Namespace, topic.Name}
	if !q.labelled.Take(labels) {
		labels = topicLabels{label.Other, label.Other}
	}
	counters.WithLabelValues(labels.namespace, labels.topic).Add(float64(n))
}

func (q *quotas) forget(topic *metapb.Topic) {
	gone := topicLabels{topic.Namespace, topic.Name}
	q.labelled.Free(func(labels topicLabels) bool { return labels == gone })
	q.rejected.DeleteLabelValues(gone.namespace, gone.topic)
	q.evicted.DeleteLabelValues(gone.namespace, gone.topic)
}

// quotaState is what the last check found in a partition.
type quotaState struct {
	// over is the slowest subscription, if that was over the quota.
	over atomic.Pointer[excess]
	// room is what may be written before another check is due.
	room atomic.Int64
}

type excess struct {
	subscription string
	bytes        int64
}

// checkBacklogQuota decides on a batch that is certain not to have been written. A
// stranger, who writes through an alias, is told nothing of the subscriptions.
func (p *Partition) checkBacklogQuota(size int, stranger bool) error {
	config := p.config.Load()
	if config.BacklogQuotaBytes < 0 {
		return nil
	}
	if p.quota.room.Add(-int64(size)) < 0 {
		pace.Nudge(p.quotas.due)
	}
	over := p.quota.over.Load()
	if over == nil || config.EvictBacklog || over.bytes <= config.BacklogQuotaBytes {
		return nil
	}
	p.quotas.count(p.quotas.rejected, config.record, 1)
	if stranger {
		return ErrOverQuota
	}
	return fmt.Errorf("%w: subscription %.255q is %d bytes behind, and quire.backlog.quota.bytes is %d",
		ErrOverQuota, over.subscription, over.bytes, config.BacklogQuotaBytes)
}

func (m *Manager) keepQuotas(ctx context.Context) {
	for tick := time.Tick(quotaInterval); ; {
		select {
		case <-tick:
		case <-m.quotas.due:
		case <-ctx.Done():
			return
		}
		began := time.Now()
		if err := m.checkQuotas(ctx); err != nil {
			m.cfg.Log.Debug("backlogs stay as they were last seen", zap.Error(err))
		}
		pace.Sleep(ctx, max(quotaRest, 2*time.Since(began)))
	}
}

func (m *Manager) checkQuotas(ctx context.Context) error {
	topics := m.topicsWithQuotas()
	if len(topics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, subscriptionsTimeout)
	defer cancel()
	slowest, err := m.cfg.Subscriptions.Slowest(ctx, slices.Collect(maps.Keys(topics)), false)
	if err != nil {
		return err
	}
	var checks errgroup.Group
	checks.SetLimit(backgroundConcurrency)
	for _, p := range m.held() {
		if config := topics[p.id.Topic]; config != nil {
			cursor, subscribed := slowest[p.id]
			if !subscribed {
				cursor.Offset = math.MaxInt64
			}
			checks.Go(func() error { return m.checkQuota(ctx, p, config, cursor) })
		}
	}
	return checks.Wait()
}

// topicsWithQuotas has the present settings of the topics that this broker holds partitions of.
func (m *Manager) topicsWithQuotas() map[metapb.TopicID]*topicConfig {
	m.mu.Lock()
	defer m.mu.Unlock()
	view, topics := m.cfg.Meta.View(), make(map[metapb.TopicID]*topicConfig)
	for id := range m.topics {
		if topic := view.Topic(id); topic != nil {
			if config := m.configLocked(topic); config.BacklogQuotaBytes >= 0 {
				topics[id] = config
			}
		}
	}
	return topics
}

func (m *Manager) checkQuota(ctx context.Context, p *Partition, config *topicConfig, slowest Cursor) error {
	s, err := p.chain.Snapshot(ctx)
	if err != nil {
		return err
	}
	quota, backlog := config.BacklogQuotaBytes, Backlog{Bytes: s.BytesOfLedgersFrom(slowest.Offset)}
	if backlog.Bytes > quota {
		if backlog, err = backlogWithoutWaiting(ctx, &s, slowest.Offset); err != nil {
			return err
		}
	}
	p.quota.room.Store(quota - backlog.Bytes)
	log := func(message, subscription string, more zap.Field) {
		m.cfg.Log.Warn(message, zap.String("topic", config.record.Name), zap.Int32("partition", p.id.Index),
			zap.String("subscription", subscription), zap.Int64("quota_bytes", quota), more)
	}
	if backlog.Bytes <= quota || config.EvictBacklog {
		p.quota.over.Store(nil)
	} else if p.quota.over.Swap(&excess{slowest.Subscription, backlog.Bytes}) == nil {
		log("refusing writes while a subscription is over the backlog quota", slowest.Subscription, zap.Int64("backlog_bytes", backlog.Bytes))
	}
	if backlog.Bytes <= quota || !config.EvictBacklog {
		return nil
	}

	// The next eviction can wait until there is something worth its cost.
	p.quota.room.Store(quota / 8)
	to, err := firstWithin(ctx, &s, backlog, quota)
	if err != nil {
		return err
	}
	if committed, err := m.committedSettings(ctx, p.id.Topic); err != nil || !committed.EvictBacklog || committed.BacklogQuotaBytes != quota {
		return err
	}
	moved, err := m.cfg.Subscriptions.Evict(ctx, p.id, s.Start(), to)
	for _, c := range moved {
		if c.Evicted > 0 {
			m.quotas.count(m.quotas.evicted, config.record, c.Evicted)
			log("a subscription has skipped records to stay within the backlog quota", c.Subscription, zap.Int64("records", c.Evicted))
		}
	}
	return err
}
