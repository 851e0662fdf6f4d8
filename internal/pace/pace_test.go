package pace

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestGoroutinesShareTheRateAndIdlenessBuysNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1000)
		time.Sleep(time.Hour)
		began := time.Now()
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() {
				for range 500 {
					if err := l.Wait(t.Context(), 1); err != nil {
						t.Error(err)
					}
				}
			})
		}
		workers.Wait()
		if took := time.Since(began); took < 2*time.Second-2*grain || took > 2*time.Second {
			t.Errorf("2,000 units at 1,000 a second took %v", took)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.Wait(ctx, 1<<30); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestARaisedRateEndsAWaitThatBeganAtALowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		l := Following(func() int64 {
			if time.Since(began) < time.Minute {
				return 1
			}
			return 1 << 20
		})
		if err := l.Wait(t.Context(), 1<<20); err != nil {
			t.Fatal(err)
		}
		if took := time.Since(began); took < time.Minute || took > time.Minute+2*time.Second {
			t.Errorf("a minute at 1 a second and the rest at full rate took %v", took)
		}
	})
}
