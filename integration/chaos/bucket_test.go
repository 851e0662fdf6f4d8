package chaos_test

import (
	"context"
	"net/http"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/objectstore"
)

// bucket is SeaweedFS, which each node reaches by its own way through a trap.
type bucket struct {
	*harness.S3
	*cluster
	trap *harness.Trap
}

func newBucket(c *cluster) store {
	s3 := harness.StartS3(c.t)
	return &bucket{s3, c, s3.Trap(c.t)}
}

func (b *bucket) url(node int) string { return b.trap.URL(node) }

func (b *bucket) Items() []objectstore.Item { return b.Objects.Items() }

func (b *bucket) Size(ctx context.Context, key string) (int64, error) {
	return b.Objects.Size(ctx, key)
}

// catch holds back the request, or half of the time only its reply.
func (b *bucket) catch(method string, strike func(node int)) {
	caught := b.trap.Catch(func(r *http.Request) bool { return r.Method == method && !isMarker(r.URL.Path) }, func() {})
	defer caught.Release()
	if b.random.IntN(2) == 0 {
		caught.Deliver()
	}
	strike(caught.Caller)
}
