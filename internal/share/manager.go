// Package share hands out a partition's records to the members of share groups
// (KIP-932), at the partition's owner. The decisions are made by the step function
// in internal/window, and their outcome is kept by the group's coordinator.
//
// Invariants:
//   - No reply confirms an acknowledgement, or delivers a record, before the
//     coordinator has stored all that came before it and has vouched for our claim.
//     So nothing that a later owner has had acknowledged comes back from this one.
//   - Under key_shared a lock is stored too, and outlives its owner and its connection.
//
// A subscription that nobody has fetched from for a while costs its partition nothing.
//
// Start with Serve in request.go. It changes windows in acknowledge.go and fetch.go, and then waits
// in reply.go until their dispatchers have stored the changes, which is dispatcher_store.go.
package share

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/share/internal/window"
	"github.com/quiremq/quire/internal/subscription"
)

// What members are given, and what they say of it.
type (
	// Grant is records that a member has acquired.
	Grant = window.Grant
	// Acknowledgement has one verdict for all its offsets, or one for each.
	Acknowledgement = window.Acknowledgement
	// Verdict has Kafka's values.
	Verdict = window.Verdict
)

// The refusals of a request, or of its part for one partition.
var (
	ErrMalformed       = window.ErrMalformed
	ErrNotHeld         = window.ErrNotHeld
	ErrUnknownTopic    = errors.New("no topic has that id")
	ErrNoSession       = errors.New("the member has no share session here")
	ErrSessionEpoch    = errors.New("the share session's epoch is another")
	ErrTooManySessions = errors.New("the broker has as many share sessions as it may")
	// ErrUnconfirmed leaves the outcome of acknowledgements unknown.
	ErrUnconfirmed = errors.New("the group's coordinator has not answered")
)

// Config is what a Manager needs.
type Config struct {
	Meta       *raftmeta.Store
	Partitions *partition.Manager
	Cluster    *subscription.Cluster
	Settings   *settings.Broker
	// Budget bounds the records that are held for replies, and CacheBytes those kept for key_shared.
	Budget     *fair.Pool
	CacheBytes int64
	// Dispatchers is the most that one namespace may have. Zero means no limit.
	Dispatchers int64
	// CheckTopicName refuses a name that no new topic may have.
	CheckTopicName func(view *raftmeta.View, namespace, name string) error
	Log            *zap.Logger
}

// Manager holds this broker's share sessions, and a dispatcher for each subscription that they read in each partition.
type Manager struct {
	cfg     Config
	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	batches batchCache

	mu          sync.Mutex
	dispatchers map[dispatcherKey]*dispatcher
	sessions    map[Member]*session
	room        room
}

type dispatcherKey struct {
	group     groupcoord.GroupID
	partition partition.ID
}

// NewManager starts nothing until a member fetches.
func NewManager(cfg Config) *Manager {
	m := &Manager{cfg: cfg, dispatchers: make(map[dispatcherKey]*dispatcher), sessions: make(map[Member]*session)}
	m.batches.limit, m.room = cfg.CacheBytes, newRoom(&cfg)
	m.running, m.stop = context.WithCancel(context.Background())
	return m
}

// Close follows the last request. What it leaves unstored was never confirmed.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop() // under the lock, so that no dispatcher starts after it
	m.mu.Unlock()
	m.tasks.Wait()
}

// Settings returns a group's effective settings.
func (m *Manager) Settings(id groupcoord.GroupID) *settings.Group {
	return m.cfg.Settings.Group(m.cfg.Meta.View().GroupSettings(id.Namespace, id.Name))
}

// dispatcher returns that of a partition which this broker owns. It may still be loading.
func (m *Manager) dispatcher(key dispatcherKey) (*dispatcher, error) {
	view := m.cfg.Meta.View()
	topic := view.TopicIn(key.group.Namespace, key.partition.Topic)
	if topic == nil {
		return nil, ErrUnknownTopic
	}
	p, _, err := m.cfg.Partitions.Partition(view, view.Topic(topic.ID()), key.partition.Index)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.running.Err(); err != nil {
		return nil, errStopped
	}
	d := m.dispatchers[key]
	if d != nil && d.partition.Epoch() < p.Epoch() {
		d.end(errMoved)
	}
	if d == nil || d.life.Err() != nil {
		if !m.room.dispatchers.TryTake(key.group.Namespace, 1) {
			return nil, errNoDispatcher
		}
		d = newDispatcher(m, key, topic.Name, p)
		m.dispatchers[key] = d
		m.tasks.Go(d.run)
	}
	return d, nil
}

// existing returns nil unless there is a dispatcher.
func (m *Manager) existing(key dispatcherKey) *dispatcher {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dispatchers[key]
}

func (m *Manager) forget(d *dispatcher) {
	m.room.dispatchers.Add(d.key.group.Namespace, -1)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dispatchers[d.key] == d {
		delete(m.dispatchers, d.key)
	}
}
