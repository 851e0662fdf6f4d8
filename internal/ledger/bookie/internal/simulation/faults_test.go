package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/ledger/internal/replication"
)

// plan is a run's cluster and weather. Each seed turns some faults up and
// others off, since a rare race needs calm in most respects.
type plan struct {
	// The topic starts with the first quorums, and may be altered to the second and back.
	first, second            replication.Quorums
	bookies, brokers, chains int
	// safeCopies is how many copies every entry is promised, and wipes how many more disks may be lost.
	safeCopies, wipes int

	weather [verbs]weather
	// The odds for each sync, view or answer to a fence.
	slowSyncs, slowViews, cutsAfterFence float64
	// The mean time between faults of a kind, or 0 for none.
	moves, crashes, partitions, pauses, alterations, decommissions time.Duration
}

func drawQuorums(w *world) (q replication.Quorums) {
	q.Write = oneOf(w, 1, 2, 3, 3, 3, 3, 4, 5)
	q.Ack = oneOf(w, replication.Majority(q.Write), 1+w.random.IntN(q.Write))
	q.Ensemble = q.Write + oneOf(w, 0, 0, 0, 1, 2)
	return q
}

func drawPlan(w *world) plan {
	first := drawQuorums(w)
	second := oneOf(w, first, first, drawQuorums(w))
	// An entry gets an ack quorum from its writer, or a majority from recovery.
	safeCopies := min(first.Ack, replication.Majority(first.Write), second.Ack, replication.Majority(second.Write))
	var forecast [verbs]weather
	for v := range forecast {
		forecast[v] = weather{loss: oneOf(w, 0, 0, 0, 0.02), slow: oneOf(w, 0, 0, 0.05, 0.2)}
	}
	// Most races are between a late add and a fence that does not arrive.
	forecast[adding].slow, forecast[fencing].loss = oneOf(w, 0.02, 0.2, 0.5), oneOf(w, 0, 0.1, 0.25)
	const ms = time.Millisecond
	return plan{
		first: first, second: second, safeCopies: safeCopies, wipes: safeCopies - 1,
		bookies: max(first.Ensemble, second.Ensemble) + oneOf(w, 0, 1, 2), brokers: oneOf(w, 2, 3), chains: oneOf(w, 1, 1, 2),
		weather:        forecast,
		slowSyncs:      oneOf(w, 0, 0, 0.05, 0.3),
		slowViews:      oneOf(w, 0, 0.5, 1),
		cutsAfterFence: oneOf(w, 0, 0, 0, 0.1, 0.5),
		moves:          oneOf(w, 5*ms, 10*ms, 25*ms),
		crashes:        oneOf(w, 0, 0, 8*ms, 30*ms),
		partitions:     oneOf(w, 0, 0, 5*ms, 20*ms),
		pauses:         oneOf(w, 0, 0, 20*ms),
		alterations:    oneOf(w, 15*ms, 60*ms),
		decommissions:  oneOf(w, 0, 0, 15*ms),
	}
}

// storm starts the faults.
func (w *world) storm() {
	w.storming = true
	w.every(w.moves, w.meta.moveChain)
	w.every(w.crashes, w.crash)
	w.every(w.partitions, w.partition)
	w.every(w.pauses, w.pause)
	w.every(w.decommissions, func() { w.meta.decommission(oneOf(w, w.bookies...)) })
	if w.first.Write != w.second.Write {
		w.every(w.alterations, w.meta.alterQuorum)
	}
}

func (w *world) every(mean time.Duration, fault func()) {
	if mean == 0 {
		return
	}
	w.after(nil, w.upTo(2*mean), func() {
		if w.storming {
			fault()
			w.every(mean, fault)
		}
	})
}

func (w *world) outage() time.Duration {
	return w.upTo(oneOf(w, time.Millisecond, requestTimeout, 3*requestTimeout))
}

func (w *world) crash() {
	b := oneOf(w, w.bookies...)
	// A crash in the middle of a write has the most to lose.
	if busy := slices.IndexFunc(w.bookies, func(b *bookie) bool { return b.up && b.writing }); busy >= 0 {
		b = w.bookies[busy]
	}
	switch w.random.IntN(10) {
	case 0, 1:
		oneOf(w, w.brokers...).crash(w.outage())
	case 2, 3:
		b.crash(killed, w.outage())
	case 4, 5, 6:
		b.crash(powerCut, w.outage())
	case 7:
		w.logf(nil, "the power fails everywhere")
		for _, b := range w.bookies {
			b.crash(powerCut, w.outage())
		}
		for _, b := range w.brokers {
			b.crash(w.outage())
		}
	default:
		if w.wipes > 0 && b.up {
			w.wipes--
			b.crash(wiped, w.outage())
		}
	}
}

// partition cuts or stalls some of one process's links, one way or both.
func (w *world) partition() {
	p, until := oneOf(w, w.processes...), w.now+w.outage()
	stall, share, ways := w.chance(0.5), oneOf(w, 0.3, 0.6, 1), oneOf(w, "->", "<-", "<->")
	harm := func(l *link) {
		if stall {
			l.stalledUntil = until
		} else {
			l.cutUntil = until
		}
	}
	for _, other := range w.processes {
		if other == p || !w.chance(share) {
			continue
		}
		w.logf(nil, "partition %s %s %s until %v (stall: %t)", p.name, ways, other.name, until, stall)
		if ways != "<-" {
			harm(&p.links[other.index])
		}
		if ways != "->" {
			harm(&other.links[p.index])
		}
	}
}

func (w *world) pause() {
	p := oneOf(w, w.processes...)
	p.pausedUntil = w.now + w.outage()
	w.logf(p, "is paused until %v", p.pausedUntil)
}

// heal starts no more faults. Those under way end by themselves.
func (w *world) heal() {
	w.storming = false
	w.logf(nil, "the storm is over")
	w.meta.decommission(nil)
}

// unhealed returns what is still to happen after the storm, or nothing.
func (w *world) unhealed() string {
	view := w.meta.view()
	for chain := range view.Chains() {
		if o := w.brokers[chain.Owner-1].owners[chain.Index]; o == nil || o.epoch != chain.Epoch || o.proof != proved {
			return fmt.Sprintf("chain %d has not been written and read back at epoch %d", chain.Index, chain.Epoch)
		}
		if missing := view.MissingCopies(chain); missing > 0 {
			return fmt.Sprintf("chain %d lacks %d copies", chain.Index, missing)
		}
	}
	for _, b := range w.bookies {
		if !b.up {
			return b.name + " is down"
		}
		for _, id := range b.ledgers() {
			if view.Released(id, b.id) {
				return fmt.Sprintf("%s keeps L%d, which is released", b.name, id)
			}
		}
	}
	return ""
}
