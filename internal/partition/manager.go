package partition

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/usage"
)

// concurrentCloses is high so that closing partitions share Raft's syncs.
const concurrentCloses = 256

// Config is what a Manager needs.
type Config struct {
	Meta     *raftmeta.Store
	Session  raftmeta.Session
	Ledgers  *ledger.Client
	Settings *settings.Broker
	Log      *zap.Logger
	// CompactionBytes caps log.cleaner.dedupe.buffer.size.
	CompactionBytes int64
	// ProducerBytes bounds the state of the producers in a namespace's partitions here. Zero means no limit.
	ProducerBytes int64
	Subscriptions Subscriptions
	// OpenBytes is called only for namespaces that have a limit of stored bytes.
	OpenBytes usage.OpenBytes
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Manager holds the partitions that this broker owns. One that has never been
// written to or asked for costs it nothing.
type Manager struct {
	cfg           Config
	stopLoops     context.CancelFunc
	loops         sync.WaitGroup
	closedIndexes closedIndexes
	refusals      refusals
	quotas        *quotas
	producerRoom  *fair.Pool
	storageDue    chan struct{}

	mu         sync.RWMutex
	partitions map[metapb.ChainID]*Partition
	topics     map[metapb.TopicID]*topicConfig
	storage    map[string]*storageLimit // by namespace
	closed     bool
}

// NewManager starts following the metadata, enforcing retention, backlog quotas and limits of stored bytes, compacting and offloading.
func NewManager(cfg Config) *Manager {
	ctx, cancel := context.WithCancel(context.Background())
	m := &Manager{
		cfg: cfg, stopLoops: cancel, quotas: newQuotas(cfg.Metrics), producerRoom: fair.NewPool(cfg.ProducerBytes),
		storageDue: make(chan struct{}, 1),
		storage:    make(map[string]*storageLimit),
		partitions: make(map[metapb.ChainID]*Partition),
		topics:     make(map[metapb.TopicID]*topicConfig),
	}
	m.loops.Go(func() { m.followMetadata(ctx, m.releaseLost) })
	m.loops.Go(func() { m.followMetadata(ctx, m.takeOverGained) })
	m.loops.Go(func() { every(ctx, m.retentionInterval, m.enforceRetention) })
	m.loops.Go(func() { every(ctx, m.producerExpiryInterval, m.expireProducers) })
	m.loops.Go(func() { every(ctx, crowdCheckInterval, m.thinOutProducers) })
	m.loops.Go(func() { m.runCompactor(ctx) })
	m.loops.Go(func() { m.keepQuotas(ctx) })
	m.loops.Go(func() { m.keepStorageLimits(ctx) })
	m.loops.Go(func() { m.offload(ctx) })
	return m
}

// Partition returns a partition of a topic, with its metadata in the given view.
// It does no I/O: a partition loads when it is first used.
func (m *Manager) Partition(view *raftmeta.View, topic *metapb.Topic, index int32) (*Partition, *metapb.Chain, error) {
	id := metapb.ChainID{Topic: topic.ID(), Index: index}
	record := view.Chain(id)
	if record == nil {
		return nil, nil, ErrUnknownPartition
	}
	if !view.Owns(m.cfg.Session, record) {
		return nil, nil, ledger.ErrNotOwner
	}
	m.mu.RLock()
	p := m.partitions[id]
	m.mu.RUnlock()
	if p != nil && p.epoch == record.Epoch && m.isCurrent(p.config.Load(), topic) {
		return p, record, nil
	}
	p, err := m.refresh(id, record.Epoch, topic)
	return p, record, err
}

func (m *Manager) isCurrent(config *topicConfig, topic *metapb.Topic) bool {
	return config != nil && config.record == topic && config.broker == m.cfg.Settings.Values()
}

// refresh brings a partition up to an epoch and to its topic's settings.
func (m *Manager) refresh(id metapb.ChainID, epoch int32, topic *metapb.Topic) (*Partition, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.partitions[id]
	if m.closed || (p != nil && p.epoch > epoch) {
		return nil, ledger.ErrNotOwner
	}
	if p == nil || p.epoch < epoch {
		if p != nil {
			p.chain.Abandon()
			p.producers.room.Close()
		}
		p = &Partition{id: id, epoch: epoch, closedIndexes: &m.closedIndexes, refusals: &m.refusals, quotas: m.quotas}
		p.producers.room = m.producerRoom.Claim(topic.Namespace)
		p.chain = m.cfg.Ledgers.NewChain(id, epoch, (*chainState)(p))
		m.partitions[id] = p
	}
	p.config.Store(m.configLocked(topic))
	return p, nil
}

func (m *Manager) configLocked(topic *metapb.Topic) *topicConfig {
	config := m.topics[topic.ID()]
	if !m.isCurrent(config, topic) {
		config = &topicConfig{record: topic, broker: m.cfg.Settings.Values(), Topic: m.cfg.Settings.Topic(topic), storage: m.storageLocked(topic)}
		m.topics[topic.ID()] = config
	}
	return config
}

func (m *Manager) held() []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.partitions))
}

// Close finishes the writes under way and closes the open ledgers. Those that
// ctx leaves no time for are recovered by their next owner.
func (m *Manager) Close(ctx context.Context) error {
	m.stopLoops()
	m.loops.Wait()
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()

	var closing errgroup.Group
	closing.SetLimit(concurrentCloses)
	for _, p := range m.held() {
		closing.Go(func() error { return p.chain.Close(ctx) })
	}
	return closing.Wait()
}
