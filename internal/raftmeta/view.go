package raftmeta

import (
	"bytes"
	"cmp"
	"iter"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	// DefaultNamespace holds the topics of clients that name no other.
	DefaultNamespace = "public/default"
	// SystemNamespace holds the coordinators' shards. Clients never see it.
	SystemNamespace = "quire/system"
	// GroupShardsTopic is the system topic whose chains are the group coordinator's shards.
	GroupShardsTopic = "groups"
	// TransactionShardsTopic is the same for the transaction coordinator.
	TransactionShardsTopic = "transactions"
)

// replicatedQuorum is the default write quorum once there are enough bookies for it.
const replicatedQuorum = 3

// Session identifies one run of a node's process.
type Session struct {
	Node  int32
	Token uint64
}

// View is the metadata as of one Raft index. It is immutable and safe for
// concurrent use. Look-ups return nil for what is absent.
type View struct {
	index   uint64
	cluster *metapb.Cluster
	nodes   table[int32, metapb.Node]
	topics  table[metapb.TopicID, metapb.Topic]
	names   table[scopedName, metapb.Topic]
	chains  table[metapb.ChainID, metapb.Chain]
	ledgers table[uint64, metapb.Ledger]
	groups  table[scopedName, metapb.GroupSettings]
	// sizes counts the partitions of each namespace that has any.
	sizes table[string, int]
	accessTables
	schemaTables
	objectTables

	topicsIndex, ownersIndex uint64
}

type scopedName struct{ namespace, name string }

func (a scopedName) less(b scopedName) bool {
	if a.namespace != b.namespace {
		return a.namespace < b.namespace
	}
	return a.name < b.name
}

func emptyView() View {
	return View{
		cluster: &metapb.Cluster{},
		nodes:   newTable[int32, metapb.Node](cmp.Less[int32]),
		topics: newTable[metapb.TopicID, metapb.Topic](func(a, b metapb.TopicID) bool {
			return bytes.Compare(a[:], b[:]) < 0
		}),
		names: newTable[scopedName, metapb.Topic](scopedName.less),
		chains: newTable[metapb.ChainID, metapb.Chain](func(a, b metapb.ChainID) bool {
			if a.Topic != b.Topic {
				return bytes.Compare(a.Topic[:], b.Topic[:]) < 0
			}
			return a.Index < b.Index
		}),
		ledgers: newTable[uint64, metapb.Ledger](cmp.Less[uint64]),
		groups:  newTable[scopedName, metapb.GroupSettings](scopedName.less),
		sizes:   newTable[string, int](cmp.Less[string]),

		accessTables: newAccessTables(),
		schemaTables: newSchemaTables(),
		objectTables: newObjectTables(),
	}
}

// Index returns the Raft index of the last command in the view.
func (v *View) Index() uint64 { return v.index }

// TopicsIndex is the same in two views of a node only if their topics are. It
// spares a search through them after the many commands that concern ledgers.
func (v *View) TopicsIndex() uint64 { return v.topicsIndex }

// OwnersIndex is the same in two views of a node only if their chains, and who
// owns them, are. It spares a search through them after a rollover.
func (v *View) OwnersIndex() uint64 { return v.ownersIndex }

// ClusterID returns the id that clients know the cluster by.
func (v *View) ClusterID() string { return v.cluster.Id }

// Node returns the node with that broker id.
func (v *View) Node(id int32) *metapb.Node { return v.nodes.get(id) }

// Nodes yields the registered nodes, up or down, by id.
func (v *View) Nodes() iter.Seq[*metapb.Node] { return v.nodes.all() }

// NodeOfBookie returns the node that now runs that incarnation of a bookie.
func (v *View) NodeOfBookie(id uint64) *metapb.Node {
	for node := range v.Nodes() {
		if id != 0 && node.Bookie == id {
			return node
		}
	}
	return nil
}

// NodeOfServer returns the node that registered from that Raft server.
func (v *View) NodeOfServer(id string) *metapb.Node {
	for node := range v.Nodes() {
		if node.RaftId == id {
			return node
		}
	}
	return nil
}

// Bookies returns the incarnations of the registered bookies, by node id, in a new slice.
func (v *View) Bookies() []uint64 {
	var bookies []uint64
	for node := range v.Nodes() {
		if node.Bookie != 0 {
			bookies = append(bookies, node.Bookie)
		}
	}
	return bookies
}

// DefaultWriteQuorum returns the write quorum of topics that set none: 1 until
// three bookies have registered, then 3 for good.
func (v *View) DefaultWriteQuorum() int32 {
	if v.cluster.Replicated {
		return replicatedQuorum
	}
	return 1
}

// WriteQuorum resolves the write quorum that a topic stores, in which 0 follows the cluster.
func (v *View) WriteQuorum(stored int32) int32 { return cmp.Or(stored, v.DefaultWriteQuorum()) }

// Topic returns the topic with that id.
func (v *View) Topic(id metapb.TopicID) *metapb.Topic { return v.topics.get(id) }

// TopicByName returns the topic that now has that name. For an alias, that is a
// copy of the record with the alias's namespace and name.
func (v *View) TopicByName(namespace, name string) *metapb.Topic {
	return v.names.get(scopedName{namespace, name})
}

// Topics yields a namespace's topics by name, with aliases as TopicByName gives them.
func (v *View) Topics(namespace string) iter.Seq[*metapb.Topic] {
	return v.names.span(scopedName{namespace: namespace}, func(n scopedName) bool { return n.namespace == namespace })
}

// Chain returns one partition's or shard's chain.
func (v *View) Chain(id metapb.ChainID) *metapb.Chain { return v.chains.get(id) }

// ChainsOf yields a topic's chains by index.
func (v *View) ChainsOf(id metapb.TopicID) iter.Seq[*metapb.Chain] {
	return v.chains.span(metapb.ChainID{Topic: id}, func(c metapb.ChainID) bool { return c.Topic == id })
}

// Chains yields all chains, those of one topic together and by index.
func (v *View) Chains() iter.Seq[*metapb.Chain] { return v.chains.all() }

// Ledger returns the ledger with that id.
func (v *View) Ledger(id uint64) *metapb.Ledger { return v.ledgers.get(id) }

// Owns reports whether the chain, which may be nil, belongs to the session's
// node, and that node has not started again since.
func (v *View) Owns(session Session, chain *metapb.Chain) bool {
	if chain == nil || chain.Owner != session.Node {
		return false
	}
	node := v.Node(session.Node)
	return node != nil && node.Session == session.Token
}

// Released reports whether it is a committed fact that the bookie need not
// keep the ledger: it was removed, or is closed and does not name that bookie.
// A ledger that this view cannot know of is not released, nor one that a restore keeps.
func (v *View) Released(ledger, bookie uint64) bool {
	if v.kept(ledger) {
		return false
	}
	stored := v.Ledger(ledger)
	if stored == nil {
		return v.issued(ledger)
	}
	return stored.State == metapb.Ledger_CLOSED && !stored.Names(bookie)
}

// issued reports whether the ledger id will not be given out from now on.
func (v *View) issued(ledger uint64) bool { return ledger != 0 && ledger < v.cluster.NextLedgerId }
