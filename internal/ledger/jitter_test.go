package ledger

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
)

func TestJitterSpreadsTheLifetimesOfLedgers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for jitter, shortest := range map[time.Duration]time.Duration{0: time.Hour, 10 * time.Minute: 50 * time.Minute, 9 * time.Hour: 0} {
		var lifetimes []time.Duration
		for range 1000 {
			lifetimes = append(lifetimes, Policy{RollAfter: time.Hour, RollJitter: jitter}.lifetime(&metapb.Ledger{Token: random.Uint64() | 1}))
		}
		low, high := slices.Min(lifetimes), slices.Max(lifetimes)
		if low < shortest || low > shortest+time.Minute || high > time.Hour || high < 59*time.Minute {
			t.Errorf("a jitter of %v gives lifetimes from %v to %v", jitter, low, high)
		}
	}
}
