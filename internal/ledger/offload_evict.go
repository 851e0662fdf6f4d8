package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	concurrentEvictions = 16
	// idsPerCommand keeps a command small.
	idsPerCommand = 8192
	probeInterval = 30 * time.Second
)

// evict releases the bookies from ledgers, each once the store has shown that it still serves the object.
func (o *offloader) evict(ctx context.Context, ledgers []*metapb.Ledger) error {
	if !o.mayTry() {
		return nil
	}
	byObject := map[uint64][]*metapb.Ledger{}
	for _, l := range ledgers {
		byObject[l.Offload.Object] = append(byObject[l.Offload.Object], l)
	}
	evictions, evicting := errgroup.WithContext(ctx)
	evictions.SetLimit(concurrentEvictions)
	for object, inObject := range byObject {
		evictions.Go(func() error { return o.evictFrom(evicting, object, inObject) })
	}
	err := evictions.Wait()
	if err != nil {
		o.noteOutcome(ctx, err)
	}
	return err
}

func (o *offloader) evictFrom(ctx context.Context, object uint64, ledgers []*metapb.Ledger) error {
	record := o.meta.View().Object(object)
	if record.GetState() != metapb.Object_STORED {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := tier.Check(ctx, o.store, o.keys, ledgers[len(ledgers)-1], record.Bytes); errors.Is(err, entry.ErrDamaged) {
		return o.noteMissing(ctx, object, err)
	} else if err != nil {
		return fmt.Errorf("check %s: %w", o.keys.Object(object), err)
	}
	for some := range slices.Chunk(ledgers, idsPerCommand) {
		ids := make([]uint64, len(some))
		for i, l := range some {
			ids[i] = l.Id
		}
		if _, err := o.propose(ctx, &metapb.Command{Kind: &metapb.Command_EvictLedgers{EvictLedgers: &metapb.EvictLedgers{Object: object, Ledgers: ids}}}); err != nil {
			return err
		}
	}
	return nil
}

// noteMissing has an object's ledgers uploaded again, unless it is the store that is wrong or this view that lags.
func (o *offloader) noteMissing(ctx context.Context, object uint64, cause error) error {
	if _, err := o.identify(ctx); err != nil {
		return err
	}
	view, err := o.meta.Sync(ctx)
	if err != nil || view.ObjectReleased(object) {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.missing[object] {
		o.missing[object] = true
		o.log.Error("an object is missing or has changed; what the bookies still have of it is uploaded again",
			zap.String("object", o.keys.Object(object)), zap.Error(cause))
	}
	return nil
}

// probe reads from their objects the ledgers that may be lost in both tiers, so that the
// cache reports any damage without waiting for a client, and forgets it once it is undone.
func (o *offloader) probe(p *offloadPlan) {
	if len(p.doubted) == 0 || p.now.Sub(o.probedAt) < probeInterval {
		return
	}
	o.probedAt = p.now
	for l := range p.doubted { // In another order each time, as the cache may not have room for all.
		o.cache.Prefetch(l, l.FirstPosition(), 0)
	}
}
