package transactions

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestATransactionSurvivesAKillAfterEveryStep(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		node := harness.StartProcess(t)
		c := connect(t, 2, node.Addr())
		p := c.producer(f, "a")
		for _, step := range []func(){
			func() {},
			func() { p.write(0, "kept") },
			func() { p.write(1, "kept") },
			func() { p.writeOffset(1) },
			func() { p.decide(true) },
			func() { p.write(0, "dropped"); p.writeOffset(2) },
			func() { p.decide(false) },
		} {
			step()
			node.Kill()
			node.Launch()
			node.Await()
			c.reconnect()
		}
		equal(t, "what is visible", [][]string{c.visible(0), c.visible(1)}, [][]string{{"kept"}, {"kept"}})
		equal(t, "the offset", c.stableCursor(), 1)
		equal(t, "the end offset, with each marker once", c.listOffset(-1, committed), 4)
	})
}

// The owner is paused, so the coordinator has stored the outcome and lacks a marker when it fails.
func TestTheNextCoordinatorWritesTheMissingMarkers(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, harness.ClusterOptions{})
	c := connect(t, 3, nodes.Addrs()...)
	owner := c.findOwner(0).NodeID
	name := ""
	for i := 0; name == ""; i++ {
		if c.findCoordinator(1, fmt.Sprint("p", i)).NodeID != owner {
			name = fmt.Sprint("p", i)
		}
	}
	p := c.producer(oldFlow, name)
	for partition := range int32(3) {
		p.write(partition, "first")
	}
	p.writeOffset(1)
	coordinator := nodes.Node(c.findCoordinator(1, name).NodeID)
	c.seeds = slices.DeleteFunc(c.seeds, func(addr string) bool { return addr == coordinator.Addr() })
	conn := p.coordinator(1, name)

	nodes.Node(owner).Signal(syscall.SIGSTOP)
	wantCode(t, "EndTxn", harness.Do[*kmsg.EndTxnResponse](conn, &kmsg.EndTxnRequest{
		Version: 3, TransactionalID: name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: true,
	}).ErrorCode, nil)
	coordinator.Signal(syscall.SIGSTOP)
	nodes.Node(owner).Signal(syscall.SIGCONT)

	c.reconnect()
	c.avoid = coordinator.ID()
	p.awaitState("CompleteCommit")
	for partition := range int32(3) {
		p.write(partition, "second")
	}
	p.writeOffset(2)

	// The deposed coordinator wakes, and may send its commit markers into the next transaction.
	coordinator.Signal(syscall.SIGCONT)
	harness.Eventually(t, "the old coordinator is back", func() bool { return len(c.metadata().Brokers) == 3 })
	c.avoid = 0
	p.decide(false)
	for partition := range int32(3) {
		equal(t, "what is visible", c.visible(partition), []string{"first"})
	}
	equal(t, "the offset", c.stableCursor(), 1)
}
