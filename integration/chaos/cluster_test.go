package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

// cluster is real processes behind a network of ours. Nodes are given by index.
type cluster struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	roles  []string
	nodes  []*harness.Process
	net    *network
	access *access
	load   *load.Load
	store  store
	// spared are the nodes that are never stopped or killed.
	spared []int

	faults                   int
	slowest, slowestSettling time.Duration
	tested                   coverage
	// runs has each node's runs, and diary the faults, since they were last moved to logDir.
	runs   [][]*harness.Command
	diary  strings.Builder
	logDir string

	mu   sync.Mutex
	pids []int // of the latest runs
}

// startCluster lets the seed choose the topology and the store.
func startCluster(t *testing.T, seed uint64, clientTLS bool, rebalanceDelay time.Duration, args ...string) *cluster {
	roles := topologyOf(seed).roles
	c := &cluster{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), roles: roles, access: newAccess(t, clientTLS),
		runs: make([][]*harness.Command, len(roles)), pids: make([]int, len(roles)),
	}
	c.net = newNetwork(t, c.nodeWith)
	c.store = stores[seed%uint64(len(stores))](c)
	c.nodes = harness.StartCluster(t, harness.ClusterOptions{
		Roles: roles, Advertise: c.net.front,
		NodeArgs: func(node int) []string { return []string{"--offload-url", c.store.url(node)} },
		// Minutes become seconds, so that repair, scrubbing and offloading meet the faults.
		Args: append(slices.Concat(load.NodeArgs(), c.access.nodeArgs, args),
			"--set", "quire.repair.grace.ms=1000", "--set", "quire.scrub.interval.ms=3000",
			"--set", "remote.log.manager.task.interval.ms=1", "--set", "log.retention.check.interval.ms=1000",
			"--set", fmt.Sprint("quire.rebalance.delay.ms=", rebalanceDelay.Milliseconds()),
		),
	}).Nodes
	for node := range c.nodes {
		c.launched(node)
	}
	var err error
	if c.logDir, err = os.MkdirTemp("", "quire-chaos-"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.keepLogs)
	c.createTenant()
	return c
}

// nodeWith returns the node that has a socket or a file open.
func (c *cluster) nodeWith(socket string) int {
	c.mu.Lock()
	pids := slices.Clone(c.pids)
	c.mu.Unlock()
	return slices.IndexFunc(pids, func(pid int) bool { return holds(pid, socket) })
}

func (c *cluster) launched(node int) {
	run := c.nodes[node].Command
	c.runs[node] = append(c.runs[node], run)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pids[node] = run.Pid()
}

// launch runs those of the nodes that are not running, without waiting for them.
func (c *cluster) launch(nodes ...int) (launched []int) {
	for _, node := range nodes {
		if p := c.nodes[node]; p.Exited() {
			p.Launch()
			c.launched(node)
			launched = append(launched, node)
		}
	}
	return launched
}

func (c *cluster) start(nodes ...int) {
	for _, node := range c.launch(nodes...) {
		c.nodes[node].Await()
	}
}

// with returns the nodes that have a role. Every node has the role "".
func (c *cluster) with(role string) (nodes []int) {
	for node, roles := range c.roles {
		if strings.Contains(roles, role) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (c *cluster) brokerAddrs() (addrs []string) {
	for _, node := range c.with("broker") {
		addrs = append(addrs, c.nodes[node].Addr())
	}
	return addrs
}

// pick returns a node with a role, other than those given.
func (c *cluster) pick(role string, except ...int) int {
	nodes := slices.DeleteFunc(c.with(role), func(node int) bool { return slices.Contains(except, node) })
	return nodes[c.random.IntN(len(nodes))]
}

// victim is pick for a node that may be killed.
func (c *cluster) victim(role string, except ...int) int {
	return c.pick(role, slices.Concat(except, c.spared)...)
}

func (c *cluster) note(format string, args ...any) {
	c.t.Helper()
	line := time.Now().Format("15:04:05.000 ") + fmt.Sprintf(format, args...)
	c.t.Log(line)
	fmt.Fprintln(&c.diary, line)
}

func (c *cluster) checkAllRunning() {
	for node, p := range c.nodes {
		if p.Exited() {
			c.t.Fatalf("node %d exited by itself with code %d: %s", node+1, p.Wait(), p.Stderr())
		}
	}
}

// awaitRedundancy waits until every node is up and every entry has all its copies.
func (c *cluster) awaitRedundancy() {
	c.t.Helper()
	// A node audits its ledgers a minute after it starts, which would hide a repair that was forgotten.
	const patience = 45 * time.Second
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	var last string
	// Each node answers from its own view, which may lag.
	for _, p := range c.nodes {
		client := c.access.api(p)
		for ; ; time.Sleep(100 * time.Millisecond) {
			c.checkAllRunning()
			status, err := client.Status(ctx, connect.NewRequest(&adminpb.StatusRequest{}))
			if err == nil && status.Msg.Healthy && status.Msg.VotersUp == int32(len(c.with("meta"))) {
				break
			}
			if ctx.Err() != nil {
				c.t.Fatalf("the cluster is not redundant after %v: %s", patience, last)
			}
			if last = fmt.Sprint(err); err == nil {
				last = status.Msg.String()
			}
		}
	}
}
