package decide

import (
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/raftmeta"
)

// A rebalance moves a hundredth of all chains each second, within these bounds.
const (
	minRebalanceMoves = 64
	maxRebalanceMoves = 512
)

// fitness ranks a node as a home for chains, the best first.
type fitness uint8

const (
	steady   fitness = iota
	doubtful         // It flaps, or has not been heard from just now.
	draining
	stopping // Or it is cut off from its bookies.
	gone     // It is down, or is no broker.
)

// surveyKey is all that a survey's outcome depends on.
type surveyKey struct {
	index   uint64
	brokers string
}

func (m *Machine) fitnessOf(p *peer) fitness {
	switch n := p.record; {
	case n.Down || !n.Broker:
		return gone
	case n.Stopping || n.CutOff:
		return stopping
	case !n.TakesChains():
		return draining
	case !m.responsive(p) || p.flapping() && !m.settled(p):
		return doubtful
	default:
		return steady
	}
}

// settled reports whether a broker has served for the settling time, which
// doubles with each flap after the first.
func (m *Machine) settled(p *peer) bool {
	return p.record.TakesChains() && m.now-p.servingSince >= m.cfg.Settle<<max(p.flaps-1, 0)
}

// survey returns the moves that are due, taking the condemned nodes as down.
func (m *Machine) survey(view *raftmeta.View, condemned []Silence) []Move {
	fit := make(map[int32]fitness, len(m.peers))
	var settled []int32
	quiet := m.now-m.changedAt >= m.cfg.Settle && m.now >= m.rebalanceAt && len(condemned) == 0
	for node := range view.Nodes() {
		p := m.peers[node.Id]
		fit[node.Id] = m.fitnessOf(p)
		if m.settled(p) {
			settled = append(settled, node.Id)
			// Leaving a slow broker out would only move the same chains twice.
			quiet = quiet && m.responsive(p)
		}
	}
	for _, c := range condemned {
		fit[c.Node.Id] = gone
	}
	key := surveyKey{view.Index(), fmt.Sprint(fit, settled, quiet)}
	if key == m.rest {
		return nil
	}

	load := measure(view)
	moves := load.evacuate(fit)
	limit := min(max(load.chains/100, minRebalanceMoves), maxRebalanceMoves)
	if len(moves) == 0 && quiet && !m.cfg.KeepOwners {
		moves = load.restorePreferred(settled, limit)
	}
	if len(moves) == 0 && quiet && len(settled) > 1 && (m.balancing || load.uneven(settled)) {
		moves = load.rebalance(settled, limit)
		if m.balancing = len(moves) > 0; m.balancing {
			m.rebalanceAt = m.now + surveyInterval
		}
	}
	if len(moves) == 0 {
		m.rest = key
	}
	return moves
}

// evacuate moves chains off the brokers that cannot keep them, to the fittest
// of the others: one of the chain's replicas if it can. A draining broker will do
// rather than leave a chain unserved.
func (l *load) evacuate(fit map[int32]fitness) []Move {
	best := draining
	for _, f := range fit {
		best = min(best, f)
	}
	var homes []int32
	for id, f := range fit {
		if f == best {
			homes = append(homes, id)
		}
	}
	if len(homes) == 0 {
		return nil
	}
	slices.Sort(homes)

	reasons := map[fitness]Reason{draining: Drain, stopping: HandOver, gone: FailOver}
	var moves []Move
	for _, topic := range l.topics {
		for _, chain := range topic.chains {
			if f := fit[chain.Owner]; f >= draining && f > best {
				to, listed := firstAmong(chain.Replicas, homes)
				if !listed {
					to = l.lightest(topic, homes)
				}
				moves = append(moves, l.move(topic, chain, to, reasons[f]))
			}
		}
	}
	return moves
}

// restorePreferred plans up to limit moves of chains to the first of their replicas that is among brokers.
func (l *load) restorePreferred(brokers []int32, limit int) []Move {
	var moves []Move
	for _, topic := range l.topics {
		for _, chain := range topic.chains {
			// An owner that has yet to settle keeps the chain from those behind it in the list.
			better := chain.Replicas
			if rank := slices.Index(better, chain.Owner); rank >= 0 {
				better = better[:rank]
			}
			if to, found := firstAmong(better, brokers); found && len(moves) < limit {
				moves = append(moves, l.move(topic, chain, to, Preferred))
			}
		}
	}
	return moves
}

func firstAmong(replicas, brokers []int32) (int32, bool) {
	for _, id := range replicas {
		if slices.Contains(brokers, id) {
			return id, true
		}
	}
	return 0, false
}
