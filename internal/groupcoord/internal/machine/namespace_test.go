package machine

import (
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

// tenancy is a catalog whose topics are all another namespace's, and shared with billing's under their names in it.
type tenancy struct {
	catalog
	namespace metapb.Namespace
}

func (*tenancy) Topic(id metapb.TopicID) *metapb.Topic {
	return &metapb.Topic{Namespace: "acme/prod", Id: id[:], Name: "secret", Partitions: 4}
}

func (c *tenancy) Namespace(string) *metapb.Namespace { return &c.namespace }

func newSharingWorld(t *testing.T) (*world, *tenancy) {
	w := newWorld(t)
	c := &tenancy{catalog: w.topics}
	w.adjust = func(env *Env) { env.Topics = c }
	return w, c
}

func TestAGroupKnowsASharedTopicOnlyByItsAlias(t *testing.T) {
	w, c := newSharingWorld(t)
	a := newModern("a")
	w.beat(a, a.enter())
	w.wantTold(a, 2, ofOrders(0, 1, 2, 3))
	w.got(w.ask(a.commit(orders, 1)), nil)
	equal(t, "the name", w.m.Subscriptions(billing, c)[0].TopicName, "orders")
	equal(t, "deleting a cursor", w.got(w.ask(DeleteCursors{Group: billing, Partitions: ofOrders(0)}), nil).Each, []error{ErrSubscribed})
	w.got(w.ask(Seek{Group: billing, Intent: AsOperator, Cursors: a.commit(orders, 0).Cursors}), ErrSubscribed)
	for range 2 * retention / sessionTimeout {
		w.advance(sessionTimeout / 2)
		w.beat(a, a.ack())
	}
	w.event(Expire{})
	w.wantOffset(orders, 1)
}

func TestAClassicMemberOfAConsumerGroupIsToldTheAlias(t *testing.T) {
	w, _ := newSharingWorld(t)
	var old peer
	w.mix(&old, newModern("m"))
	w.joined(&old, w.ask(old.joinOwning(0, 1)))
	told, _ := readAssignment(w.got(w.ask(old.sync(nil)), nil).Synced.Assignment)
	equal(t, "the topic", told.partitions[0].topic, "orders")
}

func TestAGroupOfAnotherNamespaceNeitherHoldsDataNorIsEvicted(t *testing.T) {
	w, c := newSharingWorld(t)
	w.holdsData = true
	w.ask(outsider.commit(orders, 1))
	slowest := make(map[Partition]GroupCursor)
	w.m.Slowest([]*metapb.Topic{c.Topic(orders)}, true, slowest)
	equal(t, "the cursors that count", len(slowest), 0)
	equal(t, "those evicted", w.got(w.ask(Evict{Partition: ordersZero, To: 9}), nil).Evicted, nil)
	w.wantOffset(orders, 1)

	w.advance(retention)
	w.event(Expire{})
	w.wantOffset(orders, -1)
}

func TestAWithdrawnShareIsRevokedAndHiddenAndItsCursorsWaitOutTheirTime(t *testing.T) {
	w, c := newSharingWorld(t)
	a := newModern("a")
	w.beat(a, a.enter())
	w.got(w.ask(a.commit(orders, 1)), nil)
	delete(w.topics, orders)
	equal(t, "the subscriptions", w.m.Subscriptions(billing, c), nil)
	overview, _ := w.m.Overview(w.env(), billing, true)
	equal(t, "those in the overview", len(overview.Subscriptions), 0)
	w.converge(a)
	w.wantTold(a, 3, ofOrders())

	w.event(DropTopics{})
	w.event(Expire{})
	w.wantOffset(orders, 1)
	w.advance(retention)
	w.event(Expire{})
	w.wantOffset(orders, -1)
}

func TestNoCursorIsClaimedInAWithdrawnShare(t *testing.T) {
	w, _ := newSharingWorld(t)
	w.got(w.ask(shareBeat("a", JoinEpoch)), nil)
	w.got(w.ask(claim(1, 11)), nil)
	delete(w.topics, orders)
	w.got(w.ask(claim(2, 22)), ErrNotSubscribed)
}

func TestTheGroupsOfADeletedNamespaceAreOutOfReachAndExpire(t *testing.T) {
	w, c := newSharingWorld(t)
	w.got(w.ask(shareBeat("a", JoinEpoch)), nil)
	c.namespace.Incarnation = 7
	commit := outsider.commit(orders, 5)
	commit.Group.Incarnation = 7
	w.got(w.ask(commit), nil) // The share group of that name would refuse it.
	equal(t, "the successor's groups", w.m.List(billing.Namespace, 7), []Summary{{Group: commit.Group, Type: ClassicGroup}})

	w.restart()
	w.advance(sessionTimeout)
	w.event(Expire{})
	w.wantNoGroup()
	equal(t, "the successor's offset", w.replay(snapshotOf(w.m)).Cursors(commit.Group, ofOrders(0))[0].Offset, 5)
}

func TestAPatternGivesEachMemberWhatItMayDescribe(t *testing.T) {
	w, c := newSharingWorld(t)
	w.topics[orders], w.topics[refunds] = "orders/1", "refunds/1"
	rights := map[string][]string{"ann": {"orders"}}
	grant := func(user string, topics ...string) {
		rights[user] = topics
		c.namespace.Revision++
	}
	w.adjust = func(env *Env) {
		env.Topics, env.Describable = c, func(_ string, who Subscriber) func(string) bool {
			return func(topic string) bool { return slices.Contains(rights[who.User], topic) }
		}
	}
	ann, bob := newModern("ann"), newModern("bob")
	as := func(m *modern, in ConsumerHeartbeat) {
		in.Subscriber = Subscriber{User: m.MemberID}
		w.beat(m, in)
	}
	want := func(anns, bobs []Partition) {
		t.Helper()
		for range 3 {
			as(ann, ann.ack())
			as(bob, bob.ack())
		}
		equal(t, "the assignments", [][]Partition{ann.told, bob.told}, [][]Partition{anns, bobs})
	}
	for _, m := range []*modern{ann, bob} {
		join := m.enter()
		join.Topics, join.Pattern = nil, new(".*")
		as(m, join)
	}
	ofRefunds := []Partition{{Topic: refunds}}
	want(ofOrders(0), ofOrders())

	// What no member may describe, none holds back, even before the first heartbeat after a reload.
	epoch := ann.generation
	w.log = snapshotOf(w.m)
	w.restart()
	equal(t, "what is read", []bool{w.m.groups[billing].reads("orders"), w.m.groups[billing].reads("refunds")}, []bool{true, false})
	grant("carl", "orders")
	want(ofOrders(0), ofOrders())
	equal(t, "the epoch after a reload and another's grant", ann.generation, epoch)

	grant("bob", "refunds")
	want(ofOrders(0), ofRefunds)
	// The group's topics stay the same.
	grant("ann", "refunds")
	grant("bob", "orders")
	w.restart()
	want(ofRefunds, ofOrders(0))
	grant("ann")
	want(ofOrders(), ofOrders(0))
}
