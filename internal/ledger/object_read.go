package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// objectPatience is how long a reader who is in no hurry waits for the object store.
	objectPatience = 10 * time.Second
	// Within nextBytes of its ledger's end, a reader has up to nextLedgers downloaded ahead.
	nextBytes, nextLedgers = 16 << 20, 8
)

// ErrPending is wrapped by a read that has stopped waiting for the object store. Its download goes on.
var ErrPending = tier.ErrPending

var errNoStore = errors.New("it is in the object store, and this broker has no --offload-url")

func (r reader) patience() time.Duration {
	if r.hurriedTo.IsZero() {
		return objectPatience
	}
	return time.Until(r.hurriedTo)
}

func (r reader) fromObject(ctx context.Context, read entry.Read, check func(*entry.Entry) bool) (found []entry.Entry, err error) {
	if objects := r.client.objects; objects == nil {
		err = errNoStore
	} else if found, err = objects.cache.Read(ctx, r.ledger, read, r.patience()); err == nil && !check(&found[0]) {
		entry.Release(found)
		err = entry.ErrNoSuchEntry
	}
	if err != nil {
		return nil, unavailable(fmt.Errorf("read ledger %d from its object: %w", r.ledger.Id, err))
	}
	return found, nil
}

// seekTimeInObject need not look at the entry before, as an object has no holes.
func (r reader) seekTimeInObject(ctx context.Context, t int64) (int64, error) {
	found, err := r.fromObject(ctx, entry.Read{Seek: entry.ByTime, Key: t, Last: r.last}, func(*entry.Entry) bool { return true })
	if err != nil {
		return 0, err
	}
	defer entry.Release(found)
	return found[0].First, nil
}

func (c *Client) prefetch(l *metapb.Ledger, position int64, bytes int) {
	if c.objects != nil {
		c.objects.cache.Prefetch(l, position, bytes)
	}
}

// prefetchAfter spares a reader the wait at the start of each ledger.
func (s *Snapshot) prefetchAfter(x Extent, position int64) {
	left := nextBytes - s.BytesBetween(position, x.End)
	first := s.indexOf(x.End)
	for i := first; left > 0 && i < min(first+nextLedgers, len(s.record.Ledgers)); i++ {
		next := s.extent(i)
		if next.ledger.Evicted() && next.First < min(next.End, s.end) {
			s.chain.client.prefetch(next.ledger, next.First, nextBytes/2)
		}
		left -= next.Bytes
	}
}
