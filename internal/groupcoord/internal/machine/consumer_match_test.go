package machine

import (
	"iter"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

// countingCatalog counts the walks over all topics, which only a match makes.
type countingCatalog struct {
	catalog
	walks *int
}

func (c countingCatalog) Topics(namespace string) iter.Seq[*metapb.Topic] {
	*c.walks++
	return c.catalog.Topics(namespace)
}

func TestAStepGoesByTheMatchesThatItIsGiven(t *testing.T) {
	w, a, walks := newWorld(t), newModern("a"), 0
	ordinals, orbits := metapb.TopicID{3}, metapb.TopicID{4}
	w.topics[orders] = "orders/1"
	w.adjust = func(env *Env) { env.Topics = countingCatalog{w.topics, &walks} }
	beatAfter := func(in ConsumerHeartbeat, meanwhile func()) {
		t.Helper()
		in.Matches = append([]*Match{}, w.dueMatches(in)...)
		meanwhile()
		walks = 0
		w.beat(a, in)
		equal(t, "the matches made by the step", walks, 0)
	}

	join := a.enter()
	join.Topics, join.Pattern = nil, new("or.*")
	beatAfter(join, func() { w.topics[ordinals] = "ordinals/1" })
	w.wantTold(a, 2, ofOrders(0))

	beatAfter(a.ack(), func() {})
	w.wantTold(a, 3, append(ofOrders(0), Partition{Topic: ordinals}))
	equal(t, "the matches due while no topic changes", len(w.dueMatches(a.ack())), 0)

	w.topics[orbits] = "orbits/1"
	beatAfter(a.ack(), func() { delete(w.topics, orbits) })
	w.wantTold(a, 3, append(ofOrders(0), Partition{Topic: ordinals}))
}
