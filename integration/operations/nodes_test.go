package operations

import (
	"slices"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

func TestMoveDrainAndUndrain(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{harness.AllRoles, "broker", "bookie"}, Args: trusting})
	first, broker, bookie := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	createTopic(t, first, "orders", 4, 2)
	awaitStatus(t, first, "both brokers to have their share", func(s *adminpb.StatusResponse) bool { return nodeIn(s, 2).Owned == 4 })

	// A node without the broker role relays.
	var moved adminpb.MovePartitionResponse
	for p := range 4 {
		quire(t, bookie, "partition move orders %d --to 2 --json", p).want(0).decode(&moved)
	}
	quire(t, bookie, "partition move --coordinator groups 0 --to 1").want(0, "shard 0 of the groups coordinator")
	quire(t, bookie, "partition move orders 3 --to 2").want(0, "Node 2 already owns orders/3")
	quire(t, bookie, "partition move orders 3 --to 3").want(1, "node 3 is not a broker")
	awaitStatus(t, first, "the shards to make up for the pinned partitions", func(s *adminpb.StatusResponse) bool { return nodeIn(s, 1).Owned >= 2 })
	for p, detail := range partitionsOf(t, first, "orders") {
		if detail.Leader != 2 || p == 3 && detail.LeaderEpoch != moved.Epoch {
			t.Fatalf("partition %d is at node %d and epoch %d after %v", p, detail.Leader, detail.LeaderEpoch, &moved)
		}
	}
	wantRecords(t, first, "orders", 4)

	quire(t, broker, "node drain 2").want(0, "Node 2 is drained")
	quire(t, first, "partition move orders 0 --to 2").want(1, "node 2 is drained", "quire node undrain")
	quire(t, first, "node drain 1").want(1, "no other broker")
	quire(t, first, "cluster status").want(0, "up,drained")
	if status := awaitHealthy(t, first); nodeIn(status, 2).Owned != 0 {
		t.Fatalf("a drained node owns chains: %v", status)
	}
	wantRecords(t, first, "orders", 4)

	quire(t, first, "node undrain 2").want(0, "back in service")
	awaitStatus(t, first, "node 2 to get its share back", func(s *adminpb.StatusResponse) bool { return nodeIn(s, 2).Owned == 4 })
}

func TestATransactionShardMovesOnceItExists(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{harness.AllRoles, "broker"}, Args: slices.Concat(trusting, oneTransactionShard)})
	first := cluster.Nodes[0]
	createTopic(t, first, "orders", 1, 1)
	const move = "partition move --coordinator transactions 0 --to %d"
	quire(t, first, move, 1).want(1, "once there has been a transaction")
	transact(t, first, "mover", "orders")
	for _, to := range []int{2, 1} {
		quire(t, first, move, to).want(0, "shard 0 of the transactions coordinator")
		transact(t, first, "mover", "orders")
	}
}

func TestDecommissionTheLeaderAndThenADeadNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterOptions{Args: brisk})
	createTopic(t, cluster.Nodes[0], "orders", 6, 3)
	leader := cluster.Node(awaitHealthy(t, cluster.Nodes[0]).GetLeader())
	dead, kept := cluster.Node(leader.ID()%3+1), cluster.Node((leader.ID()+1)%3+1)
	quire(t, kept, "node decommission %d", leader.ID()).want(1, "add a bookie first")

	fourth := cluster.Add()
	cluster.Add()
	awaitHealthy(t, kept)
	quire(t, leader, "node decommission %d", leader.ID()).want(1, "send this to another node")
	quire(t, kept, "node decommission %d", leader.ID()).want(0, "and holds ", "has been removed")
	if code := leader.Wait(); code != 0 {
		t.Fatalf("the removed node exited with code %d", code)
	}

	dead.Kill()
	awaitStatus(t, kept, "the node to be down", func(s *adminpb.StatusResponse) bool { return nodeIn(s, dead.ID()).State == "down" })
	quire(t, kept, "node decommission %d", dead.ID()).want(0, "has been removed")
	awaitStatus(t, kept, "three healthy voters", func(s *adminpb.StatusResponse) bool { return s.Healthy && len(s.Nodes) == 3 && s.Voters == 3 })

	// None of the bookies that the records were written to is left.
	kept.Kill()
	wantRecords(t, fourth, "orders", 6)
}
