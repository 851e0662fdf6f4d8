// Package pace holds background work to a rate.
package pace

import (
	"context"
	"sync"
	"time"
)

// grain is the least that is worth a timer, and the most that is saved up for a burst.
const grain = 5 * time.Millisecond

// Limiter shares a rate among goroutines.
type Limiter struct {
	perSecond int64

	mu sync.Mutex
	// due is when all the work so far has been paid for.
	due time.Time
}

// New returns a limiter for so many units a second. Zero means no limit.
func New(perSecond int64) *Limiter { return &Limiter{perSecond: perSecond} }

// Wait returns once n more units are paid for, or with the error of ctx.
func (l *Limiter) Wait(ctx context.Context, n int64) error {
	if l.perSecond <= 0 {
		return ctx.Err()
	}
	l.mu.Lock()
	now := time.Now()
	debt := max(l.due.Sub(now), -grain) + time.Duration(float64(n)/float64(l.perSecond)*float64(time.Second))
	l.due = now.Add(debt)
	l.mu.Unlock()
	if debt > grain {
		Sleep(ctx, debt)
	}
	return ctx.Err()
}

// Sleep reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
