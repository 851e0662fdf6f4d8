package tier

import (
	"context"
	"errors"
	"io"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
)

// Check returns nil if the store has a ledger's object, and serves it: the size, the ledger's index and the header are as
// they were written. It reads no block. An error wraps entry.ErrDamaged if the object is missing or is another.
func Check(ctx context.Context, store objectstore.Store, keys Keys, l *metapb.Ledger, objectBytes int64) error {
	place, key := l.Offload, keys.Object(l.Offload.Object)
	switch size, err := store.Size(ctx, key); {
	case errors.Is(err, objectstore.ErrNotFound):
		return damaged("it is missing")
	case err != nil:
		return err
	case size != objectBytes:
		return damaged("it has %d bytes, and was written with %d", size, objectBytes)
	}
	index, err := readRange(ctx, store, key, place.Offset+place.BlockBytes, int64(place.IndexBytes))
	if err != nil {
		return err
	}
	if _, err := parseIndex(index, l); err != nil {
		return err
	}
	header, err := readRange(ctx, store, key, 0, headerBytes)
	if err != nil {
		return err
	}
	return checkHeader(header, place.Object)
}

func readRange(ctx context.Context, store objectstore.Store, key string, offset, size int64) ([]byte, error) {
	body, err := store.Get(ctx, key, offset, size)
	if errors.Is(err, objectstore.ErrNotFound) {
		return nil, damaged("it is missing")
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
