package raftmeta

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

func onServer(server string, node *metapb.Node) *metapb.Node {
	node.RaftId = server
	return node
}

func (f *fixture) down(id int32, atMs int64) {
	f.tb.Helper()
	f.must(&metapb.SetNodeState{Id: id, Session: f.Node(id).Session, Down: new(true), AtMs: atMs})
}

func TestNodeIDPassesToAnotherServerOnlyWhileItsHolderIsDown(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.RegisterNode{Node: onServer("old", broker(3, 300))})
	f.must(&metapb.RegisterNode{Node: onServer("old", broker(3, 301)), PreviousSession: 300})
	wiped := &metapb.RegisterNode{Node: onServer("new", broker(3, 302)), PreviousSession: 301}
	f.unchanged(ErrConflict, wiped)
	f.down(3, 1)
	f.must(wiped)
	equal(t, "retired", fmt.Sprint(f.cluster.RetiredServers), "[old]")

	f.down(3, 1)
	f.must(&metapb.RegisterNode{Node: onServer("old", broker(3, 303)), PreviousSession: 302})
	equal(t, "retired once the old disk is back", fmt.Sprint(f.cluster.RetiredServers), "[new]")
}

func TestGivenNodeIDsSkipThoseInUseAndAreNotReused(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.RegisterNode{Node: broker(1002, 300)})
	for i, want := range []int32{1001, 1003, 1004} {
		session := uint64(400 + i)
		f.must(&metapb.RegisterNode{Node: onServer(fmt.Sprint(i), &metapb.Node{Id: AnyNodeID, Session: session})})
		equal(t, "session", f.Node(want).GetSession(), session)
		f.must(&metapb.RemoveNode{Id: want})
	}
}

func TestNewSessionClearsDownAndStoppingButNotDraining(t *testing.T) {
	f := newFixture(t)
	f.down(1, 50)
	f.down(1, 60)
	equal(t, "down since", f.Node(1).DownSinceMs, 50)
	f.must(&metapb.SetNodeState{Id: 1, Session: 100, Stopping: new(true), Decommissioning: new(true)})
	f.unchanged(nil, &metapb.RegisterNode{Node: broker(1, 100)})

	f.restartOwner()
	flags := func() string {
		n := f.Node(1)
		return fmt.Sprint(n.Down, n.DownSinceMs, n.Stopping, n.Draining, n.Decommissioning)
	}
	equal(t, "after a restart", flags(), "false 0 false true true")
	f.unchanged(ErrConflict, &metapb.SetNodeState{Id: 1, Session: 100, Down: new(true)})
	f.unchanged(ErrConflict, &metapb.SetNodeState{Id: 1, Session: 100, Stopping: new(true)})
	f.unchanged(ErrInvalid, &metapb.SetNodeState{Id: 1, Draining: new(false), Decommissioning: new(true)})
	f.unchanged(ErrNotFound, &metapb.SetNodeState{Id: 9, Draining: new(true)})
	f.must(&metapb.SetNodeState{Id: 1, Draining: new(false)})
	equal(t, "no longer draining", flags(), "false 0 false false false")
}

func moveTo(to int32, claim *metapb.Claim) *metapb.MoveChains_Move {
	return &metapb.MoveChains_Move{Claim: claim, To: to}
}

func TestMoveChainsRaisesEpochsAndSkipsStaleClaims(t *testing.T) {
	f := newFixture(t)
	old := f.claim()
	f.unchanged(ErrInvalid, &metapb.MoveChains{Moves: []*metapb.MoveChains_Move{moveTo(2, old), moveTo(9, second.Claim(0))}})
	f.unchanged(ErrInvalid, &metapb.MoveChains{Moves: []*metapb.MoveChains_Move{moveTo(2, nil)}})
	f.must(&metapb.MoveChains{Moves: []*metapb.MoveChains_Move{
		moveTo(1, second.Claim(5)), moveTo(1, metapb.ChainID{Topic: metapb.TopicID{9}}.Claim(0)), {Claim: old, To: 2, Pin: true},
	}})
	describe := func(id metapb.ChainID) string { c := f.Chain(id); return fmt.Sprint(c.Owner, c.Epoch, c.Pinned) }
	equal(t, "moved", describe(first), "2 1 true")
	equal(t, "skipped", describe(second), "2 0 false")
	f.unchanged(ErrStaleEpoch, &metapb.RollLedger{Claim: old, Create: newLedger(1)})
	f.must(&metapb.MoveChains{Moves: []*metapb.MoveChains_Move{moveTo(1, f.claim())}})
	equal(t, "moved back", describe(first), "1 2 false")
}

func TestNodeIsRemovedOnlyOnceNothingNeedsIt(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.RegisterNode{Node: broker(3, 300)})
	f.unchanged(ErrConflict, &metapb.RemoveNode{Id: 2})
	f.must(&metapb.MoveChains{Moves: []*metapb.MoveChains_Move{moveTo(1, second.Claim(0))}})
	f.roll(nil)
	f.unchanged(ErrConflict, &metapb.RemoveNode{Id: 2})
	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	f.unchanged(ErrConflict, &metapb.RemoveNode{Id: 2, Session: 199})
	equal(t, "node of its bookie", f.NodeOfBookie(12).GetId(), 2)
	f.must(&metapb.RemoveNode{Id: 2, Session: 200})
	equal(t, "node of its bookie", f.NodeOfBookie(12), nil)
	equal(t, "default write quorum with two bookies left", f.DefaultWriteQuorum(), 3)
}

func TestAlterTopicChangesOnlyWhatItNames(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.AlterTopic{TopicId: orders[:], Set: map[string]string{"a": "1", "b": "2"}, WriteQuorum: new(int32(2))})
	before := f.freeze()
	f.must(&metapb.AlterTopic{TopicId: orders[:], Set: map[string]string{"c": "3"}, Delete: []string{"a", "z"}})
	topic := f.TopicByName(DefaultNamespace, "orders")
	equal(t, "altered", fmt.Sprint(topic.Settings, topic.WriteQuorum), "map[b:2 c:3] 2")
	equal(t, "in the earlier view", fmt.Sprint(before.Topic(orders).Settings), "map[a:1 b:2]")
	f.unchanged(ErrInvalid, &metapb.AlterTopic{TopicId: orders[:], WriteQuorum: new(int32(-1))})
	f.unchanged(ErrInvalid, &metapb.AlterTopic{TopicId: orders[:], Set: map[string]string{"d": strings.Repeat("x", maxSettingsBytes)}})
	f.unchanged(ErrNotFound, &metapb.AlterTopic{TopicId: slices.Repeat([]byte{9}, 16)})
}

func TestNewChainsGoToBrokersThatCanTakeThem(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.RegisterNode{Node: broker(3, 300)})
	f.must(&metapb.RegisterNode{Node: broker(4, 400)})
	f.must(&metapb.RegisterNode{Node: &metapb.Node{Id: 5, Session: 500}})
	f.down(1, 1)
	f.must(&metapb.SetNodeState{Id: 2, Session: 200, Stopping: new(true)})
	f.must(&metapb.SetNodeState{Id: 3, Draining: new(true)})
	equal(t, "owners", fmt.Sprint(f.placement(nil)), "[4]")
	f.down(4, 1)
	equal(t, "owners when none is fit", fmt.Sprint(f.placement(nil)), "[3 4 1 2]")
}
