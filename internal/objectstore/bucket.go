package objectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/prometheus/client_golang/prometheus"
)

// backend is one kind of store. It is given valid keys, and returns errors that are already classified.
type backend interface {
	check(ctx context.Context) error
	put(ctx context.Context, key string, aboutBytes int64, write func(io.Writer) error) error
	// get is given a positive length. It may return errPastEnd.
	get(ctx context.Context, key string, offset, length int64) (*opened, error)
	size(ctx context.Context, key string) (int64, error)
	remove(ctx context.Context, item Item) error
	list(ctx context.Context, prefix string, yield func(Item) bool) error
	close()
}

// opened reads an object from an offset on. It may go on beyond the range that was asked for.
type opened struct {
	io.ReadCloser
	objectBytes int64
}

// errPastEnd says that an object ends before a range begins.
var errPastEnd = errors.New("the range begins past the end of the object")

// Bucket is the Store that a URL names.
type Bucket struct {
	name     string
	backend  backend
	meters   *meters
	registry prometheus.Registerer
}

var _ Store = (*Bucket)(nil)

// Open takes s3://BUCKET/PREFIX?endpoint=URL&region=NAME&use_path_style=BOOL or file:///DIRECTORY.
// It does not touch the store: Check does. metrics may be nil.
func Open(ctx context.Context, url string, metrics prometheus.Registerer) (*Bucket, error) {
	where, err := parseLocation(url)
	if err != nil {
		return nil, err
	}
	b := &Bucket{name: where.String(), meters: newMeters(), registry: metrics}
	if where.dir != "" {
		b.backend = &directory{root: where.dir}
	} else if b.backend, err = openS3(ctx, where, b.meters.retries); err != nil {
		return nil, err
	}
	if metrics != nil {
		if err := metrics.Register(b.meters); err != nil {
			b.backend.close()
			return nil, err
		}
	}
	return b, nil
}

// Close follows the last call.
func (b *Bucket) Close() error {
	if b.registry != nil {
		b.registry.Unregister(b.meters)
	}
	b.backend.close()
	return nil
}

func (b *Bucket) String() string { return b.name }

// Check asks, with one cheap request, whether the store is there and lets us in.
// An error that is not ErrMisconfigured may pass by itself.
func (b *Bucket) Check(ctx context.Context) error {
	return b.call(ctx, "check", "", nil, func() error { return b.backend.check(ctx) })
}

func (b *Bucket) Put(ctx context.Context, key string, aboutBytes int64, write func(io.Writer) error) error {
	return b.call(ctx, "put", key, checkKey(key), func() error {
		return b.backend.put(ctx, key, aboutBytes, func(w io.Writer) error { return write(meteredWriter{w, b.meters.written}) })
	})
}

func (b *Bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	invalid := checkKey(key)
	if offset < 0 || length < 0 || length > math.MaxInt64-offset {
		invalid = fmt.Errorf("%d bytes from %d are not a range", length, offset)
	}
	r := &rangeReader{ctx: ctx, bucket: b, key: key, wanted: length}
	err := b.call(ctx, "get", key, invalid, func() error {
		if length == 0 { // HTTP has no empty range.
			_, err := b.backend.size(ctx, key)
			return err
		}
		body, err := b.backend.get(ctx, key, offset, length)
		if err == nil {
			r.body, r.present = body, min(length, max(0, body.objectBytes-offset))
		} else if !errors.Is(err, errPastEnd) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (b *Bucket) Size(ctx context.Context, key string) (int64, error) {
	var size int64
	err := b.call(ctx, "size", key, checkKey(key), func() (err error) {
		size, err = b.backend.size(ctx, key)
		return err
	})
	return size, err
}

func (b *Bucket) Delete(ctx context.Context, key string) error { return b.Discard(ctx, Item{Key: key}) }

func (b *Bucket) Discard(ctx context.Context, item Item) error {
	operation := "delete"
	if item.Upload != "" {
		operation = "abort"
	}
	return b.call(ctx, operation, item.Key, checkKey(item.Key), func() error { return b.backend.remove(ctx, item) })
}

// List leaves out what Put cannot have written.
func (b *Bucket) List(ctx context.Context, prefix string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		wanted := true
		err := b.call(ctx, "list", prefix, checkPrefix(prefix), func() error {
			return b.backend.list(ctx, prefix, func(item Item) bool {
				wanted = checkKey(item.Key) != nil || yield(item, nil)
				return wanted
			})
		})
		if err != nil && wanted {
			yield(Item{}, err)
		}
	}
}

// call runs do unless its arguments are invalid, counts the outcome, and says in an error what was tried.
func (b *Bucket) call(ctx context.Context, operation, key string, invalid error, do func() error) error {
	err := cmp.Or(invalid, ctx.Err())
	if err == nil {
		err = do()
		b.meters.requests.WithLabelValues(operation, outcomeOf(err)).Inc()
	}
	switch {
	case err == nil:
		return nil
	case key == "":
		return fmt.Errorf("%s %s: %w", operation, b, err)
	default:
		return fmt.Errorf("%s %s in %s: %w", operation, key, b, err)
	}
}

func misconfigured(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMisconfigured, fmt.Sprintf(format, args...))
}
