package raftmeta

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta/internal/transport"
)

func TestClusterGrownFromOneOutlivesItsFirstNode(t *testing.T) {
	t.Parallel()
	members := newMembers(t, 3)
	founder, joined := members[0], members[1:]
	startAll(founder)
	founder.register(1)
	works("before", founder)

	startAll(joined[0].joins(founder), joined[1].joins(founder))
	founder.hasServers(2, founder)
	equal(t, "first id given", joined[0].register(AnyNodeID).Node, 1001)
	equal(t, "second id given", joined[1].register(AnyNodeID).Node, 1002)
	joined[1].hasServers(0, members...)
	node := joined[1].View().Node(1002)
	equal(t, "filled in", node.Meta && node.RaftId == string(joined[1].id) && node.Address == joined[1].address(), true)

	founder.wipe()
	works("after", joined...)
	equal(t, "the older topic", joined[0].View().TopicByName(DefaultNamespace, "before") != nil, true)

	joined[0].stop()
	startAll(joined[0])
	equal(t, "id after a restart", joined[0].register(AnyNodeID).Node, 1001)
}

func TestWipedVoterRejoinsAsANewServerOnceItsOldSelfIsDown(t *testing.T) {
	t.Parallel()
	members := formed(t)
	wiped, old := members[2], members[2].id
	wiped.wipe()
	startAll(wiped)
	equal(t, "same server", wiped.id == old, false)
	equal(t, "cluster", wiped.View().ClusterID(), members[0].View().ClusterID())

	var registering sync.WaitGroup
	registering.Go(func() {
		_, err := wiped.Register(wiped.ctx, &metapb.Node{Id: 3, Broker: true})
		equal(t, "registering", err, nil)
	})
	eventually(t, "the wait for the holder", func() bool { return wiped.logs.FilterMessageSnippet("earlier holder").Len() > 0 })
	equal(t, "a vote before it has registered", wiped.servers().votes(wiped.id), false)
	members[0].markDown(3)
	registering.Wait()

	wiped.hasServers(0, members...)
	members[0].stop()
	works("after", members[1:]...)
}

func TestWipedVoterDoesNotVoteAsItsOldSelf(t *testing.T) {
	t.Parallel()
	members := formed(t)
	for _, m := range members {
		m.stop()
	}
	members[1].wipe()
	ctx, cancel := context.WithTimeout(t.Context(), 3*leaderTimeout)
	defer cancel()
	for _, wait := range []func() error{members[0].begin(ctx), members[1].begin(ctx)} {
		is(t, wait(), context.DeadlineExceeded)
	}
	startAll(members...)
	works("after", members...)
}

func TestSecondProcessWithARunningNodesIDIsRefusedAndGetsNoVote(t *testing.T) {
	t.Parallel()
	members := newMembers(t, 2)
	holder, twin := members[0], members[1].joins(members[0])
	twin.limits.holder = time.Millisecond
	startAll(members...)
	session := holder.register(1)
	_, err := twin.Sync(twin.ctx)
	check(t, err)

	_, err = twin.Register(twin.ctx, &metapb.Node{Id: 1})
	is(t, err, ErrNodeRunning)
	mentions(t, err, holder.address())
	equal(t, "session", holder.View().Node(1).Session, session.Token)
	holder.hasServers(1, holder)
}

func TestSilentReplicasAreRemovedAndLiveOnesComeBack(t *testing.T) {
	t.Parallel()
	meta := newMembers(t, 1)[0]
	meta.limits.absence = 2 * leaderTimeout
	startAll(meta)
	dead, live := newDiskless(meta), newDiskless(meta)
	startAll(dead, live)
	dead.register(AnyNodeID)
	live.register(AnyNodeID)
	equal(t, "listed", slices.Contains(live.Voters(), Voter{RaftID: string(live.id)}), true)

	dead.stop()
	eventually(t, "the dead server to go", func() bool { return !meta.servers().has(dead.id) })
	check(t, live.RemoveServer(live.ctx, string(live.id)))
	works("after", live, meta)
	meta.hasServers(1, meta)
}

