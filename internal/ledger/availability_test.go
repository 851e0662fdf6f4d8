package ledger

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
)

// newMortalCluster returns a function that takes Raft's quorum away, and leaves
// this node believing in its leader for a moment.
func newMortalCluster(t *testing.T, bookies int) (c *cluster, stopRaft func()) {
	t.Parallel()
	members := metatest.NewCluster(t, 3)
	return newClusterOn(t, members[0].Store, bookies), func() { must(t, errors.Join(members[1].Close(), members[2].Close())) }
}

func TestWithoutRaftAChainGoesOnPastItsSizeAndAFailedMember(t *testing.T) {
	c, stopRaft := newMortalCluster(t, 4)
	k := c.takeOver(Policy{RollBytes: 50})
	k.write(5)
	stopRaft()
	c.member(0).down.Store(true)
	for range 20 {
		k.write(1)
	}
	expectError(t, k.Trim(t.Context(), 25), ErrUnavailable)
	k.write(1)
	must(t, k.CheckOwnership(t.Context()))
	k.expect(0, 26)
}

func TestWithoutRaftAStateLogGoesOnPastItsSize(t *testing.T) {
	c, stopRaft := newMortalCluster(t, 3)
	m := c.openTally()
	must(t, <-m.add("a 1"))
	stopRaft()
	for range 4 {
		must(t, <-m.add("a 1 "+string(padded(0, minStateLedgerBytes/2))))
	}
	must(t, m.CheckOwnership(t.Context()))
	m.expect(t, map[string]int{"a": 5})
}

func TestATakeoverDoesNotWaitForAMemberThatHangs(t *testing.T) {
	c := newCluster(t, 3)
	c.takeOver(Policy{}).write(10)
	k := c.takeOver(Policy{})
	hung := c.bookies[k.client.newReader(c.ledgers()[0], 0).holdersOf(0)[0]]
	hung.hangs.Store(true)
	must(t, k.Load(t.Context()))
	if k.count != 10 || k.client.reads.isSlow(hung.id) {
		t.Fatalf("counted %d records; the replay waited for the hung member: %v", k.count, k.client.reads.isSlow(hung.id))
	}
}

func TestAReadMovesOnFromASlowMember(t *testing.T) {
	c := newCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(10)
	order := func() []entry.BookieID { return k.client.newReader(c.ledgers()[0], 0).membersOf(0, entry.None) }
	slow := c.bookies[order()[0]]
	slow.hangs.Store(true)
	if k.expect(0, 10); order()[0] == slow.id && !k.client.reads.isSlow(order()[1]) {
		t.Fatal("the slow member is still asked first")
	}
}

func TestReadsPreferTheLocalBookieAndOtherwiseSpread(t *testing.T) {
	c := newCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 10})
	k.write(60)
	local := c.member(0)
	near := c.newClient(k.client.session)
	near.session.Node = local.node
	firsts := map[entry.BookieID]bool{}
	for _, l := range c.ledgers() {
		firsts[k.client.newReader(l, 0).membersOf(0, entry.None)[0]] = true
		if first := near.newReader(l, 0).membersOf(0, entry.None)[0]; first != local.id {
			t.Fatalf("bookie %x is asked before the local one", first)
		}
	}
	if len(firsts) != 3 {
		t.Fatalf("%d of 3 bookies serve all reads", len(firsts))
	}
}

func TestStripedReadsAskOnlyWhoCanHoldTheEntry(t *testing.T) {
	c := newCluster(t, 5)
	k := c.takeOver(Policy{EnsembleSize: 5, WriteQuorum: 2})
	k.write(100)
	k.expect(0, 100)
	var asked int64
	for _, b := range c.bookies {
		asked += b.asked.Load()
	}
	// Each answer has two entries, and only the first read has to search. A slow machine adds a few.
	if asked > 70 {
		t.Fatalf("100 entries took %d reads", asked)
	}
}

func TestNewLedgersSpreadOverRacksAvoidShunnedNodesAndUseANewBookie(t *testing.T) {
	c := newCluster(t, 0)
	for node, rack := range []string{"a", "a", "a", "b", "b"} {
		c.startBookie(int32(100+node), rack)
	}
	var shunned []entry.BookieID
	for i, state := range []*metapb.SetNodeState{{Down: new(true)}, {Stopping: new(true)}, {Draining: new(true)}} {
		b := c.startBookie(int32(110+i), "d")
		c.setState(b, state)
		shunned = append(shunned, b.id)
	}
	k := c.takeOver(Policy{RollBytes: 10})
	k.write(5)
	fresh := c.startBookie(120, "c")
	k.write(5)
	for i, l := range c.ledgers() {
		racks := map[string]bool{}
		for _, id := range l.Fragments[0].Ensemble {
			racks[c.meta.View().NodeOfBookie(id).Rack] = true
		}
		if !racks["a"] || !racks["b"] || l.Names(fresh.id) != (i >= 5) || slices.ContainsFunc(shunned, l.Names) {
			t.Fatalf("ledger %d is in racks %v: %v", i, racks, l)
		}
	}
}

func TestAnOwnerThatLosesAChainFinishesTheWritesItHasSent(t *testing.T) {
	for name, leave := range map[string]func(*counter){
		"abandon": func(k *counter) { k.Abandon() },
		"close": func(k *counter) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			k.t.Cleanup(cancel)
			k.client.spawn(func(context.Context) { _ = k.Close(ctx) })
			eventually(k.t, "the chain is closing", func() bool { return errors.Is(k.Load(ctx), ErrNotOwner) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1)
			old := c.takeOver(Policy{})
			old.write(1)
			var sent <-chan error
			deliver := c.member(0).holdReplies(t, 1, func() { sent = old.submit(0) })
			k := c.takeOver(Policy{})
			leave(old)
			expectError(t, <-old.submit(0), ErrNotOwner)
			deliver(nil)
			must(t, <-sent)
			k.expect(0, 2)
		})
	}
}
