// Package assess judges a cluster from its metadata and its nodes' reports:
// what is offline, what lacks copies, and what stopping or removing a node
// would do. It has no clock or I/O.
package assess

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// The states of a bookie's disk.
const (
	DiskOK     = "ok"
	DiskFull   = "full"
	DiskFailed = "failed"
)

// Cluster is all that is known of a cluster at one moment.
type Cluster struct {
	View   *raftmeta.View
	Voters []raftmeta.Voter
	// Leader is nil if the metadata has none.
	Leader *metapb.Node
	// Reports has an entry for each node that answered.
	Reports map[int32]*adminpb.ReportResponse
	// MinAcks returns a topic's min.insync.replicas.
	MinAcks func(*metapb.Topic) int

	// trusted is a node whose answer counts though it is marked down, or nil.
	trusted *metapb.Node
}

// state trusts an answer over the metadata where no leader keeps that up to date.
func (c *Cluster) state(node *metapb.Node) string {
	answered := c.Reports[node.Id] != nil
	switch {
	case node.Down && (c.Leader != nil && node != c.trusted || !answered):
		return "down"
	case !answered:
		return "unreachable"
	case node.Stopping:
		return "stopping"
	default:
		return "up"
	}
}

// up reports whether the node, which may be nil, can be counted on.
func (c *Cluster) up(node *metapb.Node) bool { return node != nil && c.state(node) == "up" }

// writable reports whether the node has a bookie that takes writes.
func (c *Cluster) writable(node *metapb.Node) bool {
	return c.up(node) && c.Reports[node.Id].Disk == DiskOK
}

func (c *Cluster) count(suits func(*metapb.Node) bool) int {
	n := 0
	for node := range c.View.Nodes() {
		if suits(node) {
			n++
		}
	}
	return n
}

func (c *Cluster) votes(node *metapb.Node) bool {
	return slices.Contains(c.Voters, raftmeta.Voter{RaftID: node.RaftId, Voting: true})
}

// voters returns how many servers have a vote, and how many of them are up.
func (c *Cluster) voters() (all, up int) {
	for _, voter := range c.Voters {
		if voter.Voting {
			all++
		}
	}
	return all, c.count(func(n *metapb.Node) bool { return c.votes(n) && c.up(n) })
}

// quorums returns the Qw and Qa of the topic's next ledger.
func (c *Cluster) quorums(topic *metapb.Topic) (write, ack int) {
	write = int(c.View.WriteQuorum(topic.WriteQuorum))
	return write, min(max(c.MinAcks(topic), majority(write)), write)
}

// topics returns the clients' topics by namespace and name, and then the coordinators'.
func (c *Cluster) topics() (all []*metapb.Topic) {
	for namespace := range c.View.Namespaces("") {
		all = slices.AppendSeq(all, c.View.OwnTopics(namespace.Name))
	}
	return slices.AppendSeq(all, c.View.Topics(raftmeta.SystemNamespace))
}

func majority(n int) int { return n/2 + 1 }

func isCoordinator(topic *metapb.Topic) bool { return topic.Namespace == raftmeta.SystemNamespace }

func topicName(topic *metapb.Topic) string {
	if isCoordinator(topic) {
		return "the " + topic.Name + " coordinator"
	}
	return "topic " + fullName(topic)
}

// fullName leaves out the default namespace.
func fullName(topic *metapb.Topic) string {
	if topic.Namespace == raftmeta.DefaultNamespace {
		return topic.Name
	}
	return topic.Namespace + "/" + topic.Name
}

// ChainName names a partition or a shard in a sentence.
func ChainName(topic *metapb.Topic, index int32) string {
	if isCoordinator(topic) {
		return fmt.Sprintf("shard %d of the %s coordinator", index, topic.Name)
	}
	return fullName(topic) + "/" + strconv.Itoa(int(index))
}

// absences says why these bookies cannot be counted on.
func (c *Cluster) absences(bookies []uint64) string {
	var reasons []string
	for _, bookie := range bookies {
		if node := c.View.NodeOfBookie(bookie); node == nil {
			reasons = append(reasons, "a disk was wiped or replaced")
		} else {
			reasons = append(reasons, c.absence(node))
		}
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), ", ")
}

func (c *Cluster) absence(node *metapb.Node) string {
	if c.up(node) {
		return fmt.Sprintf("node %d has a %s disk", node.Id, c.Reports[node.Id].Disk)
	}
	return fmt.Sprintf("node %d is %s", node.Id, c.state(node))
}
