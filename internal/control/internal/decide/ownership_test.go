package decide

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/metapb"
)

func TestFailOverFavoursTheLeastLoaded(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(6, 1, 3)
	w.register(&metapb.Node{Id: 2, Broker: true, Bookie: 2, Meta: true}) // A restart holds off the rebalance.
	w.pause(timeout, 3)
	w.wantOwned(map[int32]int{1: 3, 2: 3})
}

func TestNewBrokerTakesItsShareAfterSettlingAtABoundedPace(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(1200, 1, 2, 3)
	w.addBroker(4)
	w.run(settle - Tick)
	w.wantMoves(0)
	w.run(surveyInterval)
	w.wantMoves(minRebalanceMoves)
	w.run(time.Minute)
	w.wantOwned(map[int32]int{1: 300, 2: 300, 3: 300, 4: 300})
	w.wantMoves(300)
}

func TestSmallImbalanceIsLeftAlone(t *testing.T) {
	w := newWorld(t, 2)
	topic := w.addTopic(200, 1, 2)
	for i := range int32(3) {
		w.move(w.view.Chain(metapb.ChainID{Topic: topic, Index: 2 * i}), 2, false)
	}
	w.run(time.Minute)
	w.wantMoves(0)
}

func TestPinnedChainStaysWhileItsBrokerIsUp(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(6, 2)
	for chain := range w.view.Chains() {
		w.move(chain, 2, true)
	}
	w.run(time.Minute)
	w.wantMoves(0)
	w.pause(timeout, 2)
	w.wantOwned(map[int32]int{1: 3, 3: 3})
}

func TestFlappingNodeWaitsLongerEachTimeAndHoldsNobodyUp(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(12, 1, 2, 3)
	for range 4 {
		w.pause(4*timeout, 3)
		w.run(2 * time.Second)
	}
	w.wantMoves(4)

	w.addBroker(4)
	for range 2 {
		w.pause(4*timeout, 3)
		w.run(2 * time.Second)
	}
	w.run(20 * settle)
	w.wantOwned(map[int32]int{1: 4, 2: 4, 4: 4})
	w.run(20 * settle)
	w.wantOwned(map[int32]int{1: 3, 2: 3, 3: 3, 4: 3})
}

func TestStoppingAndDrainingNodesLoseTheirChainsAtOnce(t *testing.T) {
	w := newWorld(t, 4)
	w.addTopic(8, 1, 2, 3, 4)
	w.set(&metapb.SetNodeState{Id: 2, Stopping: new(true)})
	w.set(&metapb.SetNodeState{Id: 3, Draining: new(true)})
	w.run(Tick)
	w.wantOwned(map[int32]int{1: 4, 4: 4})
	w.run(time.Minute)
	w.wantMoves(4)
}

func TestDrainedBrokerServesWhenNoOtherCan(t *testing.T) {
	w := newWorld(t, 2)
	w.addTopic(4, 1, 2)
	w.set(&metapb.SetNodeState{Id: 1, Draining: new(true)})
	w.run(Tick)
	w.pause(time.Minute, 2)
	w.wantOwned(map[int32]int{1: 4})
	w.run(time.Second)
	w.wantOwned(map[int32]int{2: 4})
}

func TestRebalanceEndsEvenOverallAndInEachTopic(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		brokers := rapid.Int32Range(2, 6).Draw(r, "brokers")
		w := newWorld(t, brokers)
		w.addTopic(2*brokers, 1) // Lopsided enough to start a rebalance.
		for range rapid.IntRange(0, 12).Draw(r, "topics") {
			w.addTopic(rapid.Int32Range(1, 30).Draw(r, "partitions"), rapid.SliceOfN(rapid.Int32Range(1, brokers), 1, 4).Draw(r, "owners")...)
		}
		w.run(20 * time.Second)

		load := measure(w.view)
		shares := []map[int32]int{load.owned}
		for _, topic := range load.topics {
			shares = append(shares, topic.owned)
		}
		for _, owned := range shares {
			for id := range brokers {
				if slices.Max(slices.Collect(maps.Values(owned)))-owned[id+1] > 1 {
					r.Fatalf("uneven: %v", owned)
				}
			}
		}
		moves := len(w.moves)
		if w.run(10 * time.Second); len(w.moves) != moves {
			r.Fatal("an even cluster went on moving")
		}
	})
}

func TestDecommissionedNodeGoesOnlyOnceNoLedgerNamesIt(t *testing.T) {
	w := newWorld(t, 4)
	id := metapb.ChainID{Topic: w.addTopic(4, 1, 2, 3, 4)}
	w.apply(&metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: &metapb.RollLedger{
		Claim: id.Claim(0), Create: &metapb.NewLedger{Token: 1, WriteQuorum: 1, AckQuorum: 1, Ensemble: []uint64{4}},
	}}})
	w.set(&metapb.SetNodeState{Id: 4, Decommissioning: new(true)})
	w.run(time.Minute)
	if w.view.Node(4) == nil || w.owned()[4] != 0 {
		t.Fatalf("node 4 should be there and own nothing: %v", w.owned())
	}
	w.apply(&metapb.Command{Kind: &metapb.Command_DeleteTopic{DeleteTopic: &metapb.DeleteTopic{TopicId: id.Topic[:]}}})
	w.run(surveyInterval)
	if w.view.Node(4) != nil {
		t.Fatal("node 4 holds nothing, and is still there")
	}
}

func TestVoterIsNotRemovedWhileTheQuorumNeedsIt(t *testing.T) {
	w := newWorld(t, 3)
	w.pause(time.Minute, 2)
	w.set(&metapb.SetNodeState{Id: 3, Decommissioning: new(true)})
	w.pause(time.Minute, 2)
	if w.view.Node(3) == nil {
		t.Fatal("node 3 was removed, which leaves one of two voters")
	}
	w.run(2 * surveyInterval)
	if w.view.Node(3) != nil {
		t.Fatal("node 2 is back, and node 3 is still there")
	}
}

func TestLeaderStepsDownToBeRemoved(t *testing.T) {
	w := newWorld(t, 3)
	w.set(&metapb.SetNodeState{Id: 1, Decommissioning: new(true)})
	w.run(Tick)
	if !w.stepDown || w.view.Node(1) == nil {
		t.Fatal("the leader should leave its removal to the next")
	}
}

func TestOnlyDisklessBrokersAreForgotten(t *testing.T) {
	w := newWorld(t, 3)
	w.addBroker(4)
	w.pause(forget, 3, 4)
	if w.view.Node(4) == nil {
		t.Fatal("node 4 was forgotten early")
	}
	w.pause(time.Minute, 3, 4)
	if w.view.Node(4) != nil || w.view.Node(3) == nil {
		t.Fatalf("want only the diskless node forgotten: %v, %v", w.view.Node(3), w.view.Node(4))
	}
}
