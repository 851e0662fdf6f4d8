package assess

import (
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// maxOffloadWarnings bounds those about single partitions.
const maxOffloadWarnings = 8

// OffloadBound returns the ledger id below which a topic's latest offload moves everything, or 0 if there was none.
func OffloadBound(topic *metapb.Topic, evict bool) uint64 {
	if evict {
		return topic.EvictBefore
	}
	return topic.OffloadBefore
}

// Offload returns how far a topic's latest offload has come, and the chains that it waits for.
func Offload(view *raftmeta.View, topic *metapb.Topic, evict bool) (_ *adminpb.Offload, waiting []*metapb.Chain) {
	o, bound := &adminpb.Offload{Namespace: topic.Namespace, Topic: topic.Name, Evict: evict}, OffloadBound(topic, evict)
	for chain := range view.ChainsOf(topic.ID()) {
		leftBefore := o.LedgersLeft
		for _, id := range chain.Ledgers {
			l := view.Ledger(id)
			// A last ledger stays on the bookies, and is followed by a new one only if it has records.
			if id >= bound || id == chain.LastLedger() && l.End != nil && l.End.Bytes == 0 {
				continue
			}
			o.Ledgers, o.Bytes = o.Ledgers+1, o.Bytes+l.End.GetBytes()
			if l.Offload != nil {
				o.UploadedBytes += l.End.Bytes
			}
			if l.Evicted() {
				o.EvictedBytes += l.End.Bytes
			} else if evict || l.Offload == nil {
				o.LedgersLeft++
			}
		}
		if o.LedgersLeft > leftBefore {
			waiting = append(waiting, chain)
		}
	}
	o.Done = len(waiting) == 0
	return o, waiting
}

// OffloadWarnings returns what holds up the uploads of these chains.
func (c *Cluster) OffloadWarnings(waiting []*metapb.Chain, withCauses bool) []string {
	var warnings, ofChains []string
	if c.Leader == nil {
		warnings = append(warnings, "nothing moves while the metadata has no leader")
	}
	cause := func(text string) string {
		if withCauses {
			return text
		}
		return "an operator can see why with quire cluster status"
	}
	troubles := c.troubles()
	for _, chain := range waiting {
		switch owner, tiers := c.View.Node(chain.Owner), c.Reports[chain.Owner].GetTiers(); {
		case !c.up(owner):
			warnings = union(warnings, c.absence(owner))
		case tiers == nil:
			warnings = union(warnings, fmt.Sprintf("node %d has no --offload-url, so its partitions wait", owner.Id))
		case tiers.Failure != "":
			warnings = union(warnings, fmt.Sprintf("the uploads of node %d fail, and are retried: %s", owner.Id, cause(tiers.Failure)))
		}
		own := troubles[chain.ID()]
		if i := slices.IndexFunc(own, (*adminpb.Trouble).GetOffline); i >= 0 && len(ofChains) < maxOffloadWarnings {
			ofChains = append(ofChains, fmt.Sprintf("partition %d cannot be read in full: %s", chain.Index, cause(own[i].Reason)))
		}
	}
	return append(warnings, ofChains...)
}
