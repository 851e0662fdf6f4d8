package machine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// GroupID names a group. Equal names in two namespaces are two groups.
type GroupID struct {
	Namespace string
	Name      string
	// Incarnation is the namespace's, so that a deleted one's groups pass to no successor. The coordinator sets it.
	Incarnation uint64
}

func (id GroupID) String() string { return id.Namespace + "/" + id.Name }

// group is what all group protocols share: subscriptions, and the bookkeeping
// of writes and deadlines. Membership is the protocol's own business.
type group struct {
	id GroupID

	// Applied state. stored is nil until the group's first record, and after its last.
	// It is blank while there is a storedConsumer.
	stored         *grouppb.ClassicGeneration
	storedConsumer *storedConsumer
	subscriptions  map[metapb.TopicID]subscription
	pending        pendingCursors

	// Live state. The group is classic unless it has a consumer; then classic is blank.
	classic  classic
	consumer *consumer

	// writes counts the records in flight. They keep the group in the shard.
	writes int
	// alarm is no later than the group's earliest deadline, or zero if it has none.
	alarm      time.Time
	alarmIndex int
	weight     weight
}

// membership is what the rest of the machine needs of a group protocol.
type membership interface {
	empty() bool
	epoch() int32
	// summary leaves the group's id to the caller.
	summary() Summary
	// readers returns the members, with the partitions that each consumes.
	readers(topics Catalog, namespace string) []reader
	// subscribed tells which topics the members read, or why that cannot be known.
	subscribed() (func(topic string) bool, error)
	// usage tells expiry which topics' cursors are in use, and since when the
	// others have not been (0 if their commit times count).
	usage() (inUse func(topic string) bool, idleSinceMs int64)
	// admitCommit lets a commit through unless another member may own its partitions by now.
	admitCommit(s *step, g *group, in *Commit, transactional bool) error
	// tick acts on the deadlines that have passed, and sets the alarm for the next.
	tick(s *step, g *group)
}

func (g *group) membership() membership {
	if g.consumer != nil {
		return g.consumer
	}
	return &g.classic
}

// ensureGroup returns the group, new if need be. A step that calls it must settle the group.
func (m *Machine) ensureGroup(id GroupID) *group {
	g := m.groups[id]
	if g == nil {
		g = &group{id: id}
		m.groups[id] = g
	}
	return g
}

// markStored makes a group exist that a commit has reached before any member.
func (g *group) markStored() {
	if g.stored == nil {
		g.stored = &grouppb.ClassicGeneration{}
	}
}

// settle brings an idle, empty group into line with its records, and forgets
// it if they say that it does not exist.
func (m *Machine) settle(g *group) {
	c := &g.classic
	if g.writes > 0 || !g.membership().empty() || c.unsaved {
		return
	}
	c.adoptHeader(g.stored)
	switch {
	case g.storedConsumer == nil || len(c.invited) > 0:
		g.consumer = nil
	case g.consumer == nil:
		g.consumer = g.storedConsumer.live()
	}
	if g.stored == nil && len(c.invited) == 0 {
		m.clearAlarm(g)
		m.setWeight(g, weight{})
		delete(m.groups, g.id)
	}
}

// sortedGroups gives walks over the shard an order, so that a seed replays.
func (m *Machine) sortedGroups() []*group {
	return slices.SortedFunc(maps.Values(m.groups), func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.id.Namespace, b.id.Namespace), cmp.Compare(a.id.Name, b.id.Name), cmp.Compare(a.id.Incarnation, b.id.Incarnation))
	})
}
