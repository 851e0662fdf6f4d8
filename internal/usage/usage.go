// Package usage measures the bytes that namespaces store. The metadata has the
// size of each closed ledger, and only its owner knows that of an open one.
package usage

import (
	"context"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// askPatience limits the wait for an owner, which may be down and not yet marked so.
const askPatience = time.Second

// OpenBytes asks a broker for the sizes of the ledgers that it is writing, by id.
type OpenBytes func(context.Context, *metapb.Node) (map[uint64]int64, error)

// Usage is what a namespace's own topics take.
type Usage struct {
	Partitions int
	// StoredBytes counts one copy of each ledger.
	StoredBytes int64
	// Incomplete says that an owner did not answer, so StoredBytes may be too low.
	Incomplete bool
}

// Meter takes measurements one at a time. Where an owner is silent, it goes by the last.
type Meter struct {
	View      func() *raftmeta.View
	OpenBytes OpenBytes

	// open has the last known size of each ledger that was not closed then.
	open map[uint64]int64
}

// Measure returns the usage of each namespace.
func (m *Meter) Measure(ctx context.Context, namespaces ...string) map[string]Usage {
	told, silent := m.askOwners(ctx, namespaces)
	// This view has the ledgers that were closed while their owners were being asked.
	view, open, all := m.View(), make(map[uint64]int64), make(map[string]Usage, len(namespaces))
	for _, namespace := range namespaces {
		usage := Usage{Partitions: view.Partitions(namespace)}
		for chain := range chainsIn(view, namespace) {
			for _, id := range chain.Ledgers {
				if ledger := view.Ledger(id); ledger.State == metapb.Ledger_CLOSED {
					usage.StoredBytes += ledger.End.Bytes
					continue
				}
				open[id] = max(told[id], m.open[id])
				usage.StoredBytes += open[id]
				usage.Incomplete = usage.Incomplete || silent[chain.Owner]
			}
		}
		all[namespace] = usage
	}
	m.open = open
	return all
}

// askOwners asks all who have open ledgers at once.
func (m *Meter) askOwners(ctx context.Context, namespaces []string) (told map[uint64]int64, silent map[int32]bool) {
	view, owners := m.View(), make(map[int32]bool)
	for _, namespace := range namespaces {
		for chain := range chainsIn(view, namespace) {
			if last := view.Ledger(chain.LastLedger()); last != nil && last.State != metapb.Ledger_CLOSED {
				owners[chain.Owner] = true
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	told, silent = make(map[uint64]int64), maps.Clone(owners)
	var mu sync.Mutex
	var asking sync.WaitGroup
	for id := range owners {
		owner := view.Node(id)
		if owner == nil || owner.Down {
			continue
		}
		asking.Go(func() {
			sizes, err := m.OpenBytes(ctx, owner)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(told, sizes)
			silent[id] = err != nil
		})
	}
	asking.Wait()
	return told, silent
}

func chainsIn(view *raftmeta.View, namespace string) iter.Seq[*metapb.Chain] {
	return func(yield func(*metapb.Chain) bool) {
		for topic := range view.OwnTopics(namespace) {
			for chain := range view.ChainsOf(topic.ID()) {
				if !yield(chain) {
					return
				}
			}
		}
	}
}
