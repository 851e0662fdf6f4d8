package machine

import (
	"context"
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

// costlyOrs matches what "or.*" does.
const costlyOrs = "or.{0,300}"

func joinByPattern(w *world, m *modern, text string) {
	w.t.Helper()
	join := m.enter()
	join.Topics, join.Pattern = nil, &text
	w.beat(m, join)
}

func TestOnlyACheapPatternIsTriedOnATopicBetweenHeartbeats(t *testing.T) {
	for text, atOnce := range map[string]bool{"or.*": true, costlyOrs: false} {
		w, a := newWorld(t), newModern("a")
		joinByPattern(w, a, text)
		w.topics[metapb.TopicID{3}] = "ordinals/1"
		reads := w.m.groups[billing].reads
		equal(t, "what "+text+" reads", []bool{reads("orders"), reads("ordinals"), reads("refunds")}, []bool{true, atOnce, false})
		w.beat(a, a.ack())
		equal(t, "what "+text+" reads after a heartbeat", []bool{reads("ordinals"), reads("refunds")}, []bool{true, false})
	}
}

func TestALoadOutOfPatienceLeavesMatchingToHeartbeats(t *testing.T) {
	w, a, b, walks := newWorld(t), newModern("a"), newModern("b"), 0
	w.topics[orders] = "orders/1"
	joinByPattern(w, a, costlyOrs)
	joinByPattern(w, b, costlyOrs)
	epoch := w.m.groups[billing].consumer.groupEpoch

	spent, cancel := context.WithCancel(t.Context())
	cancel()
	w.m = w.replay(w.log)
	w.event(Start{Patience: spent})
	reads := w.m.groups[billing].reads
	equal(t, "what an unmatched pattern holds back", []bool{reads("orders"), reads("refunds")}, []bool{true, true})

	w.adjust = func(env *Env) { env.Topics = countingCatalog{w.topics, &walks} }
	w.ask(ConsumerHeartbeat{Group: billing, Member: Identity{MemberID: "b"}, Epoch: LeaveEpoch})
	equal(t, "the matches made as a member leaves", walks, 0)

	w.beat(a, a.ack())
	w.wantTold(a, epoch+1, ofOrders(0))
	equal(t, "what is read after a heartbeat", []bool{reads("orders"), reads("refunds")}, []bool{true, false})
}
