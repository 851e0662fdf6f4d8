package assess

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// CheckCounts returns why the others cannot count on a node that has started, or nil. It needs only View and Voters.
func (c *Cluster) CheckCounts(node *metapb.Node) error {
	switch {
	case node == nil:
		return errors.New("it has been removed from the cluster")
	case node.Down:
		return errors.New("it is still marked down")
	case node.Meta && !node.Decommissioning && !c.votes(node):
		return errors.New("it has yet to get its vote")
	}
	return nil
}

// Repairers returns the brokers that can say what a bookie lacks, or an error while chains are on their way to one.
// With no broker to take them, nothing is written or repaired, and so there is nothing to wait for.
func Repairers(view *raftmeta.View) (brokers []*metapb.Node, err error) {
	takesChains := false
	for node := range view.Nodes() {
		if node.Broker && !node.Down {
			brokers = append(brokers, node)
			takesChains = takesChains || !node.Stopping && !node.CutOff
		}
	}
	for chain := range view.Chains() {
		if owner := view.Node(chain.Owner); takesChains && len(chain.Ledgers) > 0 && (owner.GetDown() || !owner.GetBroker()) {
			return nil, fmt.Errorf("the partitions of node %d have yet to move", chain.Owner)
		}
	}
	return brokers, nil
}

// Moved reports whether a chain has had another owner between two views. Both may then have left it out of their answers.
func Moved(before, after *raftmeta.View) bool {
	for chain := range before.Chains() {
		if now := after.Chain(chain.ID()); now != nil && now.Epoch != chain.Epoch && len(now.Ledgers) > 0 {
			return true
		}
	}
	return false
}

// NewestLedger returns the highest id in any chain.
func NewestLedger(view *raftmeta.View) (newest uint64) {
	for chain := range view.Chains() {
		for _, id := range chain.Ledgers {
			newest = max(newest, id)
		}
	}
	return newest
}
