// Package quota holds clients and tenants to their rates and connections, on one broker.
//
// Invariants:
//   - A rate is a bucket that all of its connections share. A request is charged when it takes
//     its place in the bucket's line, and goes on once all before it are paid for.
//   - A bucket that is in debt is never forgotten, so nothing is gained by reconnecting.
//   - A client with no quota takes no lock, reads no clock and allocates nothing.
//
// The package has no goroutine. Requests wait on their connections' own.
package quota

import (
	"cmp"
	"hash/maphash"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Kind is what a rate counts.
type Kind uint8

// The kinds of Kafka's client quotas.
const (
	// Produce and Fetch count bytes.
	Produce Kind = iota
	Fetch
	// Requests counts hundredths of a second of a thread's time.
	Requests
	// Mutations counts the partitions that are created or deleted.
	Mutations
	// Connects counts the new connections from an address.
	Connects
	kindCount
)

// kinds has Kafka's key for each, and how much of a rate that goes unused is saved up.
var kinds = [kindCount]struct {
	key   string
	burst time.Duration
}{
	Produce:   {"producer_byte_rate", time.Second},
	Fetch:     {"consumer_byte_rate", time.Second},
	Requests:  {"request_percentage", time.Second},
	Mutations: {"controller_mutation_rate", 11 * time.Second},
	Connects:  {"connection_creation_rate", time.Second},
}

// tenantBurst is short, because a burst is what the neighbours feel.
const tenantBurst = 100 * time.Millisecond

func (k Kind) String() string { return kinds[k].key }

// Config is what a Manager needs. Only View is required.
type Config struct {
	View    func() *raftmeta.View
	Metrics prometheus.Registerer
	Log     *zap.Logger
}

// Manager keeps one broker's accounts.
type Manager struct {
	view               func() *raftmeta.View
	log                *zap.Logger
	seed               maphash.Seed
	throttled, refused *prometheus.CounterVec

	mu      sync.Mutex
	buckets table
	// connections counts those that have logged in, by namespace.
	connections map[string]int
	// labelled has the namespaces that the counters name.
	labelled label.Places[string]
	warned   time.Time
}

// New returns a manager that follows the quotas in the metadata.
func New(cfg Config) *Manager {
	counter := func(name, help string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"namespace", "quota"})
		if cfg.Metrics != nil {
			cfg.Metrics.MustRegister(c)
		}
		return c
	}
	return &Manager{
		view: cfg.View, log: cmp.Or(cfg.Log, zap.NewNop()), seed: maphash.MakeSeed(),
		throttled: counter("quire_quota_throttled_seconds_total", "Time for which connections were held back, or told to hold back."),
		refused:   counter("quire_quota_closed_connections_total", "Connections that were closed because of a quota."),
		buckets:   newTable(), connections: map[string]int{},
	}
}

// counterLocked drops the labels of deleted namespaces whenever it needs a new one.
func (m *Manager) counterLocked(counters *prometheus.CounterVec, namespace, quota string) prometheus.Counter {
	if !m.labelled.Has(namespace) {
		view := m.view()
		m.labelled.Free(func(name string) bool {
			if view.Namespace(name) != nil {
				return false
			}
			m.throttled.DeletePartialMatch(prometheus.Labels{"namespace": name})
			m.refused.DeletePartialMatch(prometheus.Labels{"namespace": name})
			return true
		})
		if !m.labelled.Take(namespace) {
			namespace = label.Other
		}
	}
	return counters.WithLabelValues(namespace, quota)
}

// noteRefusal counts a connection that is closed, and warns of one a minute.
func (m *Manager) noteRefusal(namespace, quota string, reason error) {
	m.mu.Lock()
	m.counterLocked(m.refused, namespace, quota).Inc()
	warn := time.Since(m.warned) >= time.Minute
	if warn {
		m.warned = time.Now()
	}
	m.mu.Unlock()
	if warn {
		m.log.Warn("closing connections that are over a quota", zap.String("namespace", namespace), zap.String("quota", quota), zap.Error(reason))
	}
}
