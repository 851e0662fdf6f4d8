package cluster_test

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestThreeNodesSurviveTheLossOfAnyOne(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{})
	u := newUser(t, c.Addrs()...)
	u.write()
	for i, node := range c.Nodes {
		node.Kill()
		u.write()
		u.check()

		survivor := harness.Dial(t, c.Nodes[(i+1)%3].Addr())
		shows := func(brokers int) bool {
			resp := metadata(survivor)
			return len(resp.Brokers) == brokers && !slices.ContainsFunc(resp.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
				return len(p.Replicas) != 3 || len(p.ISR) != brokers || p.ISR[0] != p.Leader
			})
		}
		harness.Eventually(t, "Metadata shows the node and its copies gone", func() bool { return shows(2) })
		node.Restart()
		harness.Eventually(t, "Metadata shows them back", func() bool { return shows(3) })
	}
}

func TestAFrozenOwnerThatThawsLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{})
	u := newUser(t, c.Addrs()...)
	u.write()
	frozen, old := c.Nodes[0], u.client
	frozen.Signal(syscall.SIGSTOP)
	other := harness.Dial(t, c.Nodes[1].Addr())
	harness.Eventually(t, "its partitions have moved", func() bool {
		resp := metadata(other)
		return len(resp.Brokers) == 2 && !slices.ContainsFunc(resp.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
			return p.Leader < 2
		})
	})
	u.connect(c.Addrs()[1:]...)
	u.write()

	frozen.Signal(syscall.SIGCONT)
	u.client = old // It still takes the frozen node for the leader.
	u.write()
	u.check()
}

func TestTheWrongBrokerNamesTheRightOne(t *testing.T) {
	t.Parallel()
	// Nothing must move between the look at Metadata and the requests.
	c := harness.StartCluster(t, harness.ClusterOptions{Args: []string{"--set", "quire.node.timeout.ms=60000"}})
	conn := harness.Dial(t, c.Nodes[0].Addr())
	createTopic(t, conn)
	described := describe(conn)
	p := described.Partitions[slices.IndexFunc(described.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader != 1 })]
	hint := fmt.Sprint(kerr.NotLeaderForPartition.Code, p.Leader, p.LeaderEpoch, []string{c.Node(p.Leader).Addr()})
	noHint := fmt.Sprint(kerr.NotLeaderForPartition.Code, -1, -1, []string{})

	for version, want := range map[int16]string{9: noHint, 10: hint} {
		resp := produceNothing(conn, version, p.Partition)
		var addrs []string
		for _, b := range resp.Brokers {
			addrs = append(addrs, fmt.Sprintf("%s:%d", b.Host, b.Port))
		}
		r := resp.Topics[0].Partitions[0]
		if got := fmt.Sprint(r.ErrorCode, r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch, addrs); got != want {
			t.Errorf("Produce %d: got %s, want %s", version, got, want)
		}
	}
	for version, want := range map[int16]string{15: noHint, 16: hint} {
		resp := fetch(conn, version, described.TopicID, p.Partition)
		var addrs []string
		for _, b := range resp.Brokers {
			addrs = append(addrs, fmt.Sprintf("%s:%d", b.Host, b.Port))
		}
		r := resp.Topics[0].Partitions[0]
		if got := fmt.Sprint(r.ErrorCode, r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch, addrs); got != want {
			t.Errorf("Fetch %d: got %s, want %s", version, got, want)
		}
	}
}

func TestOpenLedgersGoOnForAMinuteWithoutAnyMetaNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{
		Roles: []string{"meta", "meta", "meta", "bookie", "bookie", "bookie", "broker", "broker"},
		// Ledgers fall due for a rollover, which must wait. And a move just before
		// the outage would leave a partition with no open ledger.
		Args: []string{"--set", "log.roll.ms=20000", "--set", "quire.rebalance.delay.ms=600000", "--set", "quire.node.timeout.ms=20000"},
	})
	u := newUser(t, c.Addrs()...)
	u.write()
	for _, meta := range c.Nodes[:3] {
		meta.Kill()
	}
	pace := time.NewTicker(2 * time.Second)
	defer pace.Stop()
	for began := time.Now(); time.Since(began) < time.Minute; <-pace.C {
		u.write()
		u.check()
	}

	c.StartAll()
	awaitRedundant(t, c.Nodes[6], len(c.Nodes))
	u.write()
	u.check()
	if files, err := os.ReadDir(c.Nodes[6].DataDir()); err != nil || len(files) > 0 {
		t.Errorf("a node that is only a broker has %v on disk (%v)", files, err)
	}
}
