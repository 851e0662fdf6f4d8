package decide

import (
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// load counts chains by broker, as they will be after the moves planned so far.
type load struct {
	chains int
	owned  map[int32]int
	topics []*topicLoad
	moved  map[*metapb.Chain]bool
	// next is where the search for a topic resumes, so that a plan passes over each about once.
	next int
}

type topicLoad struct {
	chains []*metapb.Chain
	owned  map[int32]int
}

func measure(view *raftmeta.View) *load {
	l := &load{owned: make(map[int32]int), moved: make(map[*metapb.Chain]bool)}
	var topic *topicLoad
	for chain := range view.Chains() {
		if chain.Index == 0 {
			topic = &topicLoad{owned: make(map[int32]int)}
			l.topics = append(l.topics, topic)
		}
		topic.chains = append(topic.chains, chain)
		topic.owned[chain.Owner]++
		l.owned[chain.Owner]++
		l.chains++
	}
	return l
}

func (l *load) move(topic *topicLoad, chain *metapb.Chain, to int32, reason Reason) Move {
	for _, owned := range []map[int32]int{l.owned, topic.owned} {
		owned[chain.Owner]--
		owned[to]++
	}
	l.moved[chain] = true
	return Move{Chain: chain, To: to, Reason: reason}
}

// byShare orders brokers by their share of the topic, and then of everything.
func (l *load) byShare(topic *topicLoad) func(a, b int32) int {
	return func(a, b int32) int {
		return cmp.Or(cmp.Compare(topic.owned[a], topic.owned[b]), cmp.Compare(l.owned[a], l.owned[b]))
	}
}

func (l *load) lightest(topic *topicLoad, brokers []int32) int32 {
	return slices.MinFunc(brokers, l.byShare(topic))
}

// uneven reports whether a rebalance is worth starting: overall or in some
// topic, two brokers differ by more than one chain and a tenth of the lighter's.
func (l *load) uneven(brokers []int32) bool {
	lopsided := func(owned map[int32]int) bool {
		fewest, most := l.chains, 0
		for _, id := range brokers {
			fewest, most = min(fewest, owned[id]), max(most, owned[id])
		}
		return most-fewest > max(1, fewest/10)
	}
	return lopsided(l.owned) || slices.ContainsFunc(l.topics, func(t *topicLoad) bool { return lopsided(t.owned) })
}

// rebalance plans up to limit moves. Each either evens out a topic, or evens out
// the whole and leaves its topic no worse, so a run of rebalances ends.
func (l *load) rebalance(brokers []int32, limit int) []Move {
	var moves []Move
	for _, topic := range l.topics {
		for len(moves) < limit {
			move, ok := l.evenTopic(topic, brokers)
			if !ok {
				break
			}
			moves = append(moves, move)
		}
	}
	for len(moves) < limit {
		move, ok := l.evenOverall(brokers)
		if !ok {
			break
		}
		moves = append(moves, move)
	}
	return moves
}

func (l *load) evenTopic(topic *topicLoad, brokers []int32) (Move, bool) {
	ranked := slices.SortedStableFunc(slices.Values(brokers), l.byShare(topic))
	to := ranked[0]
	for _, from := range slices.Backward(ranked) {
		if topic.owned[from]-topic.owned[to] < 2 {
			break
		}
		if chain := l.movable(topic, from); chain != nil {
			return l.move(topic, chain, to, Rebalance), true
		}
	}
	return Move{}, false
}

func (l *load) evenOverall(brokers []int32) (Move, bool) {
	ranked := slices.SortedStableFunc(slices.Values(brokers), func(a, b int32) int { return cmp.Compare(l.owned[a], l.owned[b]) })
	to := ranked[0]
	for _, from := range slices.Backward(ranked) {
		if l.owned[from]-l.owned[to] < 2 {
			break
		}
		for range l.topics {
			topic := l.topics[l.next]
			l.next = (l.next + 1) % len(l.topics)
			if topic.owned[from] <= topic.owned[to] {
				continue
			}
			if chain := l.movable(topic, from); chain != nil {
				return l.move(topic, chain, to, Rebalance), true
			}
		}
	}
	return Move{}, false
}

// movable returns one of the broker's chains in the topic that may be moved, or nil.
func (l *load) movable(topic *topicLoad, owner int32) *metapb.Chain {
	for _, chain := range topic.chains {
		if chain.Owner == owner && !chain.Pinned && len(chain.Replicas) == 0 && !l.moved[chain] {
			return chain
		}
	}
	return nil
}
