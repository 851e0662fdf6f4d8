package ledger

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
)

const (
	concurrentEvictions = 16
	// idsPerCommand keeps a command small.
	idsPerCommand = 8192
)

// evict releases the bookies from ledgers, each once the store has shown that it still has the object.
func (o *offloader) evict(ctx context.Context, ledgers []*metapb.Ledger) error {
	if !o.mayTry() {
		return nil
	}
	byObject := map[uint64][]uint64{}
	for _, l := range ledgers {
		byObject[l.Offload.Object] = append(byObject[l.Offload.Object], l.Id)
	}
	evictions, evicting := errgroup.WithContext(ctx)
	evictions.SetLimit(concurrentEvictions)
	for object, ids := range byObject {
		evictions.Go(func() error { return o.evictFrom(evicting, object, ids) })
	}
	err := evictions.Wait()
	if err != nil {
		o.noteOutcome(ctx, err)
	}
	return err
}

func (o *offloader) evictFrom(ctx context.Context, object uint64, ledgers []uint64) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	size, err := o.store.Size(ctx, o.keys.Object(object))
	record := o.meta.View().Object(object)
	switch {
	case err != nil && !errors.Is(err, objectstore.ErrNotFound):
		return err
	case record.GetState() != metapb.Object_STORED:
		return nil
	case err != nil || size != record.Bytes:
		return o.noteMissing(ctx, object)
	}
	for ids := range slices.Chunk(ledgers, idsPerCommand) {
		if _, err := o.propose(ctx, &metapb.Command{Kind: &metapb.Command_EvictLedgers{EvictLedgers: &metapb.EvictLedgers{Object: object, Ledgers: ids}}}); err != nil {
			return err
		}
	}
	return nil
}

// noteMissing has an object's ledgers uploaded again, unless it is the store that is wrong or this view that lags.
func (o *offloader) noteMissing(ctx context.Context, object uint64) error {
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
		o.log.Error("an object is missing or has another size; what the bookies still have of it is uploaded again", zap.String("object", o.keys.Object(object)))
	}
	return nil
}