func TestDisklessReplicaStartsFromASnapshotAndKeepsAShortLog(t *testing.T) {
	t.Parallel()
	meta := newMembers(t, 1)[0]
	startAll(meta)
	meta.register(1)
	works("before", meta)
	meta.compact()

	broker := newDiskless(meta)
	startAll(broker)
	equal(t, "topic from the snapshot", broker.View().TopicByName(DefaultNamespace, "before") != nil, true)
	allocate(t, 4*commandsPerSync, broker)
	eventually(t, "a compacted log", func() bool {
		oldest, err := broker.Store.log.FirstIndex()
		check(t, err)
		return broker.raft.LastIndex()-oldest <= 3*commandsPerSync
	})
}

func TestLeaderReplacesADamagedSnapshotThatANewcomerNeeds(t *testing.T) {
	t.Parallel()
	meta := newMembers(t, 1)[0]
	startAll(meta)
	meta.register(1)
	works("before", meta)
	meta.compact()
	files, err := filepath.Glob(filepath.Join(meta.dir, snapshotsDir, "*", "state.bin"))
	check(t, err)
	equal(t, "snapshots", len(files), 1)
	check(t, os.Truncate(files[0], 20))

	broker := newDiskless(meta)
	startAll(broker)
	equal(t, "topic from the snapshot", broker.View().TopicByName(DefaultNamespace, "before") != nil, true)
}

// compact replaces the member's log, but for its last entry, with a snapshot.
func (m *member) compact() {
	config := m.raft.ReloadableConfig()
	config.TrailingLogs = 1
	check(m.t, m.raft.ReloadConfig(config))
	check(m.t, m.raft.Snapshot().Error())
}

func TestRemoveServerKeepsALiveMajority(t *testing.T) {
	t.Parallel()
	members := formed(t)
	leader, followers := leaderOf(members...)
	followers[0].stop()
	eventually(t, "the stop to show", func() bool {
		leader, _ := leaderOf(members...)
		return !leader.rollCall().isLive(followers[0].id)
	})
	is(t, followers[1].RemoveServer(leader.ctx, string(followers[1].id)), ErrConflict)

	startAll(followers[0])
	node := leader.View().NodeOfServer(string(leader.id))
	_, err := leader.Propose(leader.ctx, wrap(&metapb.SetNodeState{Id: node.Id, Decommissioning: new(true)}))
	check(t, err)
	eventually(t, "the leader's removal", func() bool { return followers[0].RemoveServer(leader.ctx, string(leader.id)) == nil })
	leader.stop()
	works("after", followers...)
	equal(t, "voters", len(followers[0].servers().voters()), 2)
}

func TestLeaderStopsIfAChangeOfMembersFindsTheDiskFull(t *testing.T) {
	t.Parallel()
	leader := newMembers(t, 1)[0]
	var r rig
	r.onWrite(func() error { return nil })
	stored, err := newMemoryStorage(true)
	check(t, errors.Join(err, leader.listen()))
	stored.log = hookedLog{stored.log, &r.beforeWrite, &r.logReads}
	leader.Store, err = start(leader.ctx, stored, Config{Peering: &leader.peering, Log: leader.log})
	check(t, err)
	leader.register(1)

	r.onWrite(noRoom)
	ctx, cancel := context.WithCancel(leader.ctx)
	defer cancel()
	newDiskless(leader).begin(ctx)
	eventually(t, "the leader to stop", func() bool { return leader.Err() != nil })
	is(t, leader.Err(), ErrDiskFull)
}

func TestVoterThatDropsTheMetaRoleLosesItsVote(t *testing.T) {
	t.Parallel()
	members := formed(t)
	members[2].stop()
	members[2].peering.Voter = false
	startAll(members[2])
	members[2].register(3)
	members[2].hasServers(1, members[:2]...)
}

func TestNodeIsFoundAtItsNewAddress(t *testing.T) {
	t.Parallel()
	members := formed(t)
	for i, m := range members {
		m.move()
		startAll(m.joins()) // It has only the addresses that it stored.
		works(string(rune('a'+i)), m)
	}
	works("after", members...)
}

func TestAllNodesComeBackAtNewAddressesAtOnce(t *testing.T) {
	t.Parallel()
	members := formed(t)
	for _, m := range members {
		m.move()
	}
	// Each is told of one other at most.
	members[0].joins()
	members[1].joins(members[0])
	members[2].joins(members[1])
	startAll(members...)
	works("after", members...)
}

func TestNodesThatSwapAddressesFindEachOther(t *testing.T) {
	t.Parallel()
	members := formed(t)
	for _, m := range members {
		m.joins().stop()
	}
	members[0].door, members[1].door, members[2].door = members[1].door, members[2].door, members[0].door
	startAll(members...)
	works("after", members...)
}

