package chaos_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/integration/internal/load"
	"github.com/quiremq/quire/integration/internal/trend"
)

// longestShift bounds the history that the test holds.
const longestShift = 150 * time.Second

// endure harms one cluster for a duration. Loads follow one another in shifts, each of which is
// checked in full and then deleted, beside a stream that lasts throughout.
func endure(t *testing.T, seed uint64, duration time.Duration) {
	// A node that keeps failing waits 64 times this for its partitions. With a longer
	// delay the spared node would come to own them all, and kills would hit no owner.
	const rebalanceDelay = 50 * time.Millisecond
	// Caches that are this small are full within the first quarter.
	c := startCluster(t, seed, true, rebalanceDelay, "--memory", "256MiB")
	// A restart would hide a leak, so one node of each role is never killed.
	c.spared = slices.Compact([]int{c.with("bookie")[0], c.with("broker")[0]})
	used := &usage{cluster: c}
	defer used.print()
	stream := load.StartStream(t, c.loadConfig(seed))

	// Each quarter has the same number of shifts, so that the quarters are alike.
	shifts := trend.Quarters * int(math.Ceil(float64(duration)/float64(trend.Quarters*longestShift)))
	start := time.Now()
	var deck []fault
	for shift := range shifts {
		c.note("shift %d of %d", shift+1, shifts)
		c.startLoad(seed*1000 + uint64(shift))
		end := start.Add(duration * time.Duration(shift+1) / time.Duration(shifts))
		for more := true; more; more = time.Now().Before(end) {
			if len(deck) == 0 {
				deck = schedule(c.random)
			}
			c.suffer(deck[0])
			deck = deck[1:]
			used.sample(shift * trend.Quarters / shifts)
		}
		if c.finishLoad(); t.Failed() {
			return
		}
		used.saveProfiles(shift + 1)
		c.spillLogs()
	}
	// The stream's last records, unlike those before, are read from nodes that have all started anew.
	c.spared = nil
	c.killAll()
	stream.Finish()
	c.conclude()
	used.check()
}
