package assess

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// OpenLedgers is what their writers have told of ledgers that are not closed, by id.
type OpenLedgers map[uint64]*adminpb.OpenLedger

// BytesOf totals one copy of a chain's ledgers, and reports whether the size of each is known.
func (open OpenLedgers) BytesOf(view *raftmeta.View, chain *metapb.Chain) (bytes int64, whole bool) {
	whole = true
	for _, id := range chain.Ledgers {
		if end := view.Ledger(id).End; end != nil {
			bytes += end.Bytes
		} else {
			bytes, whole = bytes+open[id].GetBytes(), open[id] != nil
		}
	}
	return bytes, whole
}

// OwnerOf returns the id of the chain's owner, or nil if that is down or no broker.
func OwnerOf(view *raftmeta.View, chain *metapb.Chain) *int32 {
	if owner := view.Node(chain.Owner); !owner.GetBroker() || owner.Down {
		return nil
	}
	return new(chain.Owner)
}

// Layout shows where ledgers lie. It judges them with the functions that Status judges chains with.
type Layout struct {
	survey    survey
	open      OpenLedgers
	objectKey func(object uint64) string
}

// Layout does not visit the cluster's chains, and so costs the same however many there are.
func (c *Cluster) Layout(open OpenLedgers, objectKey func(object uint64) string) *Layout {
	return &Layout{survey{Cluster: c, live: c.liveBookies(), troubles: c.troubles(), writers: c.count(c.writable)}, open, objectKey}
}

// Bookies returns all the cluster's, by node.
func (l *Layout) Bookies() (all []*adminpb.LedgerBookie) {
	for node := range l.survey.View.Nodes() {
		if node.Bookie != 0 {
			all = append(all, &adminpb.LedgerBookie{Node: node.Id, Rack: node.Rack, Down: !l.survey.up(node)})
		}
	}
	return all
}

// Chain describes a chain with its newest ledgers, or the newest that end by upTo.
func (l *Layout) Chain(chain *metapb.Chain, upTo *int64, limit int) *adminpb.Chain {
	s := &l.survey
	write, ack := s.quorums(s.View.Topic(chain.ID().Topic))
	state := s.copiesOf(chain, s.live, write)
	described := &adminpb.Chain{
		Partition: chain.Index, Owner: OwnerOf(s.View, chain),
		Offline: s.whyOffline(chain, state, s.whyUnwritable(ack)), UnderReplicated: s.whyUnderReplicated(chain, state),
	}
	ids := chain.Ledgers
	endOf := func(i int) *metapb.LedgerEnd { return s.View.Ledger(ids[i]).End }
	if upTo != nil {
		ids = ids[:sort.Search(len(ids), func(i int) bool { return endOf(i) == nil || endOf(i).Position > *upTo })]
	}
	first := max(len(ids)-limit, 0)
	// An offset cannot tell an empty ledger from the one before it, so a page never parts them.
	for first > 0 && endOf(first) != nil && endOf(first).Position == endOf(first-1).Position {
		first--
	}
	if first > 0 {
		described.Omitted, described.Older = int32(first), new(endOf(first-1).Position)
	}
	for _, id := range ids[first:] {
		described.Ledgers = append(described.Ledgers, l.Ledger(s.View.Ledger(id)))
	}
	return described
}

// Ledger describes one.
func (l *Layout) Ledger(record *metapb.Ledger) *adminpb.Ledger {
	topic := l.survey.View.Topic(record.Chain().Topic)
	described := &adminpb.Ledger{
		Id: record.Id, Topic: topic.Name, Partition: record.Index, Coordinator: isCoordinator(topic), Compacted: record.Compacted,
		State: strings.ToLower(record.State.String()), Start: record.FirstPosition(), Tier: "bookies",
		EnsembleSize: int32(len(record.LastFragment().Ensemble)), WriteQuorum: record.WriteQuorum, AckQuorum: record.AckQuorum,
	}
	if !described.Coordinator {
		described.Namespace = topic.Namespace
	}
	if end := record.End; end != nil {
		described.End, described.Bytes = new(end.Position), end.Bytes
		if end.ClosedAtMs > 0 {
			described.ClosedMs = new(end.ClosedAtMs)
		}
	} else if told := l.open[record.Id]; told != nil {
		described.End, described.Bytes, described.CreatedMs = new(told.End), told.Bytes, told.CreatedMs
	}
	if record.Offload != nil {
		described.Tier, described.Object = "both", l.objectKey(record.Offload.Object)
	}
	write, _ := l.survey.quorums(topic)
	described.Health, described.Reason = l.health(record, write)
	if record.Evicted() {
		described.Tier = "object_store"
		return described
	}
	for _, fragment := range record.Fragments {
		described.Fragments = append(described.Fragments, l.fragment(record, fragment, write))
	}
	return described
}

// health judges a ledger as Status would a chain that had no other.
func (l *Layout) health(record *metapb.Ledger, writeQuorum int) (health, reason string) {
	s, id := l.survey, record.Chain()
	whole := s.View.Chain(id)
	alone := &metapb.Chain{TopicId: whole.TopicId, Index: whole.Index, Owner: whole.Owner, Epoch: whole.Epoch, Epochs: whole.Epochs, Ledgers: []uint64{record.Id}}
	s.troubles = map[metapb.ChainID][]*adminpb.Trouble{
		id: slices.DeleteFunc(slices.Clone(s.troubles[id]), func(t *adminpb.Trouble) bool { return t.Ledger != record.Id }),
	}
	state := s.copiesOf(alone, s.live, writeQuorum)
	unavailable := cmp.Or(strings.Join(s.whyUnreadable(alone, state, ""), "; "), strings.Join(s.reported(alone, true), "; "))
	switch short := s.whyUnderReplicated(alone, state); {
	case unavailable != "":
		return "unavailable", unavailable
	case slices.ContainsFunc(record.Targets, func(bookie uint64) bool { return s.live[bookie] != nil }):
		return "repairing", cmp.Or(short, "its copies are moving to other bookies")
	case short != "":
		return "short", short
	}
	return "ok", ""
}

func (l *Layout) fragment(record *metapb.Ledger, fragment *metapb.Fragment, writeQuorum int) *adminpb.Fragment {
	described := &adminpb.Fragment{FirstEntry: fragment.FirstEntry, FirstOffset: fragment.FirstPosition}
	// The metadata names a ledger's targets, and not the fragments that they are for.
	needsRepair := len(record.Fragments) == 1 || record.Short || int(record.WriteQuorum) != writeQuorum
	for _, bookie := range fragment.Ensemble {
		node, state := l.survey.View.NodeOfBookie(bookie), "ok"
		switch {
		case node == nil:
			state = "lost"
		case l.survey.live[bookie] == nil:
			state = "down"
		case slices.Contains(l.open[record.Id].GetMissed(), bookie):
			state = "incomplete"
		}
		needsRepair = needsRepair || state != "ok" || node.Decommissioning
		described.Copies = append(described.Copies, describeCopy(bookie, node, state))
	}
	for _, bookie := range record.Targets {
		if node := l.survey.live[bookie]; needsRepair && node != nil && !slices.Contains(fragment.Ensemble, bookie) {
			described.Copies = append(described.Copies, describeCopy(bookie, node, "filling"))
		}
	}
	return described
}

func describeCopy(bookie uint64, node *metapb.Node, state string) *adminpb.Copy {
	described := &adminpb.Copy{Bookie: fmt.Sprintf("%016x", bookie), State: state}
	if node != nil {
		described.Node = new(node.Id)
	}
	return described
}
