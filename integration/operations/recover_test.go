package operations

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

// rot flips a bit in the one place where a stopped node's bookie has the marker.
func rot(t *testing.T, node *harness.Process, marker string) {
	t.Helper()
	found := 0
	err := filepath.WalkDir(filepath.Join(node.DataDir(), "bookie"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		at := bytes.Index(data, []byte(marker))
		if err != nil || at < 0 {
			return err
		}
		found++
		data[at] ^= 1
		return os.WriteFile(path, data, 0o600)
	})
	if err != nil || found != 1 {
		t.Fatalf("found %q in %d files: %v", marker, found, err)
	}
}

func produce(t *testing.T, node *harness.Process, topic string, values ...string) (last int64) {
	t.Helper()
	client := newClient(t, node)
	defer client.Close()
	for _, value := range values {
		record, err := client.ProduceSync(patient(t), &kgo.Record{Topic: topic, Value: []byte(value)}).First()
		if err != nil {
			t.Fatal(err)
		}
		last = record.Offset
	}
	return last
}

func TestAcceptingALossOnALoneNode(t *testing.T) {
	t.Parallel()
	node := harness.StartProcess(t, slices.Concat(brisk, []string{"--set", "offsets.topic.num.partitions=1"})...)
	createTopic(t, node, "orders", 1, -1)
	produce(t, node, "orders", "the doomed record", "after")
	commit := func(group, note string) {
		t.Helper()
		client := newClient(t, node)
		defer client.Close()
		offsets := kadm.Offsets{"orders": {0: {Topic: "orders", At: 1, LeaderEpoch: -1, Metadata: note}}}
		if err := kadm.NewClient(client).CommitAllOffsets(patient(t), group, offsets); err != nil {
			t.Fatal(err)
		}
	}
	commit("early", "")
	commit("unlucky", "the doomed commit")
	node.Terminate()
	rot(t, node, "the doomed record")
	rot(t, node, "the doomed commit")
	node.Restart()

	quire(t, node, "partition recover orders 0").want(3, "FIRST  LAST  OFFSETS\n1      1     1", "pass for committed", "--accept-loss")
	quire(t, node, "partition recover orders 0 --accept-loss").want(1, "[y/N]", "nothing was changed")
	awaitStatus(t, node, "the partition and the shard to be offline", func(s *adminpb.StatusResponse) bool { return s.Offline.Count == 2 })
	quire(t, node, "cluster status").want(3, "OFFLINE", "groups (coordinator)", "quire partition recover")

	quire(t, node, "partition recover orders 0 --accept-loss --yes").want(0, "Accepted the loss in orders/0")
	if offset := produce(t, node, "orders", "new"); offset != 3 {
		t.Fatalf("the next record got offset %d, want 3", offset)
	}
	var offsets []int64
	for _, record := range consume(t, node, "orders", 3) {
		offsets = append(offsets, record.Offset)
	}
	if !slices.Equal(offsets, []int64{0, 2, 3}) {
		t.Fatalf("read offsets %v, want a gap at 1", offsets)
	}

	quire(t, node, "partition recover --coordinator groups 0 --accept-loss --yes").want(0, "its groups may lose commits", "Accepted the loss")
	commit("unlucky", "")
	kept, err := kadm.NewClient(newClient(t, node)).FetchOffsets(patient(t), "early")
	if err != nil || kept["orders"][0].At != 1 {
		t.Fatalf("the commit from before the damage is %v (%v)", kept, err)
	}
	awaitHealthy(t, node)
}

func TestAcceptingALossInATransactionShard(t *testing.T) {
	t.Parallel()
	node := harness.StartProcess(t, slices.Concat(brisk, oneTransactionShard)...)
	createTopic(t, node, "orders", 1, -1)
	transact(t, node, "the doomed id", "orders")
	node.Terminate()
	rot(t, node, "the doomed id")
	node.Restart()

	awaitStatus(t, node, "the shard to be offline", func(s *adminpb.StatusResponse) bool { return s.Offline.Count == 1 })
	quire(t, node, "cluster status").want(3, "OFFLINE", "transactions (coordinator)")
	quire(t, node, "partition recover --coordinator transactions 0 --accept-loss --yes").want(0, "new transactional ids", "Accepted the loss")
	transact(t, node, "a new id", "orders")
	awaitHealthy(t, node)
}

func TestAcceptingTheLossOfABookieLetsItsDecommissionEnd(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{"broker,meta", "bookie"}, Args: brisk})
	broker, lost := cluster.Nodes[0], cluster.Nodes[1]
	createTopic(t, broker, "orders", 1, 1)
	spare := cluster.Add("--roles", "bookie")
	lost.Kill()
	awaitStatus(t, spare, "the node to be down", func(s *adminpb.StatusResponse) bool { return nodeIn(s, 2).State == "down" })
	quire(t, spare, "cluster status").want(3, "no copy on a live bookie (node 2 is down)")
	quire(t, spare, "node decommission 2 --no-wait").want(0, "records of orders/0 have no live copy")

	quire(t, spare, "partition recover orders 0 --accept-loss --yes").want(0, "Node 2 is down, and may still have copies", "Accepted the loss")
	if offset := produce(t, broker, "orders", "new"); offset < 1 {
		t.Fatal("a lost offset was given out again")
	}
	awaitStatus(t, spare, "the dead node to be removed", func(s *adminpb.StatusResponse) bool { return s.Healthy && nodeIn(s, 2) == nil })
}
