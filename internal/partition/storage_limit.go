package partition

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/usage"
)

// ErrNamespaceFull refuses a batch while its topic's namespace stores as much as it may.
var ErrNamespaceFull = errors.New("the topic's namespace is at its limit of stored bytes")

// storageLimit is what this broker knows of a namespace that has a limit of stored bytes.
// Its own writes count at once, and those of other brokers from the next measurement.
type storageLimit struct {
	// admitted totals this broker's batches. With offset it is the namespace's bytes.
	admitted, offset atomic.Int64
	// dueAt is the value of admitted at which a measurement should not wait for its time.
	dueAt atomic.Int64
	due   chan<- struct{}
	// full is what the last measurement found. Only the manager's loop touches it.
	full bool
}

// chargeStorage decides on a batch that is certain not to have been written. A
// stranger, who writes through an alias, is told no figures.
func (p *Partition) chargeStorage(size int, stranger bool) error {
	config := p.config.Load()
	s := config.storage
	if s == nil {
		return nil
	}
	switch stored, limit := s.admitted.Load()+s.offset.Load(), config.record.Policy.MaxStoredBytes; {
	case stored >= limit && stranger:
		return ErrNamespaceFull
	case stored >= limit:
		return fmt.Errorf("%w: it holds %d, and may hold %d", ErrNamespaceFull, stored, limit)
	}
	if s.admitted.Add(int64(size)) > s.dueAt.Load() {
		pace.Nudge(s.due)
	}
	return nil
}

// storageLocked returns nil if the topic's namespace has no limit.
func (m *Manager) storageLocked(topic *metapb.Topic) *storageLimit {
	if topic.Policy.GetMaxStoredBytes() == 0 {
		return nil
	}
	if m.storage[topic.Namespace] == nil {
		m.storage[topic.Namespace] = &storageLimit{due: m.storageDue}
	}
	pace.Nudge(m.storageDue) // The limit may be new, or lower.
	return m.storage[topic.Namespace]
}

// limitedNamespaces forgets those that no longer have a limit.
func (m *Manager) limitedNamespaces() map[string]*storageLimit {
	m.mu.Lock()
	defer m.mu.Unlock()
	view := m.cfg.Meta.View() // under the lock, so that it is no older than any topic's config
	maps.DeleteFunc(m.storage, func(name string, _ *storageLimit) bool {
		return view.Namespace(name).GetPolicy().GetMaxStoredBytes() == 0
	})
	return maps.Clone(m.storage)
}

// keepStorageLimits has no timer while no namespace has a limit.
func (m *Manager) keepStorageLimits(ctx context.Context) {
	meter := usage.Meter{View: m.cfg.Meta.View, OpenBytes: m.cfg.OpenBytes}
	for next := (<-chan time.Time)(nil); ; {
		select {
		case <-next:
		case <-m.storageDue:
		case <-ctx.Done():
			return
		}
		began, limited := time.Now(), m.limitedNamespaces()
		if next = nil; len(limited) > 0 {
			next = time.After(quotaInterval)
			m.measureStorage(ctx, &meter, limited)
		}
		pace.Sleep(ctx, min(max(quotaRest, 2*time.Since(began)), quotaInterval))
	}
}

func (m *Manager) measureStorage(ctx context.Context, meter *usage.Meter, limited map[string]*storageLimit) {
	measured := meter.Measure(ctx, slices.Collect(maps.Keys(limited))...)
	view := m.cfg.Meta.View()
	nodes := int64(len(slices.Collect(view.Nodes())))
	for name, s := range limited {
		stored, limit := measured[name].StoredBytes, view.Namespace(name).GetPolicy().GetMaxStoredBytes()
		// What was admitted meanwhile may be missed until next time. Counted twice, it could have a batch refused that fits.
		admitted := s.admitted.Load()
		s.offset.Store(stored - admitted)
		// If every broker takes its part of the room, half of it is left.
		s.dueAt.Store(admitted + (limit-stored)/(2*max(nodes, 1)))
		if full := limit > 0 && stored >= limit; full != s.full {
			s.full = full
			log, message := m.cfg.Log.Info, "a namespace is below its limit of stored bytes again"
			if full {
				log, message = m.cfg.Log.Warn, "refusing writes while a namespace is at its limit of stored bytes"
			}
			log(message, zap.String("namespace", name), zap.Int64("stored_bytes", stored), zap.Int64("limit_bytes", limit))
		}
	}
}
