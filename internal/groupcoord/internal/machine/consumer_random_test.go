package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
)

// TestNoPartitionHasTwoConsumers runs honest clients of both protocols, which
// come, go and miss replies, while topics change and the log is slow, refuses
// records and crashes. Once all that stops, they must come to share everything.
func TestNoPartitionHasTwoConsumers(t *testing.T) {
	forSeeds(t, 30, func(t *testing.T, seed uint64) {
		r := newMixedRun(t, seed)
		for range 800 {
			r.act()
			r.checkExclusive()
			r.checkLiveState()
		}
		r.converge()
	})
}

// mixedRun borrows the log's misbehaviour from randomRun.
type mixedRun struct {
	*randomRun
	apps           []*app
	classicPercent int // of the clients that start
	calm           bool
	created        byte
}

// app is a place where one client after another runs.
type app struct {
	modern
	classic, eager bool
	topics         []string
	pattern        string
	consuming      []Partition
	// forfeited is what a classic client had when it was put out. A consumer group
	// takes it back under the same id, so only its next assignment tells it.
	forfeited []Partition

	waiting Ticket
	asked   Input
	// known is the catalog as of its request. Classic messages have only names, which topics can swap.
	known catalog
	// next is a classic client's next request, or nil for a heartbeat.
	next func() Input
	// unsure is set while a consumer must say everything.
	unsure bool
}

func newMixedRun(t *testing.T, seed uint64) *mixedRun {
	r := &mixedRun{randomRun: &randomRun{world: newWorld(t), rng: rand.New(rand.NewPCG(seed, 1))}, created: 2}
	r.holding, r.classicPercent = true, []int{0, 50, 75}[r.rng.IntN(3)]
	r.settings.ConsumerDowngrade = r.rng.IntN(4) > 0
	r.groupSettings.ConsumerAssignmentInterval = time.Duration(r.rng.IntN(2)) * time.Second
	for i := range 2 + r.rng.IntN(4) {
		a := &app{}
		if i%2 == 1 {
			a.InstanceID = new(fmt.Sprint("instance-", i))
		}
		r.start(a)
		r.apps = append(r.apps, a)
	}
	return r
}

func (r *mixedRun) start(a *app) {
	*a = app{modern: modern{peer: peer{Identity: Identity{InstanceID: a.InstanceID}}}, eager: r.rng.IntN(3) == 0}
	a.classic = r.rng.IntN(100) < r.classicPercent
	if !a.classic {
		a.MemberID = fmt.Sprint("client-", r.rng.Uint32())
	}
	r.resubscribe(a)
}

func (r *mixedRun) resubscribe(a *app) {
	a.topics, a.pattern = [][]string{{"orders"}, {"orders", "refunds"}, {"refunds"}}[r.rng.IntN(3)], ""
	if !a.classic && r.rng.IntN(4) == 0 {
		a.topics, a.pattern = a.topics[1:], "ord.*"
	}
	a.unsure = true
	if a.classic {
		a.next = r.joinOf(a)
	}
}

func (a *app) wants(topic string) bool {
	return slices.Contains(a.topics, topic) || a.pattern != "" && strings.HasPrefix(topic, "ord")
}

func (r *mixedRun) act() {
	r.refusing = r.rng.IntN(30) == 0
	a := r.apps[r.rng.IntN(len(r.apps))]
	switch n := r.rng.IntN(200); {
	case n < 100:
		r.run(a)
	case n < 170:
		r.advanceLog()
	case n < 186:
		r.advance(time.Duration(r.rng.ExpFloat64() * float64(time.Second)))
	case n < 191:
		r.stop(a)
		r.start(a)
	case n < 193 && a.waiting == 0:
		r.resubscribe(a)
	case n < 195:
		r.changeTopics()
	case n < 196:
		r.ask(Delete{Group: billing})
	case n < 198:
		r.checkRebuilds()
		r.log = snapshotOf(r.m)
	default:
		for range r.rng.IntN(len(r.inFlight) + 1) {
			r.applyOne()
		}
		r.applied = nil
		r.restart()
		for _, a := range r.apps {
			if _, answered := r.replies[a.waiting]; a.waiting != 0 && !answered {
				r.replies[a.waiting] = Reply{Err: errBusy}
			}
		}
	}
}

