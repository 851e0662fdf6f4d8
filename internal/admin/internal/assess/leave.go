package assess

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// CheckDrain returns why the node's chains would have nowhere to go, or nil.
func (c *Cluster) CheckDrain(node *metapb.Node) error {
	takes := func(n *metapb.Node) bool { return n.Id != node.Id && n.Broker && !n.Draining && c.up(n) }
	if node.Broker && c.count(takes) == 0 {
		return errors.New("no other broker could take its partitions: start or undrain one first")
	}
	return nil
}

// CheckDecommission returns why the cluster cannot do without the node, or nil.
// Nodes that are being decommissioned count as gone.
func (c *Cluster) CheckDecommission(node *metapb.Node) error {
	stays := func(n *metapb.Node) bool { return n.Id != node.Id && !n.Decommissioning }
	if node.Bookie != 0 {
		// Bookies that are down cannot replace a live one. To let a dead one go costs nothing.
		left := c.count(func(n *metapb.Node) bool { return stays(n) && n.Bookie != 0 && !n.Draining && (c.up(n) || !c.up(node)) })
		if err := c.checkBookies(left); err != nil {
			return err
		}
	}
	if c.votes(node) {
		voters, _ := c.voters()
		voters -= c.count(func(n *metapb.Node) bool { return c.votes(n) && !stays(n) })
		switch up := c.count(func(n *metapb.Node) bool { return c.votes(n) && stays(n) && c.up(n) }); {
		case voters == 0:
			return errors.New("it is the metadata's last voter: add a node with the meta role first")
		case up < majority(voters):
			return fmt.Errorf("the metadata would need %d of %s, and have %d: bring back or decommission the voters that are down first",
				majority(voters), counted(voters, "voter"), up)
		}
	}
	return c.CheckDrain(node)
}

func (c *Cluster) checkBookies(left int) error {
	for _, topic := range c.topics() {
		if write, _ := c.quorums(topic); write > left {
			cure := "add a bookie first"
			if !isCoordinator(topic) && write > 1 {
				cure += ", or lower its quire.write.quorum"
			}
			return fmt.Errorf("that would leave %s in service, and %s has a write quorum of %d: %s", counted(left, "bookie"), topicName(topic), write, cure)
		}
	}
	return nil
}

// Warnings returns what stands in the way of the node's drain or decommission,
// and what its end will cost.
func (c *Cluster) Warnings(node *metapb.Node) []string {
	var warnings []string
	if c.Leader == nil {
		warnings = append(warnings, "nothing moves while the metadata has no leader")
	}
	check := c.CheckDrain
	if node.Decommissioning {
		check = c.CheckDecommission
	}
	if err := check(node); err != nil && node.Draining {
		warnings = append(warnings, err.Error())
	}
	if !node.Decommissioning {
		return warnings
	}
	if stranded := c.stranded(node); stranded.n > 0 {
		warnings = append(warnings, fmt.Sprintf("records of %s have no live copy to repair from: "+
			"start the node again, or give them up with quire partition recover", &stranded))
	}
	if voters, _ := c.voters(); c.votes(node) && voters <= 3 {
		warnings = append(warnings, fmt.Sprintf("with %s left, the metadata will not survive the loss of one", counted(voters-1, "voter")))
	}
	return warnings
}

// stranded counts the chains that have entries on this node and on no live one.
func (c *Cluster) stranded(node *metapb.Node) (stranded tally) {
	if node.Bookie == 0 || c.up(node) {
		return stranded
	}
	live := c.liveBookies()
	for _, topic := range c.topics() {
		for chain := range c.View.ChainsOf(topic.ID()) {
			if state := c.copiesOf(chain, live, 1); state.unreadable && slices.Contains(state.absent, node.Bookie) {
				stranded.add(func() string { return ChainName(topic, chain.Index) })
			}
		}
	}
	return stranded
}

// Holdings returns what the node with that id still has.
func Holdings(view *raftmeta.View, id int32) *adminpb.Progress {
	node := view.Node(id)
	if node == nil {
		return &adminpb.Progress{Id: id, Removed: true}
	}
	progress := &adminpb.Progress{Id: id, Draining: node.Draining, Decommissioning: node.Decommissioning}
	for chain := range view.Chains() {
		if chain.Owner == id {
			progress.Owned++
		}
		for _, ledgerID := range chain.Ledgers {
			if ledger := view.Ledger(ledgerID); ledger.Names(node.Bookie) {
				progress.Ledgers++
				progress.Bytes += ledger.End.GetBytes() * int64(ledger.WriteQuorum) / int64(len(ledger.Fragments[0].Ensemble))
			}
		}
	}
	return progress
}
