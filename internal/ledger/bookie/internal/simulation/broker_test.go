package simulation

import (
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

// broker runs an owner for each chain that its view gives it.
type broker struct {
	*process
	w      *world
	node   int32
	owners []*owner // by chain; nil if it has another owner
}

func newBroker(w *world, node int32) *broker {
	b := &broker{process: w.newProcess(fmt.Sprint("broker", node)), w: w, node: node}
	b.viewChanged = b.adoptChains
	b.start()
	return b
}

func (b *broker) start() {
	b.w.meta.register(&metapb.Node{Id: b.node, Broker: true})
	b.up, b.view, b.owners = true, b.w.meta.view(), make([]*owner, b.w.chains)
	b.adoptChains()
}

func (b *broker) crash(outage time.Duration) {
	if b.up {
		b.w.logf(b.process, "is killed")
		b.up, b.pausedUntil = false, 0
		b.life++
		b.w.after(nil, outage, b.start)
	}
}

func (b *broker) adoptChains() {
	for chain := range b.view.Chains() {
		old := b.owners[chain.Index]
		if old != nil && old.epoch == chain.Epoch {
			continue
		}
		if old != nil {
			old.depose()
		}
		b.owners[chain.Index] = nil
		if chain.Owner == b.node {
			b.owners[chain.Index] = newOwner(b, chain)
		}
	}
}

// reach finds where a bookie is, or was before it was wiped. A broker does not
// always know that one is gone.
func (b *broker) reach(id entry.BookieID, l *metapb.Ledger) (*bookie, entry.Target, error) {
	if !b.seemsUp(id) {
		return nil, entry.Target{}, entry.ErrUnavailable
	}
	return b.w.incarnations[id-1], entry.Target{Cluster: clusterID, Bookie: id, AuthorizedAt: l.ChangedAt}, nil
}

func (b *broker) seemsUp(id entry.BookieID) bool {
	node := b.w.incarnations[id-1]
	return node.up && node.id == id || b.w.mishap(0.5)
}

// ask calls a bookie about a ledger. Its answer never comes during the call.
func ask[T any](b *broker, id entry.BookieID, l *metapb.Ledger, r request,
	serve func(*bookie, entry.Target, func(T, error)), done func(T, error),
) {
	to, target, err := b.reach(id, l)
	if err != nil {
		b.w.after(b.process, 0, func() { done(*new(T), err) })
		return
	}
	call(b.w, b.process, to.process, r, func(reply func(T, error)) { serve(to, target, reply) }, done)
}

func (b *broker) add(id entry.BookieID, l *metapb.Ledger, add entry.Add, done func(error)) error {
	to, target, err := b.reach(id, l)
	if err != nil {
		return err
	}
	add.Target = target
	r := request{adding, l.Id, add.Entry.ID}
	if add.Recovery {
		r.verb = writingBack
	}
	call(b.w, b.process, to.process, r,
		func(reply func(struct{}, error)) { to.add(add, func(err error) { reply(struct{}{}, err) }) },
		func(_ struct{}, err error) { done(err) })
	return nil
}

func (b *broker) read(from entry.BookieID, l *metapb.Ledger, read entry.Read, done func([]entry.Entry, error)) {
	ask(b, from, l, request{reading, l.Id, read.Key}, func(to *bookie, target entry.Target, reply func([]entry.Entry, error)) {
		read.Target, read.Ledger, read.Seek = target, l.Id, entry.ByID
		to.read(read, reply)
	}, done)
}

// scan reads confirmed entries, from one member after another, and shows them to the oracle.
func (b *broker) scan(l *metapb.Ledger, first, last int64, done func(error)) {
	if first > last {
		done(nil)
		return
	}
	var try func(members []entry.BookieID)
	try = func(members []entry.BookieID) {
		b.read(members[0], l, entry.Read{Key: first, Last: last}, func(found []entry.Entry, err error) {
			switch {
			case err == nil:
				b.w.checkRead(found)
				b.scan(l, first+int64(len(found)), last, done)
			case len(members) > 1:
				try(members[1:])
			default:
				done(err)
			}
		})
	}
	try(writeSet(l, first))
}

// cluster is the registered bookies as they seem to be.
func (b *broker) cluster() (c placement.Cluster) {
	for node := range b.view.Nodes() {
		if node.Bookie == 0 {
			continue
		}
		bookie := placement.Bookie{ID: node.Bookie, Leaving: node.Decommissioning}
		if !b.seemsUp(node.Bookie) {
			bookie.Fitness = placement.Unwritable
		} else if node.Draining {
			bookie.Fitness = placement.Shunned
		}
		c = append(c, bookie)
	}
	return c
}

// quorums returns those of the plan's that the topic now has.
func (b *broker) quorums() replication.Quorums {
	if int(b.view.Topic(topicID).WriteQuorum) == b.w.first.Write {
		return b.w.first
	}
	return b.w.second
}

// Spare implements part of replication.Sender.
func (b *broker) Spare(exclude []entry.BookieID) (entry.BookieID, bool) {
	return b.cluster().Pick(placement.Wanted{Exclude: exclude, Worst: placement.Shunned}, b.w.random.Float64)
}

// place picks a new ledger's ensemble, or returns nil if too few of them seem up.
func (b *broker) place() *metapb.NewLedger {
	q, cluster := b.quorums(), b.cluster()
	ensemble := cluster.Ensemble(q.Ensemble, q.Write, b.w.random.Float64)
	var up replication.Slots
	for i, id := range ensemble {
		if cluster.Find(id).Fitness != placement.Unwritable {
			up |= replication.Slot(i)
		}
	}
	if q.Ensemble = len(ensemble); !q.CanWrite(up) {
		return nil
	}
	return &metapb.NewLedger{Token: b.w.random.Uint64() | 1, WriteQuorum: int32(q.Write), AckQuorum: int32(q.Ack), Ensemble: ensemble}
}
