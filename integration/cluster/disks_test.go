package cluster_test

import (
	"syscall"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/node"
)

func TestWritesMoveOffADiskThatFails(t *testing.T) {
	t.Parallel()
	first := harness.StartProcess(t)
	harness.StartProcess(t, "--join", first.ClusterAddr())

	// Only a node in this process can be given a disk that fails.
	loopback, join, disk := config.Address{Host: "127.0.0.1"}, config.Address{}, simdisk.New(1)
	must(t, join.UnmarshalText([]byte(first.ClusterAddr())))
	third, err := node.Start(t.Context(), config.Config{
		DataDir: t.TempDir(), KafkaListen: []config.Listener{{Address: loopback}}, HTTPListen: loopback, Join: []config.Address{join},
	}, node.Options{BookieFS: disk})
	must(t, err)
	defer func() { _ = third.Stop() }() // It reports the disk's failure.

	u := newUser(t, first.Addr())
	u.write()
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Sync {
			return syscall.EIO
		}
		return nil
	})
	u.write()
	harness.Eventually(t, "the status shows the failed disk", func() bool {
		nodes := status(t, first).Nodes
		return len(nodes) == 3 && (nodes[1].Disk == "failed" || nodes[2].Disk == "failed")
	})
	u.write()
	u.check()
	if err := third.Err(); err != nil {
		t.Errorf("the node stopped, though its broker and its vote still work: %v", err)
	}
}

func TestCopiesAreSpreadOverRacks(t *testing.T) {
	t.Parallel()
	racks := []string{"a", "a", "a", "b", "c"}
	c := harness.StartCluster(t, harness.ClusterOptions{
		Roles:    []string{"bookie", "bookie", "bookie", harness.AllRoles, "bookie"},
		NodeArgs: func(i int) []string { return []string{"--rack", racks[i]} },
		// A bookie that is wrongly taken for down would rightly be passed over.
		Args: []string{"--set", "quire.node.timeout.ms=60000"},
	})
	newUser(t, c.Addrs()...).write()
	ledgers := map[string]int32{}
	for _, n := range status(t, c.Nodes[3]).Nodes {
		ledgers[n.Rack] += n.Ledgers
	}
	if ledgers["a"] < partitions || ledgers["a"] != ledgers["b"] || ledgers["a"] != ledgers["c"] {
		t.Errorf("the racks hold %v ledgers, want one copy of each in every rack", ledgers)
	}
}
