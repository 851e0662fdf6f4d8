// Package chaos_test harms clusters of real processes under load, and checks
// that their clients lose nothing and go on. docs/testing.md describes the faults.
package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
)

// faultsPerRound keeps a cluster's data, and the wait for its verdict, short.
const faultsPerRound = 28

type topology struct {
	name     string
	roles    []string
	ensemble string
}

const all = harness.AllRoles

// topologies take turns, by seed.
var topologies = []topology{
	{"roles_apart", []string{"bookie,meta", "bookie,meta", "bookie,meta", "broker", "broker"}, "3"},
	{"three_nodes", []string{all, all, all}, "3"},
	{"striped_with_a_spare", []string{all, all, all, "broker,bookie", "bookie"}, "4"},
}

// stores take turns too. The first seed has the directory, which costs less.
var stores = []func(*cluster) store{newDirectory, newDirectory, newBucket, newBucket, newBucket}

// With the long one of localRetentions, ledgers that are in both tiers meet the faults.
var localRetentions = []time.Duration{10 * time.Second, 500 * time.Millisecond, 500 * time.Millisecond, 0}

func topologyOf(seed uint64) topology { return topologies[seed%uint64(len(topologies))] }

// TestClientsLoseNothingAndGoOn runs CHAOS_COUNT faults in rounds, each with a new cluster
// and the next seed, from CHAOS_SEED on. With CHAOS_FOR it harms one cluster for that long instead.
func TestClientsLoseNothingAndGoOn(t *testing.T) {
	seed, count := load.Plan(t, "CHAOS", len(basicFaults))
	if text := os.Getenv("CHAOS_FOR"); text != "" {
		duration, err := time.ParseDuration(text)
		if err != nil || duration < time.Minute {
			t.Fatalf("CHAOS_FOR is %q, and should be a minute or more, such as 30m", text)
		}
		endure(t, seed, duration)
		return
	}
	for ; count > 0; seed, count = seed+1, count-faultsPerRound {
		if !t.Run(fmt.Sprintf("seed_%d_%s", seed, topologyOf(seed).name), func(t *testing.T) { round(t, seed, min(count, faultsPerRound)) }) {
			return
		}
	}
}

// schedule starts with one fault of each basic kind. Fewer faults are a prefix of more.
func schedule(random *rand.Rand) (faults []fault) {
	for len(faults) < faultsPerRound {
		for _, deck := range [][]fault{basicFaults, furtherFaults} {
			deck = slices.Clone(deck)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			faults = append(faults, deck...)
		}
	}
	return faults
}

func round(t *testing.T, seed uint64, faults int) {
	// A move gives a chain a fresh start, which could hide that it was stuck. So every other seed does without rebalancing.
	rebalanceDelay := []time.Duration{time.Hour, time.Second}[seed%2]
	// The first seed does without TLS for clients, which costs less.
	c := startCluster(t, seed, seed%4 != 1, rebalanceDelay)
	c.startLoad(seed)
	for _, f := range schedule(c.random)[:faults] {
		c.suffer(f)
	}
	c.finishLoad()
	c.conclude()
}

func (c *cluster) loadConfig(seed uint64) load.Config {
	return load.Config{
		Brokers: c.brokerAddrs(), Seed: seed, Partitions: 6, MaxValueBytes: 600, Pause: 25 * time.Millisecond, Shares: true,
		Tiering: &load.Tiering{LocalRetention: localRetentions[c.seed%uint64(len(localRetentions))], EmptyCaches: c.killAll},
		Login:   c.access.login(member), Guards: c.guards(),
		Settings: map[string]*string{"segment.ms": new("3000"), "quire.ensemble.size": new(topologyOf(c.seed).ensemble)},
	}
}

func (c *cluster) startLoad(seed uint64) {
	c.load = load.Start(c.t, c.loadConfig(seed))
	c.load.AwaitRecovery("the start")
}

// suffer runs a fault, and waits until the clients have got over it.
func (c *cluster) suffer(f fault) {
	c.faults++
	name := fmt.Sprintf("fault %d, %s", c.faults, f.name)
	c.note("%s", name)
	f.run(c)
	records, took := c.load.AwaitRecovery(name)
	c.note("recovered in %v (producers in %v)", took.Round(time.Millisecond), records.Round(time.Millisecond))
	settling := c.load.AwaitTransactions(name)
	c.checkAllRunning()
	c.surveyTiers()
	c.slowest, c.slowestSettling = max(c.slowest, took), max(c.slowestSettling, settling)
}

func (c *cluster) finishLoad() {
	c.awaitRedundancy()
	c.load.Verify()
	c.tested.rereads += c.load.Rereads()
	c.load.DeleteTopics()
	// What goes with the topics shows nothing of deletes among the faults.
	c.tested.objects, c.tested.evicted = nil, 0
}

// conclude follows the deletion of every topic.
func (c *cluster) conclude() {
	c.checkCoverage(c.faults)
	c.awaitEmptyStore()
	c.t.Logf("%d faults; the slowest recovery took %v, and open transactions then ended within %v",
		c.faults, c.slowest.Round(time.Millisecond), c.slowestSettling.Round(time.Millisecond))
}
