package decide

import (
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
)

func TestSilentNodeLosesItsChainsInOnePlanAndIsMarkedUpWhenHeard(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(1200, 1, 2, 3)
	w.silent[3] = true
	w.run(timeout - Tick)
	w.wantDowns()
	w.run(Tick)
	w.wantDowns(3)
	w.wantOwned(map[int32]int{1: 600, 2: 600})

	w.silent[3] = false
	w.run(2 * Tick)
	if w.view.Node(3).Down {
		t.Fatal("node 3 sends heartbeats, and is still down")
	}
}

func TestCalmClusterCommitsNothing(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(10, 1, 2, 3)
	before := w.view.Index()
	w.run(time.Hour)
	if w.view.Index() != before {
		t.Fatalf("%d commands in an hour without faults", w.view.Index()-before)
	}
}

func TestNewLeaderWaitsOnlyBrieflyForItsPredecessor(t *testing.T) {
	w := newWorld(t, 5)
	w.follow(2, timeout)
	w.silent[2], w.silent[3] = true, true
	w.run(timeout / 2)
	w.wantDowns(2)
	w.run(timeout)
	w.wantDowns(2, 3)
}

func TestLivePredecessorHasTimeToFindTheNewLeader(t *testing.T) {
	w := newWorld(t, 3)
	w.follow(2, 2*timeout)
	w.pause(timeout/4, 2, 3)
	w.run(time.Minute)
	w.wantDowns()
}

func TestNothingMovesAfterAMinuteWithoutALeader(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(9, 1, 2, 3)
	w.follow(2, time.Minute)
	w.pause(2*timeout, 2)
	w.run(time.Minute)
	w.wantDowns()
	w.wantMoves(0)
}

func TestLeadersOwnStallCountsAgainstNobody(t *testing.T) {
	for _, stall := range []time.Duration{900 * time.Millisecond, time.Minute} {
		w := newWorld(t, 3)
		w.now = w.now.Add(stall)
		w.pause(timeout/2, 2)
		w.run(time.Minute)
		w.wantDowns()
	}
}

func TestLeaderThatHearsAlmostNobodyWaitsLonger(t *testing.T) {
	w := newWorld(t, 4)
	w.pause(2*timeout, 2, 3, 4)
	w.run(time.Minute)
	w.wantDowns()
	w.pause(4*timeout, 2, 3, 4)
	w.wantDowns(2, 3, 4)
}

func TestSlowNodeIsGivenMoreTimeForAWhile(t *testing.T) {
	w := newWorld(t, 3)
	for _, gap := range []time.Duration{700 * time.Millisecond, 1200 * time.Millisecond} {
		w.pause(gap, 2)
		w.run(time.Second)
	}
	w.wantDowns()
	w.run(time.Minute)
	w.pause(1200*time.Millisecond, 2)
	w.wantDowns(2)
}

func TestRestartedNodeHasTimeToStart(t *testing.T) {
	w := newWorld(t, 3)
	w.addBroker(4)
	w.pause(2*timeout, 4)
	w.run(time.Minute)
	w.wantDowns()
}

func TestNodeThatStaysBehindInTheMetadataIsDownUntilItCatchesUp(t *testing.T) {
	w := newWorld(t, 3)
	w.stuck[2] = w.view.Index()
	w.addTopic(3, 1, 2, 3)
	w.run(time.Minute)
	w.wantDowns(2)
	if !w.view.Node(2).Down {
		t.Fatal("node 2 was marked up while it was behind")
	}
	delete(w.stuck, 2)
	w.run(2 * Tick)
	if w.view.Node(2).Down {
		t.Fatal("node 2 has caught up, and is still down")
	}
}

func TestFollowerDecidesNothing(t *testing.T) {
	w := newWorld(t, 3)
	w.addTopic(9, 1)
	w.set(&metapb.SetNodeState{Id: 2, Decommissioning: new(true)})
	w.leading = false
	before := w.view.Index()
	w.run(time.Minute)
	if w.view.Index() != before {
		t.Fatal("a follower changed the metadata")
	}
}