// changeTopics makes a topic of some size anew, or takes it away.
func (r *mixedRun) changeTopics() {
	name := []string{"orders", "refunds", "ordinals"}[r.rng.IntN(3)]
	old := r.topics.TopicByName("", name)
	switch n := r.rng.IntN(4); {
	case old != nil && n > 1:
		r.topics[old.ID()] = fmt.Sprint(name, "/", old.Partitions+1)
		return
	case old != nil:
		if delete(r.topics, old.ID()); n == 0 {
			return
		}
	}
	r.created++
	r.topics[metapb.TopicID{r.created}] = fmt.Sprint(name, "/", 1+r.rng.IntN(6))
}

// stop ends a client, which mostly says so.
func (r *mixedRun) stop(a *app) {
	switch {
	case r.rng.IntN(4) == 0, a.classic && a.InstanceID != nil:
	case a.classic:
		r.ask(a.leave())
	case a.InstanceID != nil:
		r.ask(a.at(PauseEpoch))
	default:
		r.ask(a.at(LeaveEpoch))
	}
}

// run lets a client do its next thing. It takes partitions at once, and gives them up at leisure.
func (r *mixedRun) run(a *app) {
	if a.waiting != 0 {
		reply, ok := r.replies[a.waiting]
		if !ok {
			return
		}
		if a.waiting = 0; !r.calm && r.rng.IntN(15) == 0 {
			reply = Reply{Err: errBusy}
		}
		r.hear(a, reply)
		a.consuming = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a.consuming, a.told)), comparePartitions))
		return
	}
	revoked := false
	if len(a.consuming) > len(a.told) && (r.calm || r.rng.IntN(2) == 0) {
		a.consuming, revoked = a.told, true
	}
	switch {
	case !a.classic:
		a.asked = r.heartbeatOf(a)
	case a.next != nil:
		a.asked = a.next()
	case revoked:
		a.asked = r.joinOf(a)()
	default:
		a.asked = a.heartbeat()
	}
	a.waiting, a.known = r.ask(a.asked), maps.Clone(r.topics)
}

func (r *mixedRun) heartbeatOf(a *app) ConsumerHeartbeat {
	in := a.idle()
	if a.unsure || r.calm || r.rng.IntN(2) == 0 {
		in.Owned = append([]Partition{}, a.consuming...)
	}
	if a.unsure {
		in.RebalanceTimeout, in.Topics, in.Pattern = new(rebalanceTimeout), a.topics, new(a.pattern)
		in.Assignor = []*string{nil, nil, new("range"), new("uniform")}[r.rng.IntN(4)]
	}
	return in
}

func (r *mixedRun) joinOf(a *app) func() Input {
	return func() Input {
		if a.consuming = a.told; a.eager {
			a.consuming, a.told = nil, nil
		}
		metadata := binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(a.topics)))
		for _, topic := range a.topics {
			metadata = appendTopic(metadata, topic)
		}
		owned := writeAssignment(nil, a.consuming, r.topics, billing.Namespace)
		join := a.join()
		join.TwoStep, join.Protocols[0].Metadata = true, slices.Concat(metadata, nullBytes, owned[2:len(owned)-4])
		return join
	}
}

func (r *mixedRun) hear(a *app, reply Reply) {
	_, wasHeartbeat := a.asked.(Heartbeat)
	switch err := reply.Err; {
	case err == nil && !a.classic:
		a.learn(reply.Standing)
		a.unsure = false
	case errors.Is(err, errBusy) && (wasHeartbeat || !a.classic):
		a.unsure = true
	case !a.classic:
		a.generation, a.consuming, a.told, a.unsure = JoinEpoch, nil, nil, true
	case err == nil:
		r.hearAsClassic(a, reply)
	case errors.Is(err, ErrMemberIDRequired):
		a.MemberID, a.next = reply.Joined.MemberID, r.joinOf(a)
	case errors.Is(err, ErrUnknownMember), errors.Is(err, ErrFencedInstance):
		a.MemberID, a.consuming, a.told, a.next = "", nil, nil, r.joinOf(a)
	default:
		a.next = r.joinOf(a)
	}
}

func (r *mixedRun) hearAsClassic(a *app, reply Reply) {
	switch a.asked.(type) {
	case Join:
		a.MemberID, a.generation = reply.Joined.MemberID, reply.Joined.Generation
		sync := a.sync(r.assignAsLeader(reply.Joined.Members))
		a.next = func() Input { return sync }
	case Sync:
		assignment, _ := readAssignment(reply.Synced.Assignment)
		a.told, a.next = a.known.resolve(assignment.partitions), nil
		a.forfeited = slices.DeleteFunc(a.forfeited, func(p Partition) bool { return contains(a.told, p) })
	}
}

