package raftmeta

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

func TestFirstClusterIDWins(t *testing.T) {
	f := &fixture{state: newState(), tb: t}
	f.unchanged(ErrConflict, &metapb.RegisterNode{Node: broker(1, 100)})
	f.unchanged(ErrInvalid, &metapb.InitCluster{Id: "short"})
	f.must(&metapb.InitCluster{Id: testCluster})
	f.unchanged(nil, &metapb.InitCluster{Id: randomID().String()})
	equal(t, "cluster id", f.ClusterID(), testCluster)
}

func TestRestartDeposesOnlyThatNodesEarlierSession(t *testing.T) {
	f := newFixture(t)
	old := f.claim()
	f.restartOwner()
	equal(t, "own epoch", f.Chain(first).Epoch, 1)
	equal(t, "other node's epoch", f.Chain(second).Epoch, 0)
	equal(t, "old session owns", f.Owns(Session{1, 100}, f.Chain(first)), false)
	equal(t, "new session owns", f.Owns(Session{1, 101}, f.Chain(first)), true)
	equal(t, "owns another's", f.Owns(Session{1, 101}, f.Chain(second)), false)
	equal(t, "owns an absent chain", f.Owns(Session{1, 101}, nil), false)
	f.unchanged(ErrStaleEpoch, &metapb.RollLedger{Claim: old, Create: newLedger(1)})
	// The late retry of the first registration displaces nobody.
	f.unchanged(ErrConflict, &metapb.RegisterNode{Node: broker(1, 100)})
}

func TestBadRegistrationsAreRefused(t *testing.T) {
	f := newFixture(t)
	listener := &metapb.Listener{Name: "A", Host: "a", Port: 1}
	for _, node := range []*metapb.Node{
		nil,
		{Id: 3},
		{Id: -2, Session: 1},
		{Id: 3, Session: 1, Listeners: []*metapb.Listener{{Host: "a", Port: 65536}}},
		{Id: 3, Session: 1, Listeners: []*metapb.Listener{{Port: 1}}},
		{Id: 3, Session: 1, Listeners: []*metapb.Listener{listener, listener}},
	} {
		f.unchanged(ErrInvalid, &metapb.RegisterNode{Node: node})
	}
	f.unchanged(ErrConflict, &metapb.RegisterNode{Node: &metapb.Node{Id: 3, Session: 1, Bookie: f.Node(1).Bookie}})
	f.unchanged(ErrConflict, &metapb.RegisterNode{Node: &metapb.Node{Id: 1, Session: 100, Rack: "other"}})
}

func TestDefaultWriteQuorumRisesWithTheThirdBookie(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.RegisterNode{Node: &metapb.Node{Id: 3, Session: 1, Broker: true}})
	equal(t, "with two bookies", f.DefaultWriteQuorum(), 1)
	f.must(&metapb.RegisterNode{Node: broker(4, 1)})
	equal(t, "with three", f.DefaultWriteQuorum(), 3)
	equal(t, "bookies", fmt.Sprint(f.Bookies()), "[11 12 14]")
}

func TestTopicNamesAreUniqueWithinANamespace(t *testing.T) {
	f := newFixture(t)
	f.unchanged(ErrExists, newTopic(metapb.TopicID{2}, "orders", 1, 1))
	f.unchanged(ErrExists, newTopic(orders, "other", 1, 1))
	elsewhere := newTopic(metapb.TopicID{2}, "orders", 1, 1)
	elsewhere.Topic.Namespace = SystemNamespace
	f.must(elsewhere)
	f.must(newTopic(metapb.TopicID{3}, "audit", 1, 1))

	var names []string
	for topic := range f.Topics(DefaultNamespace) {
		names = append(names, topic.Name)
	}
	equal(t, "topics", fmt.Sprint(names), "[audit orders]")
	equal(t, "by name", f.TopicByName(SystemNamespace, "orders").ID(), metapb.TopicID{2})
}

