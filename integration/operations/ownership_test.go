package operations

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

func even(status *adminpb.StatusResponse) bool {
	share := (status.Partitions + status.Shards) / int32(len(status.Nodes))
	return !slices.ContainsFunc(status.Nodes, func(n *adminpb.Node) bool { return n.Owned < share || n.Owned > share+1 })
}

func TestDisklessBrokerTakesItsShareAndThenNothingMoves(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{harness.AllRoles}, Args: trusting})
	first := cluster.Nodes[0]
	createTopic(t, first, "orders", 12, -1)

	broker := cluster.Add("--roles", "broker")
	awaitStatus(t, first, "the new broker to take its share", even)
	epochs := func() (owned int, epochs map[int32]int32) {
		epochs = make(map[int32]int32)
		for p, detail := range partitionsOf(t, first, "orders") {
			if epochs[p] = detail.LeaderEpoch; detail.Leader == broker.ID() {
				owned++
			}
		}
		return owned, epochs
	}
	owned, before := epochs()
	if owned != 6 {
		t.Fatalf("the new broker owns %d of 12 partitions", owned)
	}
	wantRecords(t, broker, "orders", 12)

	time.Sleep(2500 * time.Millisecond) // Only time can show that nothing happens: this is two rounds of the balancer.
	if _, after := epochs(); !maps.Equal(before, after) || strings.Count(first.Stdout(), "chains moved") != 1 {
		t.Fatalf("want one round of moves; the epochs went from %v to %v", before, after)
	}

	broker.Terminate()
	if owned, _ := epochs(); owned != 0 {
		t.Fatalf("the broker has exited, and still owns %d partitions", owned)
	}
	wantRecords(t, first, "orders", 12)
}

// The load fails the test at any error that a client does not retry by itself.
// No node can be marked down in time, so only hand-overs keep it going.
func TestRollingRestartShowsClientsNoFailure(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterOptions{Args: trusting})
	clients := load.Start(t, load.Config{Brokers: cluster.Addrs(), Seed: 1, Partitions: 6, MaxValueBytes: 256, Pause: 50 * time.Millisecond})
	clients.AwaitRecovery("the start")
	for i, node := range cluster.Nodes {
		other := cluster.Nodes[(i+1)%len(cluster.Nodes)]
		awaitStatus(t, other, "the node to own its share and be safe to stop", func(s *adminpb.StatusResponse) bool {
			return s.Healthy && nodeIn(s, node.ID()).Owned > 0 && nodeIn(s, node.ID()).SafeToStop
		})
		node.Terminate()
		if !strings.Contains(node.Stdout(), "handed over") {
			t.Logf("node %d ran out of time for its hand-over", node.ID())
		}
		records, commits := clients.AwaitRecovery("a stop")
		t.Logf("after node %d stopped, records took %s and commits %s", node.ID(), records, commits)
		node.Restart()
	}
	clients.AwaitRecovery("the last start")
	clients.Verify()
}
