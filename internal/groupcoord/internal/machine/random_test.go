package machine

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
)

// forSeeds runs a test with fresh seeds, and returns how many. QUIRE_SEED replays one run.
func forSeeds(t *testing.T, runs uint64, run func(t *testing.T, seed uint64)) int {
	first := rand.Uint64()
	if text := os.Getenv("QUIRE_SEED"); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("QUIRE_SEED: %v", err)
		}
		first, runs = seed, 1
	}
	for i := range runs {
		t.Run("QUIRE_SEED="+strconv.FormatUint(first+i, 10), func(t *testing.T) { run(t, first+i) })
	}
	return int(runs)
}

// TestReplayAndSnapshotRebuildTheSameState runs careless clients against a log
// that is slow, refuses records and crashes.
func TestReplayAndSnapshotRebuildTheSameState(t *testing.T) {
	stable := 0
	runs := forSeeds(t, 60, func(t *testing.T, seed uint64) {
		r := newRandomRun(t, seed)
		for range 600 {
			r.act()
			r.learn()
			r.checkLiveState()
		}
		r.finish()
		stable += len(r.assignments)
	})
	if runs > 1 && stable < runs {
		t.Errorf("only %d assignments were handed out in %d runs", stable, runs)
	}
}

type randomRun struct {
	*world
	rng     *rand.Rand
	clients []*randomClient
	// open holds the requests not yet answered, with who must learn from the reply.
	open map[Ticket]*randomClient
	// applied is a write whose acknowledgement the machine has not yet been told of.
	applied *Write
	// assignments is what each member was handed in each generation.
	assignments map[handout]string
}

type randomClient struct {
	peer
	group GroupID
}

type handout struct {
	member     string
	generation int32
}

func newRandomRun(t *testing.T, seed uint64) *randomRun {
	r := &randomRun{world: newWorld(t), rng: rand.New(rand.NewPCG(seed, 0)), open: map[Ticket]*randomClient{}, assignments: map[handout]string{}}
	r.holding = true
	r.settings.GroupMaxSize = 2 + r.rng.IntN(3)
	r.settings.GroupInitialRebalanceDelay = time.Duration(r.rng.IntN(2)) * time.Second
	r.settings.OffsetsRetention = time.Minute
	for i := range 7 {
		c := &randomClient{group: GroupID{Namespace: billing.Namespace, Name: strconv.Itoa(i % 2)}}
		if i >= 4 {
			c.InstanceID = new("instance") // two clients of group 0 fight over it
		}
		r.clients = append(r.clients, c)
	}
	return r
}

func (r *randomRun) act() {
	r.refusing = r.rng.IntN(25) == 0
	switch n := r.rng.IntN(100); {
	case n < 55:
		c := r.clients[r.rng.IntN(len(r.clients))]
		r.open[r.ask(r.request(c))] = c
	case n < 85:
		r.advanceLog()
	case n < 93:
		r.advance(time.Duration(r.rng.ExpFloat64() * float64(3*time.Second)))
	case n < 94:
		r.advance(time.Minute)
	case n < 96:
		r.event(Expire{})
	case n < 97:
		delete(r.topics, r.topic())
		r.topics[r.topic()] = "other"
		r.event(DropTopics{})
	case n < 99:
		r.checkRebuilds()
		r.log = snapshotOf(r.m)
	default:
		for range r.rng.IntN(len(r.inFlight) + 1) {
			r.applyOne()
		}
		r.checkRebuilds()
		r.applied = nil
		clear(r.open)
		r.restart()
	}
}

func (r *randomRun) topic() metapb.TopicID { return metapb.TopicID{byte(1 + r.rng.IntN(3))} }

func (r *randomRun) advanceLog() {
	switch {
	case r.applied != nil:
		r.event(Written{Write: r.applied})
		r.applied = nil
	case len(r.inFlight) > 0:
		r.applied = r.applyOne()
	}
}

func (r *randomRun) request(c *randomClient) Input {
	switch n := r.rng.IntN(100); {
	case n < 35:
		join := c.join()
		if r.rng.IntN(8) == 0 {
			join = offering(c.peer, [][]string{{"sticky"}, {"sticky", "range"}}[r.rng.IntN(2)]...)
		}
		join.Group, join.TwoStep, join.CanSkipAssignment = c.group, r.rng.IntN(2) == 0, r.rng.IntN(2) == 0
		return join
	case n < 65:
		sync := c.sync(map[string][]byte{})
		for _, other := range r.clients {
			sync.Assignments[other.MemberID] = assigned("orders", r.rng.Int32())
		}
		sync.Group = c.group
		return sync
	case n < 72:
		return Heartbeat{Group: c.group, Member: c.Identity, Generation: c.generation}
	case n < 90:
		commit := []peer{c.peer, outsider}[r.rng.IntN(2)].commit(r.topic(), r.rng.Int64())
		commit.Group, commit.Cursors[0].Partition.Index = c.group, r.rng.Int32N(3)
		return commit
	case n < 96:
		return Leave{Group: c.group, Members: []Leaver{{Identity: c.Identity}}}
	}
	return Delete{Group: c.group}
}

