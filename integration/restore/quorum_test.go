package restore_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

func TestLosingTwoOfThreeMetaNodesLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{"meta", "meta", "meta", "bookie", "broker"}})
	survivor, bookie, broker := c.Nodes[2], c.Nodes[3], c.Nodes[4]
	c.Add("--roles", "broker") // It has no disk to keep the id that it is given, and must not come back as a second node.
	u := &user{t: t, seeds: []string{broker.Addr()}}
	u.create("orders")
	orders := u.write("orders")

	// The survivor misses all that follows, so the restore has to find it elsewhere.
	survivor.Kill()
	u.create("later")
	later := u.write("later")
	u.commit("orders", 2)
	ends(t, survivor.LaunchVerb("", "metadata", "restore", "--yes"), 1, "needs no restore")

	c.Nodes[0].Kill()
	c.Nodes[1].Kill()
	awaitStatus(t, broker, "the broker to miss the leader", hasNoLeader)
	awaitStatus(t, bookie, "the bookie to miss the leader", hasNoLeader)
	backup := filepath.Join(t.TempDir(), "backup")
	ends(t, verb(t, broker, "metadata", "backup", backup), 0, "no leader", "2 topics")
	ends(t, bookie.LaunchVerb("", "metadata", "restore", "--yes"), 1, "meta role")
	ends(t, survivor.LaunchVerb("no\n", "metadata", "restore"), 1, "nothing was changed")
	ends(t, survivor.LaunchVerb("yes\n", "metadata", "restore"), 0, "2 topics", "node 1 ", "node 2 ", "no acknowledged record is lost", "Generation 1")

	survivor.Restart()
	awaitStatus(t, broker, "the broker to have joined", func(s *adminpb.StatusResponse) bool { return s.Restore != nil })
	// Voters that were thought lost must not bring the old quorum back.
	c.StartAll()
	status := awaitStatus(t, survivor, "all to have joined", func(s *adminpb.StatusResponse) bool { return isWhole(s) && len(s.Nodes) == 6 })
	if r := status.Restore; r.GetGeneration() != 1 || r.Incomplete || !r.KeepingLeftovers {
		t.Fatalf("the status has the restore %v", r)
	}
	ends(t, verb(t, survivor, "cluster", "status"), 0, "discard-leftovers")
	orders = append(orders, u.write("orders")...)
	if last := orders[len(orders)-1].offset; last != int64(len(orders)-1) {
		t.Errorf("%d records end at offset %d", len(orders), last)
	}
	u.expect("orders", orders)
	u.expect("later", later)
	u.expectCommitted("orders", 2)

	// The others carry the new generation without the node that began it, and give a replica to a node that has lost its own.
	survivor.Kill()
	bookie.Kill()
	must(t, os.RemoveAll(filepath.Join(bookie.DataDir(), "raft")))
	bookie.Restart()
	u.expect("orders", append(orders, u.write("orders")...))
}

func TestOneNodeOfThreeIsLeft(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{Args: []string{"--set", "quire.rebalance.delay.ms=600000"}})
	survivor := c.Nodes[2]
	u := &user{t: t, seeds: c.Addrs()}
	u.create("orders", "min.insync.replicas=3")
	u.create("clicks")
	orders := u.write("orders")
	u.write("clicks")
	u.commit("orders", 2)
	awaitStatus(t, survivor, "the survivor's replica to have it all", isWhole)
	for _, node := range c.Nodes {
		node.Signal(syscall.SIGSTOP)
	}
	c.Nodes[0].Wipe()
	c.Nodes[1].Wipe()
	survivor.Kill()

	ends(t, survivor.LaunchVerb("", "metadata", "restore", "--yes"), 0, "offsets jump")
	c.StartAll()
	// One copy of three proves where an open ledger ended only if every acknowledgement waited for it.
	awaitStatus(t, survivor, "orders to be back, and the other open ledgers offline", func(s *adminpb.StatusResponse) bool {
		isOrders := func(p *adminpb.Problem) bool { return p.Topic == "orders" }
		return s.VotersUp == 3 && s.Offline.GetCount() == 2 && !slices.ContainsFunc(s.Offline.List, isOrders)
	})
	ends(t, verb(t, survivor, "partition", "recover-all"), 3, "offsets of clicks/0", "groups coordinator")
	ends(t, verb(t, survivor, "partition", "recover-all", "--accept-loss", "--yes"), 0)
	after := u.write("orders")
	u.write("clicks")
	awaitStatus(t, survivor, "all copies to be made up", isWhole)

	survivor.Kill()
	u.seeds = c.Addrs()[:2]
	u.expect("orders", slices.Concat(orders, after))
}