func TestPromotedServerWinsThoughTheOtherVoterMissedThePromotion(t *testing.T) {
	t.Parallel()
	electAfterAPromotion(t, 1, 2)
}

func TestVoterWinsThoughThePromotedServerMissedItsOwnPromotion(t *testing.T) {
	t.Parallel()
	electAfterAPromotion(t, 2, 1)
}

// electAfterAPromotion starts two servers whose leader died as it promoted one
// of them. Each has that many entries, of which the second is the promotion.
func electAfterAPromotion(t *testing.T, founderHas, promotedHas int) {
	members := expecting(t, 2, 0)
	founder, promoted := members[0], members[1]
	cluster := newCluster("gone", string(founder.edit(func(storage) {})))
	promotedID := promoted.edit(func(storage) {})
	configuration := func(index uint64, suffrage raft.ServerSuffrage) *raft.Log {
		all := []raft.Server{{ID: promotedID, Address: raft.ServerAddress(promotedID), Suffrage: suffrage}}
		for _, id := range cluster.Founders {
			all = append(all, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
		}
		return &raft.Log{Index: index, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(raft.Configuration{Servers: all})}
	}
	log := []*raft.Log{configuration(1, raft.Nonvoter), configuration(2, raft.Voter)}
	for m, entries := range map[*member]int{founder: founderHas, promoted: promotedHas} {
		m.edit(func(s storage) {
			check(t, writeMembership(s.log, cluster))
			check(t, s.log.StoreLogs(log[:entries]))
			check(t, s.log.SetUint64(termKey, 1))
		})
	}
	startAll(members...)
	oneCluster(members...)
}

func TestLeaderPicksTheNextChangeOfMembership(t *testing.T) {
	now := time.Now()
	var (
		current = transport.Progress{Heard: now, Match: 5000}
		behind  = transport.Progress{Heard: now, Match: 100}
		silent  = transport.Progress{Heard: now.Add(-2 * leaderTimeout), Match: 5000}
		absent  = transport.Progress{Since: now.Add(-time.Hour)}
		meta    = &metapb.Node{Meta: true}
	)
	type server struct {
		progress transport.Progress
		node     *metapb.Node
	}
	// The leader and b vote, and so does c, which is retired where it has no node. d has no vote.
	for name, c := range map[string]struct {
		b, c, d server
		want    change
	}{
		"caught up":                   {server{current, meta}, server{current, meta}, server{current, meta}, change{promote, "d"}},
		"still behind":                {server{current, meta}, server{current, meta}, server{behind, meta}, change{}},
		"caught up, then silent":      {server{current, meta}, server{current, meta}, server{silent, meta}, change{}},
		"not registered":              {server{current, meta}, server{current, meta}, server{current, nil}, change{}},
		"decommissioning":             {server{current, meta}, server{current, meta}, server{current, &metapb.Node{Meta: true, Decommissioning: true}}, change{}},
		"old vote goes first":         {server{current, meta}, server{silent, nil}, server{current, meta}, change{remove, "c"}},
		"old vote is still needed":    {server{silent, meta}, server{current, nil}, server{current, nil}, change{}},
		"registered voter stays":      {server{absent, meta}, server{current, meta}, server{current, nil}, change{}},
		"voter that never registered": {server{absent, nil}, server{current, meta}, server{current, nil}, change{remove, "b"}},
		"one that may yet register":   {server{silent, nil}, server{current, meta}, server{current, nil}, change{}},
		"absent broker":               {server{current, meta}, server{current, meta}, server{absent, new(metapb.Node)}, change{remove, "d"}},
	} {
		s := newState()
		s.cluster.RetiredServers = []string{"c"}
		roll := rollCall{now: now, self: "a", servers: servers{{ID: "a"}}, committed: 5001, view: &s.View, progress: map[raft.ServerID]transport.Progress{}}
		for i, each := range []server{c.b, c.c, c.d} {
			id := raft.ServerID(rune('b' + i))
			roll.servers, roll.progress[id] = append(roll.servers, raft.Server{ID: id}), each.progress
			if each.node != nil {
				s.nodes.set(int32(i), &metapb.Node{RaftId: string(id), Meta: each.node.Meta, Decommissioning: each.node.Decommissioning})
			}
		}
		roll.servers[3].Suffrage = raft.Nonvoter
		got, _ := roll.nextChange(time.Minute)
		equal(t, name, got, c.want)
	}
}
