package kafkacompat

import (
	"context"
	"time"
)

const (
	// implicitTimeout limits the wait for Raft in requests that state no time-out.
	implicitTimeout = 10 * time.Second
	// catchUpTimeout limits the wait of a request that can do with a stale view.
	catchUpTimeout = 500 * time.Millisecond
	// peerTimeout limits the wait for another node, which may be down and not yet marked so.
	peerTimeout = 2 * time.Second
)

// catchUp brings this node's view up to what any other has answered, because a
// client's next request may go to another broker. Without a Raft leader nothing
// is changing, and the view serves as it is.
func (b *Broker) catchUp(ctx context.Context) {
	if _, led := b.meta.Leader(); led {
		ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		_, _ = b.meta.Sync(ctx) // Every change is checked again when it is applied.
	}
}

// awaitPeers waits for the other nodes to learn of this one's changes, because the
// requests that carry records never catch up.
func (b *Broker) awaitPeers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	b.meta.Spread(ctx)
}

// withTimeoutMillis applies a request's time-out. As in Kafka, one of zero or
// less has already passed, and the request changes nothing.
func withTimeoutMillis(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
}
