// Package crash_test kills a node and cuts its power under load, and checks
// that nothing acknowledged is lost, doubled or reordered.
package crash_test

import (
	"math/rand/v2"
	"testing"

	"github.com/quiremq/quire/integration/internal/load"
)

// plan returns the source of a test's faults, and how many to make.
func plan(t *testing.T, crashes int) (*rand.Rand, int) {
	seed, count := load.Plan(t, "CRASH", crashes)
	return rand.New(rand.NewPCG(seed, 0)), count
}

// startLoad runs clients at full speed against whatever address addr returns.
func startLoad(t *testing.T, addr func() string, random *rand.Rand) *load.Load {
	return load.Start(t, load.Config{
		Brokers: []string{addr()}, Redirect: addr, Seed: random.Uint64(), Partitions: 4, MaxValueBytes: 2000,
		Settings: map[string]*string{"segment.bytes": new("1048576")},
	})
}
