package buffer

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Budget bounds the bytes that one kind of traffic holds at once. Waiters are
// served in order. A request larger than the whole budget takes all of it, so
// that it runs alone instead of never.
type Budget struct {
	size  int64
	bytes *semaphore.Weighted
}

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget {
	return &Budget{size: size, bytes: semaphore.NewWeighted(size)}
}

// Acquire waits for n bytes, or until ctx ends.
func (b *Budget) Acquire(ctx context.Context, n int) error {
	return b.bytes.Acquire(ctx, b.clamp(n))
}

// TryAcquire takes n bytes if that needs no waiting.
func (b *Budget) TryAcquire(n int) bool { return b.bytes.TryAcquire(b.clamp(n)) }

// Release returns what one Acquire or TryAcquire of n bytes took.
func (b *Budget) Release(n int) { b.bytes.Release(b.clamp(n)) }

func (b *Budget) clamp(n int) int64 { return min(int64(n), b.size) }
