// Package apps holds what the tests of long-running Java applications share:
// a JVM and a cluster that can be killed, a steady load, and reading back.
package apps

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"
)

// Random returns the source of a test's faults, which COMPAT_SEED seeds.
func Random(tb testing.TB) *rand.Rand {
	tb.Helper()
	seed := uint64(1)
	if text := os.Getenv("COMPAT_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			tb.Fatalf("COMPAT_SEED: %v", err)
		}
	}
	tb.Logf("COMPAT_SEED=%d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// Size returns quick under -short, and otherwise long.
func Size(quick, long int) int {
	if testing.Short() {
		return quick
	}
	return long
}

// Repeat calls step at each interval until it fails, the test ends or stop is
// called. Stop waits for the step under way.
func Repeat(tb testing.TB, interval time.Duration, step func() error) (stop func()) {
	stopping, stopped := make(chan struct{}, 1), make(chan struct{})
	ctx := tb.Context()
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-stopping:
				return
			case <-ticker.C:
			}
			if err := step(); err != nil {
				if ctx.Err() == nil {
					tb.Error(err)
				}
				return
			}
		}
	}()
	stop = func() {
		select {
		case stopping <- struct{}{}:
		default:
		}
		<-stopped
	}
	tb.Cleanup(stop)
	return stop
}

// Check ends the test at an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
