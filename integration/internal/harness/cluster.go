package harness

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

// AllRoles is the --roles of a node that does everything.
const AllRoles = "broker,bookie,meta"

// ClusterOptions describe a cluster. The zero value is three nodes with all roles.
type ClusterOptions struct {
	// Roles has each node's --roles. Node i gets the id i+1.
	Roles []string
	// Args are flags for every node, those added later too.
	Args []string
	// NodeArgs, if set, returns more flags for node i.
	NodeArgs func(i int) []string
	// Advertise, if set, returns the address at which the others reach the
	// cluster port of node i, such as a proxy's.
	Advertise func(i int, listen string) string
}

// Cluster is several nodes, each in a process of its own.
type Cluster struct {
	Nodes []*Process

	tb      testing.TB
	options ClusterOptions
	join    []string
}

// StartCluster forms a cluster, and waits until every node is ready.
func StartCluster(tb testing.TB, options ClusterOptions) *Cluster {
	tb.Helper()
	if options.Roles == nil {
		options.Roles = slices.Repeat([]string{AllRoles}, 3)
	}
	c := &Cluster{tb: tb, options: options}
	var voters []*Process
	for i, roles := range options.Roles {
		p, advertised := c.newNode("--roles", roles, "--node-id", strconv.Itoa(i+1))
		if strings.Contains(roles, "meta") {
			voters, c.join = append(voters, p), append(c.join, advertised)
		}
	}
	for _, p := range voters {
		p.AddArgs("--bootstrap-expect", strconv.Itoa(len(voters)))
	}
	for _, p := range c.Nodes {
		p.AddArgs("--join", strings.Join(c.join, ","))
	}
	c.StartAll()
	return c
}

func (c *Cluster) newNode(args ...string) (p *Process, advertised string) {
	i := len(c.Nodes)
	p = NewProcess(c.tb, slices.Concat(c.options.Args, args)...)
	c.Nodes, advertised = append(c.Nodes, p), p.ClusterAddr()
	if c.options.NodeArgs != nil {
		p.AddArgs(c.options.NodeArgs(i)...)
	}
	if c.options.Advertise != nil {
		advertised = c.options.Advertise(i, p.ClusterAddr())
		p.AddArgs("--cluster-advertise", advertised)
	}
	return p, advertised
}

// Add has one more node join, and waits until it is ready. Unless args say
// otherwise it has all roles, and the cluster gives it an id.
func (c *Cluster) Add(args ...string) *Process {
	c.tb.Helper()
	p, _ := c.newNode(slices.Concat(args, []string{"--join", strings.Join(c.join, ",")})...)
	p.Restart()
	return p
}

// StartAll runs every node that is not running, all at once, as they may need
// each other for a quorum, and waits until they are ready.
func (c *Cluster) StartAll() {
	c.tb.Helper()
	for _, p := range c.Nodes {
		if p.Command == nil || p.Exited() {
			p.Launch()
		}
	}
	for _, p := range c.Nodes {
		p.Await()
	}
}

// Node returns the node with that id, or nil.
func (c *Cluster) Node(id int32) *Process {
	if i := slices.IndexFunc(c.Nodes, func(p *Process) bool { return p.ID() == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Addrs returns the Kafka addresses of the brokers.
func (c *Cluster) Addrs() (addrs []string) {
	for _, p := range c.Nodes {
		if p.Addr() != "" {
			addrs = append(addrs, p.Addr())
		}
	}
	return addrs
}
