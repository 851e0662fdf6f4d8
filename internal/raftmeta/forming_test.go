package raftmeta

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/rpc"
)

func oneCluster(members ...*member) {
	members[0].t.Helper()
	members[0].register(99)
	works("shared", members...)
	for _, m := range members {
		equal(m.t, "cluster id", m.View().ClusterID(), members[0].View().ClusterID())
	}
}

// edit changes a stopped member's storage, which it creates if need be.
func (m *member) edit(change func(storage)) raft.ServerID {
	stored, err := openDiskStorage(m.dir, false, hclog.NewNullLogger())
	check(m.t, err)
	change(stored)
	check(m.t, stored.log.Close())
	return stored.id
}

func TestTooFewNodesFormNothingUntilTheLastArrives(t *testing.T) {
	t.Parallel()
	members := expecting(t, 3, 3)
	observer := newDiskless(members...)
	observer.peering.BootstrapExpect = 3
	observed := observer.begin(observer.ctx)
	ctx := briefly(t)
	for _, wait := range []func() error{members[0].begin(ctx), members[1].begin(ctx)} {
		is(t, wait(), context.DeadlineExceeded)
	}
	members[0].edit(func(s storage) { equal(t, "cluster of two voters and a broker", s.membership.Cluster, "") })
	members[1].wipe()

	startAll(members...)
	check(t, observed())
	oneCluster(append(members, observer)...)
	members[0].hasServers(1, members...)
}

func TestMoreEmptyNodesThanExpectedFormOneCluster(t *testing.T) {
	t.Parallel()
	members := expecting(t, 6, 3)
	for i, m := range members {
		m.dir = ""
		m.joins(members[0], members[i/2]) // They learn of the rest from each other.
	}
	startAll(members...)
	oneCluster(members...)
}

func TestPledgeHoldsForOneFounderUntilItRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(peers)
		equal(t, "first founder", p.pledge("a"), true)
		time.Sleep(pledgeLease - time.Millisecond)
		equal(t, "a rival", p.pledge("b"), false)
		equal(t, "renewal", p.pledge("a"), true)
		time.Sleep(pledgeLease)
		equal(t, "a rival, after the first went silent", p.pledge("b"), true)
		p.cluster = testCluster
		equal(t, "in a cluster", p.pledge("b"), false)
	})
}

func TestFoundingSurvivesACrashAfterAnyWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ told, logged, wiped int }{
		"only the founder knows":       {told: 1},
		"first entry without its term": {told: 1, logged: 1},
		"all know, none has a log":     {told: 3},
		"the founder is wiped":         {told: 2, wiped: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			members := expecting(t, 3, 3)
			members[1].joins(members[2]) // Only the founder's own greeting tells of it.
			members[2].joins(members[1])
			cluster := newCluster()
			for _, m := range members {
				cluster.Founders = append(cluster.Founders, string(m.edit(func(storage) {})))
			}
			for i, m := range members[:c.told] {
				m.edit(func(s storage) {
					check(t, writeMembership(s.log, cluster))
					if i < c.logged {
						check(t, writeFirstEntry(s.log, s.id, cluster.Founders))
						check(t, s.log.SetUint64(termKey, 0))
					}
				})
			}
			for _, m := range members[:c.wiped] {
				m.wipe()
			}
			startAll(members...)
			oneCluster(members...)
			equal(t, "cluster id", members[0].View().ClusterID(), cluster.Cluster)
		})
	}
}

func TestEmptyNodesThatSeeAClusterJoinIt(t *testing.T) {
	t.Parallel()
	old := newMembers(t, 1)[0]
	startAll(old)
	members := expecting(t, 2, 2)
	for _, m := range members {
		m.joins(members[0], members[1], old)
	}
	startAll(members...)
	oneCluster(old, members[0], members[1])
	old.hasServers(2, old)
}

func TestClusterThatRemembersAnAddressDoesNotDrawInItsNextUser(t *testing.T) {
	t.Parallel()
	members := newMembers(t, 3)
	old, empty, awaited := members[0], members[1], members[2]
	ctx, cancel := context.WithCancel(empty.ctx)
	opened := empty.joins(awaited).begin(ctx)
	startAll(old)
	eventually(t, "an answer from the empty node", func() bool {
		return len(old.peers.greet(ctx, []string{empty.address()}, func(*peerpb.Greeting) bool { return true }).answers) == 1
	})
	startAll(awaited)
	check(t, opened())
	cancel()
	oneCluster(awaited, empty)
}

func TestJoinNeverFormsAClusterAlone(t *testing.T) {
	t.Parallel()
	m := newMembers(t, 1)[0]
	is(t, m.joins(m).open(briefly(t)), context.DeadlineExceeded)

	startAll(m.joins())
	m.hasServers(0, m)
}

func TestNodeWithoutAVoteNeedsAClusterToJoin(t *testing.T) {
	t.Parallel()
	m := newMembers(t, 1)[0]
	m.peering.Voter = false
	mentions(t, m.open(m.ctx), "--join")

	m.peering.Voter = true
	startAll(m)
	m.stop()
	m.peering.Voter = false
	mentions(t, m.open(m.ctx), "give it the meta role")
}

func TestDirectoryOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	members := newMembers(t, 2)
	startAll(members...)
	ours, stray := members[0], members[1]
	strayCluster := stray.View().ClusterID()
	stray.stop()

	err := stray.joins(ours, stray).open(stray.ctx)
	is(t, err, rpc.ErrWrongCluster)
	mentions(t, err, strayCluster)
	mentions(t, err, ours.View().ClusterID())
	ours.hasServers(0, ours)

	startAll(stray.joins())
	equal(t, "its own cluster", stray.View().ClusterID(), strayCluster)
}

func TestJoiningWithoutTheSecretFailsAtOnce(t *testing.T) {
	t.Parallel()
	m := newMembers(t, 1)[0]
	m.secret = []byte("a secret of a good length")
	startAll(m)
	joiner := newDiskless(m)
	is(t, joiner.open(m.ctx), rpc.ErrSecret)
	joiner.secret = m.secret
	startAll(joiner)
}

func TestLogOfAClusterDoesNotOpenWithoutPeering(t *testing.T) {
	m := newMembers(t, 1)[0]
	m.edit(func(s storage) {
		check(t, writeMembership(s.log, &peerpb.Membership{Cluster: testCluster, Founders: []string{string(s.id), "other"}}))
	})
	_, err := Open(m.ctx, Config{Dir: m.dir})
	mentions(t, err, "cluster port")
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that mentions %q", err, text)
	}
}
