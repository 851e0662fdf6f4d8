package kafkacompat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// proposalsInFlight is how many of one request's commands wait for Raft at
	// once, and so how many can share a sync.
	proposalsInFlight = 256
	// maxRejectionBytes clips an error message, which may quote what a client sent.
	maxRejectionBytes = 1024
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

// spread waits for the other nodes to learn of this one's changes, because the
// requests that carry records never catch up.
func (b *Broker) spread(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	b.meta.Spread(ctx)
}

// rejection is the answer for one item of an admin request that was not carried out.
type rejection struct {
	code    int16
	message string
}

func reject(kind *kerr.Error, format string, args ...any) *rejection {
	return &rejection{kind.Code, clip(fmt.Sprintf(format, args...))}
}

func clip(message string) string {
	if len(message) > maxRejectionBytes {
		return strings.ToValidUTF8(message[:maxRejectionBytes], "") + "..."
	}
	return message
}

// fields returns the error code and message of a reply. A nil rejection is success.
func (r *rejection) fields() (int16, *string) {
	if r == nil {
		return 0, nil
	}
	return r.code, &r.message
}

func (r *rejection) errorCode() int16 {
	code, _ := r.fields()
	return code
}

// proposalRejection explains why a change to a topic failed, or is nil if it did not.
func proposalRejection(err error) *rejection {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raftmeta.ErrNotFound):
		return rejectMissing()
	case errors.Is(err, raftmeta.ErrInvalid):
		return reject(kerr.PolicyViolation, "The change is refused: %v.", err)
	case errors.Is(err, raftmeta.ErrDiskFull):
		return reject(kerr.KafkaStorageError, "The disk that holds the metadata is full.")
	default:
		return reject(kerr.RequestTimedOut, "The change was not confirmed, and may yet take effect: %v.", err)
	}
}

// withTimeoutMillis applies a request's time-out. As in Kafka, one of zero or
// less has already passed, and the request changes nothing.
func withTimeoutMillis(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
}

// expired rejects an item whose request ran out of time before its turn.
func expired(ctx context.Context) *rejection {
	if ctx.Err() == nil {
		return nil
	}
	return reject(kerr.RequestTimedOut, "The request's time-out passed before the change was tried.")
}

// concurrently returns do's result for each item, in the items' order.
func concurrently[Item, Result any](items []Item, do func(Item) Result) []Result {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(proposalsInFlight)
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
	return results
}

// distinct returns the first item for each key, and which keys had more than one.
func distinct[Item any, Key comparable](items []Item, key func(Item) Key) (first []Item, repeated map[Key]bool) {
	repeated = map[Key]bool{}
	for _, item := range items {
		k := key(item)
		_, seen := repeated[k]
		if repeated[k] = seen; !seen {
			first = append(first, item)
		}
	}
	return first, repeated
}

func rejectMissing() *rejection {
	return reject(kerr.UnknownTopicOrPartition, "The topic does not exist.")
}

func rejectMissingPartition() *rejection {
	return reject(kerr.UnknownTopicOrPartition, "The topic or the partition does not exist.")
}

func rejectRepeat() *rejection {
	return reject(kerr.InvalidRequest, "The request names this topic more than once.")
}
