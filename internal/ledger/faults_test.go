package ledger

import (
	"bytes"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

// newRepairedCluster has owners that repair, with a grace period that no test outlasts.
func newRepairedCluster(t *testing.T, bookies int) *cluster {
	t.Parallel()
	c := newCluster(t, bookies)
	c.config = Config{
		Policy:      func(topic *metapb.Topic) Policy { return Policy{WriteQuorum: int(topic.WriteQuorum)} },
		RepairGrace: time.Hour,
	}
	return c
}

func (c *cluster) propose(command *metapb.Command) {
	c.t.Helper()
	_, err := c.meta.Propose(c.t.Context(), command)
	must(c.t, err)
}

func (c *cluster) setWriteQuorum(n int32) {
	c.propose(&metapb.Command{Kind: &metapb.Command_AlterTopic{AlterTopic: &metapb.AlterTopic{TopicId: c.id.Topic[:], WriteQuorum: &n}}})
}

func (c *cluster) setState(b *faultyBookie, state *metapb.SetNodeState) {
	state.Id, state.Session = b.node, c.meta.View().Node(b.node).Session
	c.propose(&metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: state}})
}

// takeDown stops a node, and records that it has been down for so long.
func (c *cluster) takeDown(b *faultyBookie, since time.Duration) {
	b.down.Store(true)
	c.setState(b, &metapb.SetNodeState{Down: new(true), AtMs: time.Now().Add(-since).UnixMilli()})
}

func (c *cluster) bringBack(b *faultyBookie) {
	b.down.Store(false)
	c.setState(b, &metapb.SetNodeState{Down: new(false)})
}

// wipe returns the bookie that takes the place of b.
func (c *cluster) wipe(b *faultyBookie) *faultyBookie {
	c.takeDown(b, 0)
	return c.startBookie(b.node, "")
}

// outsider returns a bookie that the last ledger does not name.
func (c *cluster) outsider() *faultyBookie {
	ledgers := c.ledgers()
	for id, b := range c.bookies {
		if !ledgers[len(ledgers)-1].Names(id) {
			return b
		}
	}
	return nil
}

// rot flips a bit in the newest copy of a payload on a bookie's disk.
func (c *cluster) rot(b *faultyBookie, payload []byte) {
	c.t.Helper()
	eventually(c.t, "the payload is on the disk", func() bool {
		files, err := b.disk.List("/bookie/log")
		must(c.t, err)
		for _, info := range slices.Backward(files) {
			name := path.Join("/bookie/log", info.Name)
			file, err := b.disk.Open(name, disk.ReadOnly)
			if err != nil {
				continue
			}
			contents := make([]byte, info.Size)
			n, _ := file.ReadAt(contents, 0)
			must(c.t, file.Close())
			if at := bytes.LastIndex(contents[:n], payload); at >= 0 {
				must(c.t, b.disk.FlipBit(name, int64(at), 0))
				return true
			}
		}
		return false
	})
}

// rotRecord is rot for a counter's record, from 10 on: smaller numbers are the ends of others.
func (c *cluster) rotRecord(b *faultyBookie, n int64) { c.rot(b, padded(n, 10)) }

// readsWell asks one bookie for one entry, as no reader would: past all other copies.
func (c *cluster) readsWell(b *faultyBookie, l *metapb.Ledger, id int64) bool {
	found, err := b.Bookie.Read(c.t.Context(), entry.Read{
		Target: entry.Target{Cluster: c.meta.View().ClusterID(), Bookie: b.id}, Ledger: l.Id, Seek: entry.ByID, Key: id, Last: id,
	})
	entry.Release(found)
	return err == nil
}

// whole reports whether all ledgers are closed, and each entry is on so many bookies that are up.
func (c *cluster) whole(copies int32) bool {
	for _, l := range c.ledgers() {
		if l == nil || l.State != metapb.Ledger_CLOSED || l.Short || len(l.Targets) > 0 || l.WriteQuorum != copies {
			return false
		}
		for _, id := range repair.Named(l) {
			if c.bookies[id].down.Load() {
				return false
			}
		}
		r := reader{ledger: l}
		for id := r.skipLost(0); id <= l.End.LastEntry; id = r.skipLost(id + 1) {
			for _, member := range replication.WriteSetOf(l, id) {
				if !c.readsWell(c.bookies[member], l, id) {
					return false
				}
			}
		}
	}
	return true
}

func (c *cluster) awaitWhole(copies int32) {
	c.t.Helper()
	defer func() {
		if c.t.Failed() {
			c.t.Log(c.ledgers())
		}
	}()
	eventually(c.t, "every entry has its copies", func() bool { return c.whole(copies) })
	if missing := c.meta.View().MissingCopies(c.meta.View().Chain(c.id)); missing != 0 {
		c.t.Fatalf("the metadata shows %d copies missing", missing)
	}
}

// closeLedger closes the open ledger as repair would.
func (k *counter) closeLedger() {
	k.t.Helper()
	must(k.t, k.retire(k.t.Context(), k.client.meta.View().Chain(k.id).LastLedger()))
}

// awaitAnswers waits for the slowest member too.
func (k *counter) awaitAnswers() {
	eventually(k.t, "all adds are answered", func() (answered bool) {
		k.WithState(func() { answered = k.open == nil || k.open.unanswered == 0 })
		return answered
	})
}

// settle returns once a scan has begun after the call, and its work is done.
func (k *counter) settle() {
	r := k.client.repairs
	for range 2 {
		r.poke()
		eventually(k.t, "repair has scanned", func() bool { return !r.poked.Load() })
	}
	eventually(k.t, "repair is idle", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.closes.workers+r.mends.workers == 0
	})
}