func TestBadTopicsAreRefused(t *testing.T) {
	f := newFixture(t)
	for _, spoil := range []func(*metapb.CreateTopic){
		func(c *metapb.CreateTopic) { c.Topic = nil },
		func(c *metapb.CreateTopic) { c.Topic.Id = []byte{1} },
		func(c *metapb.CreateTopic) { c.Topic.Id = make([]byte, 16) },
		func(c *metapb.CreateTopic) { c.Topic.Name = "" },
		func(c *metapb.CreateTopic) { c.Topic.Name = strings.Repeat("n", maxNameBytes+1) },
		func(c *metapb.CreateTopic) { c.Topic.Namespace = "" },
		func(c *metapb.CreateTopic) { c.Topic.Partitions = 0 },
		func(c *metapb.CreateTopic) { c.Topic.Partitions = MaxTopicPartitions + 1 },
		func(c *metapb.CreateTopic) { c.Topic.WriteQuorum = -1 },
		func(c *metapb.CreateTopic) {
			c.Topic.Settings = map[string]string{"k": strings.Repeat("v", maxSettingsBytes)}
		},
		func(c *metapb.CreateTopic) { c.Owners = nil },
		func(c *metapb.CreateTopic) { c.Owners = []int32{1, 9} },
	} {
		command := newTopic(metapb.TopicID{2}, "new", 2, 1)
		spoil(command)
		f.unchanged(ErrInvalid, command)
	}
}

func TestClusterHoldsABoundedNumberOfChains(t *testing.T) {
	f := newFixture(t)
	for i, partitions := range []int32{MaxTopicPartitions, MaxTopicPartitions, MaxChains - 2*MaxTopicPartitions - 2} {
		_, err := f.apply(f.index+1, wrap(newTopic(metapb.TopicID{9, byte(i)}, fmt.Sprint(i), partitions, 1)))
		check(t, err)
	}
	_, err := f.apply(f.index+1, wrap(&metapb.AddPartitions{TopicId: orders[:], From: 2, To: 3, Owners: []int32{1}}))
	is(t, err, ErrInvalid)
	equal(t, "chains", f.chains.len(), MaxChains)
}

func TestAddPartitions(t *testing.T) {
	f := newFixture(t)
	grow := func(from, to int32) *metapb.AddPartitions {
		return &metapb.AddPartitions{TopicId: orders[:], From: from, To: to, Owners: []int32{2, 1}}
	}
	f.must(grow(2, 5))
	var owners []int32
	for chain := range f.ChainsOf(orders) {
		owners = append(owners, chain.Owner)
	}
	equal(t, "owners", fmt.Sprint(owners), "[1 2 2 1 2]")
	equal(t, "partitions by name", f.TopicByName(DefaultNamespace, "orders").Partitions, 5)
	f.unchanged(ErrConflict, grow(2, 6))
	f.unchanged(ErrInvalid, grow(5, 5))
	f.unchanged(ErrInvalid, grow(5, math.MaxInt32))
	f.must(grow(5, 6))
	f.unchanged(nil, grow(2, 5))
	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	f.unchanged(ErrNotFound, grow(6, 7))
}

func TestDeletedTopicReleasesItsLedgersAndStaysDeleted(t *testing.T) {
	f := newFixture(t)
	closed, open, claim := f.roll(nil), f.roll(endAt(5)), f.claim()
	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	equal(t, "released", f.Released(closed.Id, 11) && f.Released(open.Id, 11), true)
	equal(t, "chains left", len(slices.Collect(f.Chains())), 0)
	f.unchanged(ErrNotFound, &metapb.RollLedger{Claim: claim, Create: newLedger(1)})
	f.unchanged(nil, newTopic(orders, "orders", 2, 1, 2))
	f.must(newTopic(metapb.TopicID{2}, "orders", 1, 1))
}

func TestOnlyRecentDeletionsAreRemembered(t *testing.T) {
	f := newFixture(t)
	var id metapb.TopicID
	for range maxDeletedTopics + 5 {
		id = randomID()
		_, err := f.apply(f.index+1, wrap(newTopic(id, "brief", 1, 1)))
		check(t, err)
		check(t, f.deleteTopic(&metapb.DeleteTopic{TopicId: id[:]}))
	}
	equal(t, "remembered", len(f.cluster.DeletedTopics), maxDeletedTopics)
	f.unchanged(nil, newTopic(id, "brief", 1, 1))
}

func TestIDsNeverRunIntoTheNextGeneration(t *testing.T) {
	f := newFixture(t)
	f.unchanged(ErrInvalid, &metapb.AllocateProducerIds{Count: 0})
	f.unchanged(ErrInvalid, &metapb.AllocateProducerIds{Count: math.MaxInt64})
	f.cluster.NextProducerId, f.cluster.NextLedgerId = 1<<generationShift-5, 1<<generationShift-1
	f.unchanged(ErrInvalid, &metapb.AllocateProducerIds{Count: 5})
	f.unchanged(ErrInvalid, &metapb.RollLedger{Claim: f.claim(), Create: newLedger(1)})
}