func (r *randomRun) learn() {
	for _, ticket := range slices.Sorted(maps.Keys(r.open)) {
		reply, ok := r.replies[ticket]
		if !ok {
			continue
		}
		c := r.open[ticket]
		delete(r.open, ticket)
		switch {
		case reply.Joined.MemberID != "":
			c.MemberID, c.generation = reply.Joined.MemberID, reply.Joined.Generation
		case errors.Is(reply.Err, ErrUnknownMember), errors.Is(reply.Err, ErrFencedInstance):
			c.MemberID = ""
		case len(reply.Synced.Assignment) > 0:
			r.checkHandout(c, reply.Synced.Assignment)
		}
	}
}

// checkHandout demands that an assignment is durable when it is handed out.
func (r *randomRun) checkHandout(c *randomClient, assignment []byte) {
	stored := r.m.groups[c.group].stored
	for _, m := range stored.GetMembers() {
		if string(m.Assignment) == string(assignment) {
			key := handout{string(m.Id), stored.Generation}
			if earlier, ok := r.assignments[key]; ok {
				equal(r.t, "a second assignment in one generation", string(assignment), earlier)
			}
			r.assignments[key] = string(assignment)
			return
		}
	}
	r.t.Fatalf("assignment %q was handed out but is not in %v", assignment, stored)
}

// checkLiveState recounts the indexes, and demands an alarm for whatever waits.
func (r *randomRun) checkLiveState() {
	invitations, subscribers := 0, map[metapb.TopicID]int{}
	for _, g := range r.m.groups {
		c := &g.classic
		joining := 0
		for _, m := range c.members {
			if m.join != 0 {
				joining++
			}
			if !m.parked() && (g.alarm.IsZero() || g.alarm.After(m.sessionEnd)) {
				r.t.Fatalf("the session of %s ends before its group's alarm", m.MemberID)
			}
		}
		if joining != c.joining || len(c.byID) != len(c.members) {
			r.t.Fatalf("the indexes of %+v do not match its members", c)
		}
		if c.state == PreparingRebalance && (c.deadline.IsZero() || g.alarm.IsZero() || g.alarm.After(c.deadline)) {
			r.t.Fatalf("group %v could collect joins for ever", g.id)
		}
		invitations += len(c.invited)
		for topic := range g.subscriptions {
			subscribers[topic]++
		}
	}
	if invitations != r.m.invitations.Len() || !maps.Equal(subscribers, r.m.subscribers) {
		r.t.Fatal("the shard's indexes do not match its groups")
	}
}

type appliedGroup struct {
	stored        string
	subscriptions map[metapb.TopicID]subscription
}

// appliedState does not go through Snapshot, so that it sees what that leaves out.
func appliedState(m *Machine) map[GroupID]appliedGroup {
	state := make(map[GroupID]appliedGroup)
	for id, g := range m.groups {
		if g.stored != nil || len(g.subscriptions) > 0 {
			stored := g.stored.String()
			if g.storedConsumer != nil {
				stored += printConsumer(g.storedConsumer.live())
			}
			state[id] = appliedGroup{stored, maps.Collect(maps.All(g.subscriptions))}
		}
	}
	return state
}

func (r *randomRun) checkRebuilds() {
	want := appliedState(r.m)
	equal(r.t, "the replayed state", appliedState(r.replay(r.log)), want)
	equal(r.t, "the restored state", appliedState(r.replay(snapshotOf(r.m))), want)
}

// finish lets the clients fall silent. Everything must then be answered, end
// up as it would after a restart, and in time expire.
func (r *randomRun) finish() {
	r.refusing = false
	if r.applied != nil {
		r.advanceLog()
	}
	r.holding = false
	r.ack()
	r.learn()
	r.advance(time.Hour)
	for ticket := range r.open {
		if _, ok := r.replies[ticket]; !ok {
			r.t.Fatalf("request %d was never answered", ticket)
		}
	}
	r.checkRebuilds()
	equal(r.t, "the next alarm", r.m.NextAlarm(), time.Time{})

	live := r.m
	r.restart()
	equal(r.t, "the number of groups after a restart", len(r.m.groups), len(live.groups))
	for id, g := range live.groups {
		equal(r.t, "the generation after a restart", r.m.groups[id].classic.record().String(), g.classic.record().String())
	}
	r.event(Expire{})
	equal(r.t, "the number of groups after expiry", len(r.m.groups), 0)
}
