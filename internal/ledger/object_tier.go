package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// storeTimeout bounds a request that carries no records.
	storeTimeout = 15 * time.Second
	// uploaderBytes is about the memory of one upload.
	uploaderBytes, maxUploaders = 32 << 20, 16
)

// objectTier is a broker's access to the object store.
type objectTier struct {
	*Client
	store     objectstore.Store
	keys      tier.Keys
	cache     *tier.Cache
	uploaders int
	// known is set once the store has been found to be the cluster's.
	known atomic.Bool
	stats atomic.Pointer[TierStats]
}

func newObjectTier(c *Client, cfg Config) *objectTier {
	t := &objectTier{Client: c, store: cfg.Objects, keys: tier.Keys{Cluster: c.cluster}, uploaders: int(min(max(cfg.ObjectBytes/uploaderBytes, 1), maxUploaders))}
	t.cache = tier.NewCache(tier.CacheConfig{Store: t.store, Keys: t.keys, Bytes: cfg.ObjectBytes, Spawn: c.spawn, Damaged: t.reportDamage})
	t.stats.Store(&TierStats{})
	return t
}

// CheckStore proves that the object store is the cluster's and can be written to.
// An error that wraps objectstore.ErrMisconfigured will not pass by itself.
func (c *Client) CheckStore(ctx context.Context) error {
	id, err := c.objects.identify(ctx)
	if err != nil {
		return err
	}
	if err := c.objects.checkNotBehind(ctx); err != nil {
		return err
	}
	if c.objects.putMarker(ctx, id) == nil {
		return nil
	}
	return c.objects.putMarker(ctx, id) // A sweep may have taken the first for a leftover.
}

// checkNotBehind looks for objects with the next few thousand ids. They show that this metadata is a copy,
// or has been restored, and would have the broker overwrite them or take them for leftovers.
func (t *objectTier) checkNotBehind(ctx context.Context) error {
	const digits, span = 3, 1 << (4 * 3)
	next := t.meta.View().NextLedgerID()
	for _, near := range [...]string{t.keys.Object(next), t.keys.Object(next + span)} {
		for item, err := range t.store.List(ctx, near[:len(near)-digits]) {
			if err != nil {
				return err
			}
			id, ok := t.keys.ObjectID(item.Key)
			if !ok || id < t.meta.View().NextLedgerID() {
				continue
			}
			view, err := t.meta.Sync(ctx)
			if err != nil {
				return err
			}
			if id >= view.NextLedgerID() {
				return fmt.Errorf("%w: %s has the object %s, which is newer than this cluster's metadata: a copied or restored data directory "+
					"needs a store of its own, with the objects that were there when it was copied, or quire metadata restore --from its raft directory", objectstore.ErrMisconfigured, t.store, item.Key)
			}
		}
	}
	return nil
}

// identify returns the id of the cluster's store, if this broker's has its marker. Otherwise brokers with different
// stores could each evict what no other can read. A broker that starts claims the cluster for its own if that has no object.
func (t *objectTier) identify(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	view := t.meta.View()
	id := view.ObjectStore()
	if id == 0 {
		return t.bind(ctx, id)
	}
	switch _, err := t.store.Size(ctx, t.keys.Marker(id)); {
	case err == nil:
		t.known.Store(true)
		return id, nil
	case !errors.Is(err, objectstore.ErrNotFound):
		return 0, err
	case view.ObjectCount() == 0 && !t.known.Load():
		return t.bind(ctx, id)
	}
	return 0, fmt.Errorf("%w: %s lacks %s, and so is not the store that this cluster uses: give every broker the same --offload-url, or copy all of %s there",
		objectstore.ErrMisconfigured, t.store, t.keys.Marker(id), t.keys.Prefix())
}

func (t *objectTier) bind(ctx context.Context, previous uint64) (uint64, error) {
	id := rand.Uint64() | 1
	if err := t.putMarker(ctx, id); err != nil {
		return 0, err
	}
	_, err := t.propose(ctx, &metapb.Command{Kind: &metapb.Command_BindStore{BindStore: &metapb.BindStore{Previous: previous, Store: id}}})
	if err != nil && !errors.Is(err, raftmeta.ErrConflict) {
		return 0, err
	}
	if t.known.Store(true); err == nil {
		return id, nil
	}
	// Another broker was first, most likely with the same store.
	if err := t.store.Delete(ctx, t.keys.Marker(id)); err != nil {
		return 0, err
	}
	return t.identify(ctx)
}

func (t *objectTier) putMarker(ctx context.Context, id uint64) error {
	text := fmt.Sprintf("The Quire cluster %s keeps its ledgers beside this object, and needs it to know them.\n", t.cluster)
	return t.store.Put(ctx, t.keys.Marker(id), int64(len(text)), func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// ObjectKey returns the name under which a cluster keeps an object in its store.
func ObjectKey(cluster string, object uint64) string {
	return tier.Keys{Cluster: cluster}.Object(object)
}
