package ledger

import (
	"math"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
)

func (k *counter) backlog(of *faultyBookie) int {
	k.t.Helper()
	ledgers, err := k.client.Backlog(k.t.Context(), of.id, math.MaxUint64)
	must(k.t, err)
	return ledgers
}

func (k *counter) awaitNoBacklog(of *faultyBookie) {
	k.t.Helper()
	eventually(k.t, "the backlog is gone", func() bool { return k.backlog(of) == 0 })
}

// ageOpenLedger lets repair close it at once.
func (k *counter) ageOpenLedger() {
	k.WithState(func() { k.open.openedAt = time.Now().Add(-time.Minute) })
}

// refuseCopies lasts until onCopy is cleared.
func (b *faultyBookie) refuseCopies() {
	b.onCopy.Store(new(func(entry.Add) error { return entry.ErrUnavailable }))
}

func TestABacklogLastsUntilTheBookieHasWhatItMissed(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 100})
	k.write(1)
	k.awaitAnswers()
	away := c.member(0)
	if n := k.backlog(away); n != 0 {
		t.Fatalf("a bookie that missed nothing is behind on %d ledgers", n)
	}
	c.takeDown(away, 0)
	k.write(14)
	k.ageOpenLedger()
	if _, err := k.client.Backlog(t.Context(), away.id, math.MaxUint64); err == nil {
		t.Fatal("a bookie that is out of reach has a backlog that could end")
	}

	away.refuseCopies()
	c.bringBack(away)
	if n := k.backlog(away); n != 2 {
		t.Fatalf("it is behind on %d ledgers, want the closed and the open one", n)
	}
	if k.settle(); k.backlog(away) != 2 {
		t.Fatal("a failed copy shrank the backlog")
	}
	if n, err := k.client.Backlog(t.Context(), away.id, c.ledgers()[0].Id); n != 1 || err != nil {
		t.Fatalf("up to the first ledger, it is behind on %d: %v", n, err)
	}
	away.onCopy.Store(nil)
	k.awaitNoBacklog(away)
	for _, l := range c.ledgers() {
		if l.End == nil || !c.readsWell(away, l, l.End.LastEntry) {
			t.Fatalf("the backlog is gone, and the bookie lacks entries of %v", l)
		}
	}
}

func TestABacklogCoversTheCopiesOfAWipedDisk(t *testing.T) {
	c := newRepairedCluster(t, 3)
	k := c.takeOver(Policy{RollBytes: 100})
	k.write(15)
	fresh := c.wipe(c.member(0))
	k.awaitNoBacklog(fresh)
	if !c.whole(3) {
		t.Fatalf("the backlog is gone, and copies are missing: %v", c.ledgers())
	}
}

func TestABacklogLeavesOutWhatRepairCannotMend(t *testing.T) {
	// Each harms the others of a ledger whose first member has missed entries.
	for name, harm := range map[string]func(c *cluster, others []*faultyBookie){
		"another member is down":    func(c *cluster, others []*faultyBookie) { c.takeDown(others[0], 0) },
		"another member is full":    func(_ *cluster, others []*faultyBookie) { others[0].full.Store(true) },
		"the other copies are lost": func(c *cluster, others []*faultyBookie) { c.wipe(others[0]); c.wipe(others[1]) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newRepairedCluster(t, 3)
			k := c.takeOver(Policy{})
			k.write(1)
			away, others := c.member(0), []*faultyBookie{c.member(1), c.member(2)}
			c.takeDown(away, 0)
			k.write(5)
			k.awaitAnswers()
			k.closeLedger()
			harm(c, others)
			c.bringBack(away)
			k.awaitNoBacklog(away)
			if lost := others[1].down.Load(); c.readsWell(away, c.ledgers()[0], c.ledgers()[0].End.LastEntry) == lost {
				t.Fatalf("the bookie should have its copy unless that is lost: %v", c.ledgers())
			}
		})
	}
}

func TestABacklogLeavesOutAChainThatDoesNotLoad(t *testing.T) {
	c := newRepairedCluster(t, 3)
	old := c.takeOver(Policy{})
	old.write(5)
	old.client.Close()
	left := c.member(0)
	c.wipe(c.member(1))
	c.wipe(c.member(2))
	k := c.takeOver(Policy{})
	if k.backlog(left) != 1 {
		t.Fatal("a ledger that nobody has tried to recover is no backlog")
	}
	k.settle()
	expectError(t, k.Load(t.Context()), ErrUnavailable)
	k.awaitNoBacklog(left)
}
