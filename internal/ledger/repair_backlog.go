package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Backlog counts this broker's ledgers, with ids up to newest, that repair has yet
// to bring a bookie up to date on: those that it missed entries of, and those that
// lack a copy because a disk was wiped or the write quorum has risen.
//
// What repair can do nothing about does not count: entries with no good copy in
// reach, a chain that does not load, or a bookie that is away or has no room. So
// the count comes to zero without anyone's help, and with no grace period.
//
// It fails while this broker does not reach the bookie, which goes on missing entries until then.
func (c *Client) Backlog(ctx context.Context, bookie entry.BookieID, newest uint64) (ledgers int, err error) {
	if err := c.checkReach(ctx, bookie); err != nil {
		return 0, err
	}
	for {
		view := c.meta.View()
		b := backlog{repairer: c.repairs, view: view, cluster: c.registered(view), bookie: bookie}
		if ledgers = b.count(newest); ledgers > 0 || !b.outrun {
			return ledgers, nil
		}
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
}

// checkReach makes a call, as a connection may still lead to the bookie's last run, with adds that have yet to fail.
func (c *Client) checkReach(ctx context.Context, bookie entry.BookieID) error {
	if c.bookies(bookie) == nil {
		return fmt.Errorf("bookie %x: %w", bookie, entry.ErrUnavailable)
	}
	for l := range c.ownedLedgers(c.meta.View(), new(int)) {
		if l.State != metapb.Ledger_CLOSED && l.Names(bookie) && fitnessOf(c.bookies(bookie)) == placement.Fit {
			_, err := c.holdings(ctx, bookie, l)
			return err
		}
	}
	return nil
}

// backlog is one pass over a broker's ledgers, on behalf of a bookie.
type backlog struct {
	*repairer
	view    *raftmeta.View
	cluster placement.Cluster
	bookie  entry.BookieID
	// outrun says that a ledger changed during the pass. What was known of it in memory may have gone into the metadata.
	outrun bool
}

func (b *backlog) count(newest uint64) (n int) {
	var topic *metapb.Topic
	var policy Policy
	for l := range b.ownedLedgers(b.view, new(int)) {
		if l.Id > newest {
			continue
		}
		if topic == nil || topic.ID() != l.Chain().Topic {
			topic = b.view.Topic(l.Chain().Topic)
			policy = b.policy(topic)
		}
		if l.State == metapb.Ledger_CLOSED && b.awaitsCopies(l, policy) || l.State != metapb.Ledger_CLOSED && b.awaitsClose(l, policy) {
			n++
		}
		b.outrun = b.outrun || b.meta.View().Ledger(l.Id).GetChangedAt() != l.ChangedAt
	}
	return n
}

func (b *backlog) awaitsCopies(l *metapb.Ledger, policy Policy) bool {
	b.mu.Lock()
	k := b.cases[l.Id]
	b.mu.Unlock()
	writeQuorum, _ := policy.quorums(b.view)
	return repair.Behind(l, b.bookie, k.missed || k.checkingMissed, writeQuorum, b.cluster) && !repair.AllServed(k.served, b.cluster)
}

func (b *backlog) awaitsClose(l *metapb.Ledger, policy Policy) bool {
	chain := b.held.chain(l.Chain())
	var state writerState
	var writing bool
	if chain != nil {
		state, writing = chain.writing(l.Id)
	}
	if !writing {
		// Until it is recovered, nobody knows who has its last entries.
		return !b.triedToLoad(l.Chain())
	}
	open := repair.Open{Ledger: l, Outdated: b.outdated(l, policy, b.view, chain)}
	if slices.Contains(state.missed, b.bookie) {
		open.Missed = []entry.BookieID{b.bookie}
	}
	return open.ShouldClose(b.cluster)
}

// triedToLoad reports whether a chain has failed to load with the help of every bookie that there is now.
func (b *backlog) triedToLoad(id metapb.ChainID) bool {
	b.held.mu.Lock()
	defer b.held.mu.Unlock()
	failure, failed := b.held.offline[id]
	return failed && failure.among != nil && repair.AllServed(repair.Takers(*failure.among), b.cluster)
}
