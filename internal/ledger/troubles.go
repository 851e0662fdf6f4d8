package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Trouble is something wrong with a chain that only its owner knows.
type Trouble struct {
	Chain metapb.ChainID
	// Ledger is the one that it lies in, or 0 if the chain has none.
	Ledger uint64
	// Offline says that the chain can be neither read nor written.
	Offline bool
	// Unreadable says that some of its entries have no good copy within reach.
	Unreadable bool
	// InObject says that they are in the object store.
	InObject bool
	// Reason is one line for an operator.
	Reason string
}

// Troubles returns the worst trouble of each chain that this broker owns, in order of chain.
func (c *Client) Troubles() []Trouble {
	view := c.meta.View()
	worst := map[metapb.ChainID]Trouble{}
	for _, found := range [][]Trouble{c.laggingMembers(view), c.repairs.unreadable(view), c.damagedObjects(view), c.offlineChains(view)} {
		for _, t := range found {
			if view.Owns(c.session, view.Chain(t.Chain)) {
				worst[t.Chain] = t
			}
		}
	}
	return slices.SortedFunc(maps.Values(worst), func(a, b Trouble) int {
		return cmp.Or(bytes.Compare(a.Chain.Topic[:], b.Chain.Topic[:]), cmp.Compare(a.Chain.Index, b.Chain.Index))
	})
}

// laggingMembers leaves out the members that the metadata shows to be down or gone,
// and those that were replaced before any of their entries was confirmed.
func (c *Client) laggingMembers(view *raftmeta.View) (troubles []Trouble) {
	for _, chain := range c.held.all() {
		record := view.Chain(chain.id)
		if record == nil {
			continue
		}
		state, _ := chain.writing(record.LastLedger())
		for _, id := range state.missed {
			if node := view.NodeOfBookie(id); node != nil && !node.Down && view.Ledger(state.record.Id).Names(id) {
				troubles = append(troubles, Trouble{
					Chain: chain.id, Ledger: state.record.Id, Reason: fmt.Sprintf("node %d lacks entries of the open ledger %d", node.Id, state.record.Id),
				})
			}
		}
	}
	return troubles
}

func (r *repairer) unreadable(view *raftmeta.View) (troubles []Trouble) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, k := range r.cases {
		if l := view.Ledger(id); l != nil && l.Offload == nil && k.trouble != "" {
			troubles = append(troubles, Trouble{Chain: l.Chain(), Ledger: id, Unreadable: true, Reason: k.trouble})
		}
	}
	slices.SortFunc(troubles, func(a, b Trouble) int { return cmp.Compare(a.Reason, b.Reason) })
	return troubles
}

func (c *Client) offlineChains(view *raftmeta.View) (troubles []Trouble) {
	c.held.mu.Lock()
	maps.DeleteFunc(c.held.offline, func(id metapb.ChainID, f loadFailure) bool {
		record := view.Chain(id)
		return record == nil || record.Epoch > f.epoch
	})
	offline := maps.Clone(c.held.offline)
	c.held.mu.Unlock()
	for id, failure := range offline {
		reason := strings.ReplaceAll(failure.err.Error(), "\n", "; ")
		reason = strings.ReplaceAll(reason, ErrUnavailable.Error()+": ", "")
		if last := view.Ledger(view.Chain(id).LastLedger()); last != nil {
			reason += c.absentees(last)
		}
		troubles = append(troubles, Trouble{Chain: id, Ledger: view.Chain(id).LastLedger(), Offline: true, Reason: reason})
	}
	return troubles
}

// absentees describes the members of a ledger that cannot help, as the tail of a sentence.
func (c *Client) absentees(l *metapb.Ledger) string {
	var tail strings.Builder
	view := c.meta.View()
	for _, id := range repair.Named(l) {
		switch node, bookie := view.NodeOfBookie(id), c.bookies(id); {
		case node == nil:
			fmt.Fprintf(&tail, "; bookie %016x is gone, as its disk was wiped or replaced", id)
		case node.Down:
			fmt.Fprintf(&tail, "; node %d is down", node.Id)
		case bookie == nil:
			fmt.Fprintf(&tail, "; node %d cannot be reached", node.Id)
		case bookie.FreeBytes() == entry.DiskFailed:
			fmt.Fprintf(&tail, "; the disk of node %d has failed", node.Id)
		}
	}
	return tail.String()
}

func (c *Client) damagedObjects(view *raftmeta.View) (troubles []Trouble) {
	if c.objects == nil {
		return nil
	}
	for _, d := range c.objects.damages() {
		if stillIn(view, d) {
			l := view.Ledger(d.Ledger)
			troubles = append(troubles, Trouble{Chain: l.Chain(), Ledger: l.Id, Unreadable: true, InObject: true, Reason: c.objects.describeDamage(l, d)})
		}
	}
	return troubles
}
