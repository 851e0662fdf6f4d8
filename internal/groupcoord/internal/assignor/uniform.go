package assignor

import (
	"cmp"
	"slices"
	"sort"
)

// Uniform evens out the number of partitions that members have, as far as their
// subscriptions allow: in the end no chain of hand-overs leads from a member to
// one with two fewer. It moves a partition only to that end, and if all members
// subscribe alike it moves the fewest possible.
func Uniform(topics []int32, members []Member) [][]Partition {
	b := newBalance(topics, members)
	b.placeOrphans(topics, countSubscribers(topics, members))
	b.level()

	assignment := make([][]Partition, len(members))
	for _, h := range b.byLoad {
		slices.SortFunc(h.partitions, compare)
		assignment[h.member] = h.partitions
	}
	return assignment
}

// balance is a uniform assignment in the making.
type balance struct {
	byLoad []*holder // those with the fewest partitions first
	kept   [][]bool  // by topic and index, whether the previous holder kept the partition
	search int       // counts the searches for a chain
}

// holder is a member with its partitions so far.
type holder struct {
	member     int
	place      int // in byLoad
	subscribes topicSet
	// partitions is given away from the end, where those that were never its own are.
	partitions []Partition
	holds      topicSet
	perTopic   map[int32]int
	// settled is set once no chain through this holder can improve the balance.
	settled bool
	reached int // the last search that came by
}

func (h *holder) load() int { return len(h.partitions) }

func (h *holder) push(p Partition) {
	h.partitions = append(h.partitions, p)
	h.perTopic[p.Topic]++
	h.holds.add(p.Topic)
}

// pop takes out the last partition that is of one of the topics. There must be one.
func (h *holder) pop(topics topicSet) Partition {
	i := len(h.partitions) - 1
	for !topics.has(h.partitions[i].Topic) {
		i--
	}
	p := h.partitions[i]
	h.partitions = slices.Delete(h.partitions, i, i+1)
	if h.perTopic[p.Topic]--; h.perTopic[p.Topic] == 0 {
		h.holds.remove(p.Topic)
	}
	return p
}

// newBalance leaves each member with all that it had and may keep.
func newBalance(topics []int32, members []Member) *balance {
	b := &balance{kept: make([][]bool, len(topics))}
	for topic, partitions := range topics {
		b.kept[topic] = make([]bool, partitions)
	}
	for i, m := range members {
		h := &holder{member: i, subscribes: newTopicSet(len(topics)), holds: newTopicSet(len(topics)), perTopic: map[int32]int{}}
		for _, topic := range m.Topics {
			h.subscribes.add(topic)
		}
		for _, p := range m.Previous {
			if h.subscribes.has(p.Topic) && p.Index < topics[p.Topic] && !b.kept[p.Topic][p.Index] {
				b.kept[p.Topic][p.Index] = true
				h.push(p)
			}
		}
		// By index first, so that a newcomer gets some of each topic and not all of one.
		slices.SortFunc(h.partitions, func(a, b Partition) int { return cmp.Or(cmp.Compare(a.Index, b.Index), compare(a, b)) })
		b.byLoad = append(b.byLoad, h)
	}
	slices.SortStableFunc(b.byLoad, func(a, b *holder) int { return cmp.Compare(a.load(), b.load()) })
	for place, h := range b.byLoad {
		h.place = place
	}
	return b
}

// placeOrphans gives each partition that nobody kept to its least loaded
// subscriber. Topics with the least choice go first, which leaves less to level.
func (b *balance) placeOrphans(topics, subscribers []int32) {
	var wanted []int32
	for topic := range int32(len(topics)) {
		if subscribers[topic] > 0 {
			wanted = append(wanted, topic)
		}
	}
	slices.SortStableFunc(wanted, func(a, b int32) int { return cmp.Compare(subscribers[a], subscribers[b]) })
	for _, topic := range wanted {
		subscriber := func(h *holder) bool { return h.subscribes.has(topic) }
		for index := range topics[topic] {
			if !b.kept[topic][index] {
				b.give(b.byLoad[slices.IndexFunc(b.byLoad, subscriber)], Partition{Topic: topic, Index: index})
			}
		}
	}
}

// level relieves the most loaded holder until none can be. It ends because each
// round settles a holder or lowers the sum of the squares of the loads.
func (b *balance) level() {
	for {
		top := len(b.byLoad) - 1
		for top >= 0 && b.byLoad[top].settled {
			top--
		}
		if top < 0 || b.byLoad[top].load()-b.byLoad[0].load() < 2 {
			return
		}
		b.relieve(b.byLoad[top])
	}
}

// relieve searches breadth first for the shortest chain of hand-overs from a
// holder to one with at least two fewer, and carries it out. If there is none,
// all that the search reached are as even as they can be, and are settled.
func (b *balance) relieve(from *holder) {
	b.search++
	from.reached = b.search
	rings := [][]*holder{{from}} // by the number of hand-overs that it takes to reach them
	offered := slices.Clone(from.holds)
	for {
		var ring []*holder
		for _, h := range b.byLoad {
			if h.settled || h.reached == b.search || !h.subscribes.meets(offered) {
				continue
			}
			if h.load() <= from.load()-2 {
				b.handOver(rings, h)
				return
			}
			h.reached, ring = b.search, append(ring, h)
		}
		if len(ring) == 0 {
			break
		}
		for _, h := range ring {
			offered.addAll(h.holds)
		}
		rings = append(rings, ring)
	}
	for _, h := range slices.Concat(rings...) {
		h.settled = true
	}
}

// handOver moves one partition out of each ring, from the outermost inwards.
func (b *balance) handOver(rings [][]*holder, to *holder) {
	for _, ring := range slices.Backward(rings) {
		giver := ring[slices.IndexFunc(ring, func(h *holder) bool { return h.holds.meets(to.subscribes) })]
		b.swap(giver, b.firstWith(giver.load()))
		b.give(to, giver.pop(to.subscribes))
		to = giver
	}
}

// give keeps byLoad in order by first making the holder the last of its equals.
func (b *balance) give(h *holder, p Partition) {
	b.swap(h, b.firstWith(h.load()+1)-1)
	h.push(p)
}

// firstWith returns the place of the first holder with at least that load.
func (b *balance) firstWith(load int) int {
	return sort.Search(len(b.byLoad), func(i int) bool { return b.byLoad[i].load() >= load })
}

func (b *balance) swap(h *holder, place int) {
	other := b.byLoad[place]
	b.byLoad[h.place], b.byLoad[place] = other, h
	other.place, h.place = h.place, place
}