func (c catalog) resolve(named []namedPartition) (partitions []Partition) {
	for _, n := range named {
		if p, ok := n.in(c.TopicByName("", n.topic)); ok {
			partitions = append(partitions, p)
		}
	}
	slices.SortFunc(partitions, comparePartitions)
	return partitions
}

// assignAsLeader deals partitions out, but withholds those that another member owns.
func (r *mixedRun) assignAsLeader(members []JoinedMember) map[string][]byte {
	owners, subscribers, shares := map[Partition]string{}, map[string][]string{}, map[string][]Partition{}
	for _, m := range members {
		subscription, _ := readSubscription(m.Metadata)
		for _, p := range r.topics.resolve(subscription.owned) {
			owners[p] = m.MemberID
		}
		for _, topic := range subscription.topics {
			subscribers[topic] = append(subscribers[topic], m.MemberID)
		}
	}
	for topic := range r.topics.Topics("") {
		for index := int32(0); index < topic.Partitions && len(subscribers[topic.Name]) > 0; index++ {
			p, to := Partition{Topic: topic.ID(), Index: index}, subscribers[topic.Name][int(index)%len(subscribers[topic.Name])]
			if owners[p] == "" || owners[p] == to {
				shares[to] = append(shares[to], p)
			}
		}
	}
	assignments := make(map[string][]byte)
	for id, share := range shares {
		assignments[id] = writeAssignment(nil, share, r.topics, billing.Namespace)
	}
	return assignments
}

// checkExclusive excuses only clients that have been put out of the group, and do not know it yet.
func (r *mixedRun) checkExclusive() map[Partition]*app {
	g, consumers := r.m.groups[billing], make(map[Partition]*app)
	for _, a := range r.apps {
		if g == nil || g.classic.byID[a.MemberID] == nil && (g.consumer == nil || g.consumer.members[a.MemberID] == nil) {
			a.forfeited = slices.Clone(a.consuming)
			continue
		}
		for _, p := range a.consuming {
			if a.classic && contains(a.forfeited, p) {
				continue
			}
			if other := consumers[p]; other != nil {
				r.t.Fatalf("%s and %s both consume %v", a.MemberID, other.MemberID, p)
			}
			consumers[p] = a
		}
	}
	return consumers
}

// checkLiveState demands alarms for all deadlines, and that with nothing in
// flight the live group, its indexes too, is what its records say.
func (r *mixedRun) checkLiveState() {
	g := r.m.groups[billing]
	if g == nil || g.consumer == nil {
		return
	}
	for _, m := range g.consumer.members {
		if g.alarm.IsZero() || g.alarm.After(m.sessionEnd) || !m.deadline.IsZero() && g.alarm.After(m.deadline) {
			r.t.Fatalf("a deadline of %s comes before its group's alarm", m.id)
		}
	}
	if g.writes == 0 && r.rng.IntN(8) == 0 {
		equal(r.t, "the live group", printConsumer(g.consumer), printConsumer(g.storedConsumer.live()))
	}
}

func printConsumer(c *consumer) string {
	everyone := make(map[string]*consumerMember)
	for id := range c.members {
		everyone[id] = nil
	}
	holders := make(map[Partition]string)
	for p, m := range c.holders {
		holders[p] = m.id
	}
	return fmt.Sprint(c.changeRecord(everyone), holders, c.votes, c.classics, c.support, c.interest.names,
		slices.Sorted(maps.Keys(c.interest.patterns)), slices.Sorted(maps.Keys(c.byInstance)))
}

func (r *mixedRun) converge() {
	r.calm, r.refusing = true, false
	if r.applied != nil {
		r.advanceLog()
	}
	r.holding = false
	r.ack()
	for round := range 200 {
		for _, a := range r.apps {
			if round == 150 && a.classic && a.next == nil {
				a.next = r.joinOf(a) // as it does on seeing that topics have changed
			}
			r.run(a)
			r.checkExclusive()
		}
		r.advance(time.Second / 2)
	}
	consumers := r.checkExclusive()
	for topic := range r.topics.Topics("") {
		wanted := slices.ContainsFunc(r.apps, func(a *app) bool { return a.wants(topic.Name) })
		for index := range topic.Partitions {
			if a := consumers[Partition{Topic: topic.ID(), Index: index}]; wanted != (a != nil) || wanted && !a.wants(topic.Name) {
				r.t.Fatalf("partition %d of %s is consumed by %+v", index, topic.Name, a)
			}
		}
	}
	equal(r.t, "the state", r.m.groups[billing].summary().State, Stable)
	r.checkRebuilds()
}
