// Package metatest gives tests the real metadata store, without a disk.
package metatest

import (
	"testing"

	"github.com/quiremq/quire/internal/raftmeta"
)

// New returns a store on an in-memory Raft of one voter, with a cluster id and
// no nodes. It is closed when the test ends, and works in a synctest bubble.
func New(tb testing.TB) *raftmeta.Store {
	tb.Helper()
	store, err := raftmeta.Open(tb.Context(), raftmeta.Config{InMemory: true})
	if err != nil {
		tb.Fatalf("opening the metadata store: %v", err)
	}
	tb.Cleanup(func() {
		if err := store.Close(); err != nil {
			tb.Errorf("closing the metadata store: %v", err)
		}
	})
	return store
}
