package metatest_test

import (
	"testing"
	"testing/synctest"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
)

func TestStoreWorksInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := metatest.New(t)
		session, err := store.Register(t.Context(), &metapb.Node{Id: 1, Broker: true, Bookie: 7})
		if err != nil {
			t.Fatal(err)
		}
		topic, err := store.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "orders", Partitions: 2})
		if err != nil {
			t.Fatal(err)
		}
		if view := store.View(); !view.Owns(session, view.Chain(metapb.ChainID{Topic: topic.ID(), Index: 1})) {
			t.Error("the only broker does not own the new partition")
		}
	})
}

func TestClusterOutlivesAMember(t *testing.T) {
	members := metatest.NewCluster(t, 3)
	if err := members[0].Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := members[1].Store.Register(t.Context(), &metapb.Node{Id: 1}); err != nil {
		t.Fatal(err)
	}
	if view, err := members[2].Store.Sync(t.Context()); err != nil || view.Node(1).GetAddress() != members[1].Address {
		t.Fatalf("the third member does not see the second: %v", err)
	}
}
