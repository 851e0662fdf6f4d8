package chaos_test

import (
	"slices"
	"syscall"
	"time"
)

// fault harms the cluster for a while, and returns with every node and the store running, and the network whole.
type fault struct {
	name string
	run  func(*cluster)
}

// basicFaults are one of each kind.
var basicFaults = []fault{
	{"SIGKILL", (*cluster).kill},
	{"SIGSTOP", (*cluster).freeze},
	{"a partition", (*cluster).isolate},
	{"a one-way partition", (*cluster).cutOneWay},
	{"a wiped disk", (*cluster).wipe},
	{"a corrupted disk", (*cluster).corrupt},
	{"SIGKILL of all", (*cluster).killAll},
	{"SIGKILL of the store", (*cluster).killStore},
	{"SIGKILL during an upload", (*cluster).killUploader},
}

// furtherFaults are variants and combinations.
var furtherFaults = []fault{
	{"SIGTERM", (*cluster).terminate},
	{"a broken link", (*cluster).cutLink},
	{"a closed port", (*cluster).closePort},
	{"a partition of all", (*cluster).cutAll},
	{"SIGKILL during a takeover", (*cluster).killTwo},
	{"SIGKILL during a partition", (*cluster).killWhileCut},
	{"SIGKILL during a start", (*cluster).killWhileStarting},
	{"SIGSTOP of the store", (*cluster).freezeStore},
	{"SIGKILL of the store and a node", (*cluster).killStoreAndNode},
	{"SIGSTOP of the store and a node", (*cluster).freezeStoreAndNode},
	{"SIGSTOP during an upload", (*cluster).freezeUploader},
	{"SIGKILL of the store during an upload", (*cluster).killStoreInUpload},
	{"SIGKILL during a delete", (*cluster).killInDelete},
}

// linger lets a fault last: mostly until it has been acted on, sometimes only until about then.
func (c *cluster) linger() {
	const noticed = 1200 * time.Millisecond
	c.rest([]time.Duration{0, noticed, noticed}[c.random.IntN(3)], noticed)
}

func (c *cluster) rest(least, spread time.Duration) {
	time.Sleep(least + time.Duration(c.random.Int64N(int64(spread))))
}

func (c *cluster) killNode(node int) {
	c.note("killing node %d", node+1)
	c.nodes[node].Kill()
}

func (c *cluster) kill() {
	node := c.victim("")
	c.killNode(node)
	c.linger()
	c.start(node)
}

func (c *cluster) terminate() {
	node := c.victim("")
	c.note("stopping node %d", node+1)
	c.nodes[node].Terminate()
	c.start(node)
}

func (c *cluster) killAll() {
	victims := slices.DeleteFunc(c.with(""), func(node int) bool { return slices.Contains(c.spared, node) })
	for _, node := range victims {
		c.nodes[node].Signal(syscall.SIGKILL)
	}
	for _, node := range victims {
		c.nodes[node].Wait()
	}
	c.start(victims...)
}

func (c *cluster) killTwo() {
	first := c.victim("broker")
	second := c.victim("", first)
	c.killNode(first)
	c.rest(800*time.Millisecond, time.Second)
	c.killNode(second)
	c.start(first, second)
}

func (c *cluster) killWhileStarting() {
	node := c.victim("")
	for range 2 {
		c.killNode(node)
		c.launch(node)
		c.rest(0, 500*time.Millisecond)
	}
	c.killNode(node)
	c.start(node)
}

func (c *cluster) freeze() { c.freezeNode(c.pick("")) }

// strike is for a node that a fault has not chosen. It kills that, or if it is spared, freezes it for a while.
func (c *cluster) strike(node int) {
	if slices.Contains(c.spared, node) {
		c.freezeNode(node)
	} else {
		c.killNode(node)
	}
}

func (c *cluster) freezeNode(node int) {
	c.note("freezing node %d", node+1)
	c.nodes[node].Signal(syscall.SIGSTOP)
	c.linger()
	c.nodes[node].Signal(syscall.SIGCONT)
}

// partition cuts flows for as long as during takes.
func (c *cluster) partition(isCut func(flow) bool, during func()) {
	c.net.cut(isCut)
	during()
	c.note("healing the network, which held back %d flows", c.net.cut(nil))
}

func touches(node int) func(flow) bool {
	return func(f flow) bool { return f.from == node || f.to == node }
}

func (c *cluster) isolate() {
	node := c.pick("")
	c.note("isolating node %d", node+1)
	c.partition(touches(node), c.linger)
}

func (c *cluster) cutOneWay() {
	node := c.pick("")
	if c.random.IntN(2) == 0 {
		c.note("node %d hears nobody", node+1)
		c.partition(func(f flow) bool { return f.to == node }, c.linger)
	} else {
		c.note("nobody hears node %d", node+1)
		c.partition(func(f flow) bool { return f.from == node }, c.linger)
	}
}

// cutLink parts two nodes that both still reach the others.
func (c *cluster) cutLink() {
	a := c.pick("broker")
	b, bothWays := c.pick("", a), c.random.IntN(2) == 0
	c.note("node %d does not hear node %d (both ways: %t)", b+1, a+1, bothWays)
	c.partition(func(f flow) bool { return f.from == a && f.to == b || bothWays && f.from == b && f.to == a }, c.linger)
}

// closePort is a firewall: the node can call others, and nobody can call it.
func (c *cluster) closePort() {
	node := c.pick("")
	c.note("nobody can call node %d", node+1)
	c.partition(func(f flow) bool { return touches(node)(f) && f.dialer != node }, c.linger)
}

func (c *cluster) cutAll() { c.partition(func(flow) bool { return true }, c.linger) }

func (c *cluster) killWhileCut() {
	isolated := c.pick("")
	killed := c.victim("", isolated)
	c.note("isolating node %d", isolated+1)
	c.partition(touches(isolated), func() {
		c.linger()
		c.killNode(killed)
	})
	c.rest(0, time.Second)
	c.start(killed)
}
