package ledger

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	collectInterval   = 500 * time.Millisecond
	concurrentDeletes = 16
	deletesPerRound   = 1024
	// deleteDelay bounds a round of deletes, and how long the other brokers leave those to the first.
	deleteDelay = time.Minute
	// sweepInterval is the pause between listings of the whole store.
	sweepInterval = 6 * time.Hour
)

// collect deletes objects, and only on a committed fact. Every broker gives up its own failed uploads.
// The rest is left to the first one that is up, until dead objects stay, as they do if that has no store.
func (o *offloader) collect(ctx context.Context) {
	var nextSweep time.Time
	var oldest oldestDead
	for pause := collectInterval; pace.Sleep(ctx, pause); {
		first := o.isFirstBroker(o.meta.View())
		err := o.abandon(ctx, first)
		if err == nil && o.meta.View().ObjectStore() == 0 {
			// The store did not answer at the start, and no topic can be tiered until it has been claimed.
			_, err = o.identify(ctx)
		}
		if overdue := oldest.age(o.meta.View()) > deleteDelay; err == nil && (first || overdue) {
			err = o.deleteDead(ctx)
		}
		// A restore's leftovers are found only by a sweep, so one follows their release.
		if !first || o.meta.View().Restore().GetKeeping() {
			nextSweep = time.Time{}
		} else if time.Now().After(nextSweep) && o.meta.View().ObjectStore() != 0 {
			sweepErr := o.discardReleased(ctx, o.keys.Prefix())
			if err = errors.Join(err, sweepErr); sweepErr == nil {
				nextSweep = time.Now().Add(sweepInterval)
			}
		}
		switch {
		case err == nil:
			pause = collectInterval
		case pause == collectInterval && ctx.Err() == nil:
			o.log.Warn("the deleting of objects is put off", zap.Stringer("store", o.store), zap.Error(err))
			fallthrough
		default:
			pause = min(2*pause, longestOffloadRetry)
		}
	}
}

// oldestDead follows the dead object with the lowest id.
type oldestDead struct {
	id    uint64
	since time.Time
}

func (d *oldestDead) age(view *raftmeta.View) time.Duration {
	for object := range view.DeadObjects() {
		if object.Id != d.id {
			*d = oldestDead{object.Id, time.Now()}
		}
		return time.Since(d.since)
	}
	return 0
}

func (o *offloader) isFirstBroker(view *raftmeta.View) bool {
	for node := range view.Nodes() {
		if node.Broker && !node.Down {
			return node.Session == o.session.Token
		}
	}
	return false
}

// abandon ends this broker's uploads that have failed and, with others, those whose writers are gone. To be
// wrong about one costs only its work: the state machine takes whichever comes first, this or its commit.
func (o *offloader) abandon(ctx context.Context, others bool) error {
	var ids []uint64
	o.mu.Lock()
	view, up := o.meta.View(), map[uint64]bool{}
	for node := range view.Nodes() {
		up[node.Session] = !node.Down
	}
	for object := range view.Uploads() {
		own := object.Writer == o.session.Token
		if len(ids) < idsPerCommand && (own && !o.uploads[object.Token] || !own && others && !up[object.Writer]) {
			ids = append(ids, object.Id)
		}
	}
	o.mu.Unlock()
	return o.drop(ctx, &metapb.DropObjects{Abandoned: ids})
}

func (o *offloader) drop(ctx context.Context, drop *metapb.DropObjects) error {
	if len(drop.Abandoned)+len(drop.Deleted) == 0 {
		return nil
	}
	_, err := o.propose(ctx, &metapb.Command{Kind: &metapb.Command_DropObjects{DropObjects: drop}})
	return err
}

func (o *offloader) deleteDead(ctx context.Context) error {
	var dead []*metapb.Object
	for object := range o.meta.View().DeadObjects() {
		if dead = append(dead, object); len(dead) == deletesPerRound {
			break
		}
	}
	if len(dead) == 0 {
		return nil
	}
	// In another store every delete would succeed.
	if _, err := o.identify(ctx); err != nil {
		return err
	}
	var mu sync.Mutex
	var deleted []uint64
	var deletes errgroup.Group // One that is refused must not end the others.
	deleting, cancel := context.WithTimeout(ctx, deleteDelay)
	defer cancel()
	deletes.SetLimit(concurrentDeletes)
	for _, object := range dead {
		deletes.Go(func() error {
			err := o.deleteObject(deleting, object)
			if mu.Lock(); err == nil {
				deleted = append(deleted, object.Id)
			}
			mu.Unlock()
			return err
		})
	}
	err := deletes.Wait()
	return errors.Join(err, o.drop(ctx, &metapb.DropObjects{Deleted: deleted}))
}

func (o *offloader) deleteObject(ctx context.Context, object *metapb.Object) error {
	if object.Bytes == 0 { // Its upload may have been left unfinished.
		return o.discardReleased(ctx, o.keys.Object(object.Id))
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return o.store.Delete(ctx, o.keys.Object(object.Id))
}

// discardReleased removes what the store has under a prefix and nothing needs. A listing of all finds
// the uploads that landed after they had been abandoned and deleted, as from a broker that was frozen.
func (o *offloader) discardReleased(ctx context.Context, prefix string) error {
	ctx, watchdog := tier.Watch(ctx, uploadStall)
	defer watchdog.Stop()
	for item, err := range o.store.List(ctx, prefix) {
		if err != nil {
			return err
		}
		if o.isLeftover(ctx, item) {
			if err := o.store.Discard(ctx, item); err != nil {
				return err
			}
		}
		watchdog.Progress()
	}
	return nil
}

func (o *offloader) isLeftover(ctx context.Context, item objectstore.Item) bool {
	if id, ok := o.keys.ObjectID(item.Key); ok {
		return o.meta.View().ObjectReleased(id)
	}
	id, isMarker := o.keys.StoreID(item.Key)
	if !isMarker {
		return false
	}
	if id == o.meta.View().ObjectStore() {
		return item.Upload != "" // Every start writes the marker anew, and may be killed meanwhile.
	}
	// It is that of a claim that failed. Once the cluster has objects, no such claim can succeed.
	view, err := o.meta.Sync(ctx)
	return err == nil && view.ObjectCount() > 0 && id != view.ObjectStore()
}
