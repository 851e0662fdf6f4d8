package machine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// modern is what a client of the consumer protocol remembers. Its generation is its epoch.
type modern struct {
	peer
	told []Partition
}

func newModern(id string) *modern { return &modern{peer: peer{Identity: Identity{MemberID: id}}} }

func staticModern(id, instance string) *modern {
	m := newModern(id)
	m.InstanceID = &instance
	return m
}

func ofOrders(indexes ...int32) []Partition {
	partitions := []Partition{}
	for _, index := range indexes {
		partitions = append(partitions, Partition{Topic: orders, Index: index})
	}
	return partitions
}

// idle says that nothing has changed.
func (m *modern) idle() ConsumerHeartbeat {
	return ConsumerHeartbeat{Group: billing, Member: m.Identity, Epoch: m.generation}
}

func (m *modern) at(epoch int32) ConsumerHeartbeat {
	in := m.idle()
	in.Epoch = epoch
	return in
}

// ack says that the member owns just what it was told.
func (m *modern) ack() ConsumerHeartbeat {
	in := m.idle()
	in.Owned = append([]Partition{}, m.told...)
	return in
}

func (m *modern) enter() ConsumerHeartbeat {
	in := m.at(JoinEpoch)
	in.RebalanceTimeout, in.Topics, in.Owned = new(rebalanceTimeout), []string{"orders"}, []Partition{}
	return in
}

func (m *modern) learn(standing Standing) {
	m.MemberID, m.generation = standing.MemberID, standing.Epoch
	if standing.Assignment != nil {
		m.told = standing.Assignment
	}
}

func (w *world) beat(m *modern, in ConsumerHeartbeat) Standing {
	w.t.Helper()
	standing := w.got(w.ask(in), nil).Standing
	m.learn(standing)
	return standing
}

func (w *world) wantTold(m *modern, epoch int32, partitions []Partition) {
	w.t.Helper()
	equal(w.t, m.MemberID+"'s epoch", m.generation, epoch)
	equal(w.t, m.MemberID+"'s assignment", m.told, partitions)
}

func (w *world) consumerGroup() ConsumerDescription {
	w.t.Helper()
	d, err := w.m.DescribeConsumer(billing, w.settings.ConsumerAssignors)
	if err != nil {
		w.t.Fatal(err)
	}
	return d
}

// converge has the members acknowledge all that they are told.
func (w *world) converge(members ...*modern) {
	w.t.Helper()
	for range 3 {
		for _, m := range members {
			w.beat(m, m.ack())
		}
	}
	equal(w.t, "the state", w.consumerGroup().State, Stable)
}

// pair makes a stable group at epoch 3, in which a has partitions 0 and 1 and b the others.
func (w *world) pair(a, b *modern) {
	w.t.Helper()
	w.beat(a, a.enter())
	w.beat(b, b.enter())
	w.converge(a, b)
	w.wantTold(a, 3, ofOrders(0, 1))
	w.wantTold(b, 3, ofOrders(2, 3))
}

func (w *world) wantActive(want map[int32]string) {
	w.t.Helper()
	equal(w.t, "the active consumers", w.active(), want)
}

func TestPartitionMovesOnlyOnceItsHolderHasRevokedIt(t *testing.T) {
	for name, between := range map[string]func(*world){
		"on one coordinator": func(*world) {},
		"across reloads":     (*world).restart,
		"across snapshots":   func(w *world) { w.log = snapshotOf(w.m); w.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			w, a, b := newWorld(t), newModern("a"), newModern("b")
			step := func(m *modern, in ConsumerHeartbeat, epoch int32, told []Partition) {
				t.Helper()
				w.beat(m, in)
				w.wantTold(m, epoch, told)
				between(w)
			}
			step(a, a.enter(), 2, ofOrders(0, 1, 2, 3))
			step(b, b.enter(), 3, ofOrders())
			stillAll := a.ack()
			step(a, a.idle(), 2, ofOrders(0, 1))
			step(a, a.idle(), 2, ofOrders(0, 1))
			step(a, stillAll, 2, ofOrders(0, 1))
			step(b, b.ack(), 3, ofOrders())
			equal(t, "the state", w.consumerGroup().State, Reconciling)
			w.wantActive(map[int32]string{0: "a", 1: "a", 2: "a", 3: "a"})

			step(a, a.ack(), 3, ofOrders(0, 1))
			w.wantActive(map[int32]string{0: "a", 1: "a"})
			step(b, b.idle(), 3, ofOrders(2, 3))
			equal(t, "the state", w.consumerGroup().State, Stable)
			w.wantActive(map[int32]string{0: "a", 1: "a", 2: "b", 3: "b"})
		})
	}
}

func TestReplyWaitsForEveryRecordThatItCouldTellOf(t *testing.T) {
	w, a := newWorld(t), newModern("a")
	w.holding = true
	first, retry := w.ask(a.enter()), w.ask(a.enter())
	equal(t, "the records in flight", len(w.inFlight), 1)
	w.parked(first)
	w.parked(retry)
	w.ack()
	equal(t, "the retry's assignment", w.got(retry, nil).Standing.Assignment, ofOrders(0, 1, 2, 3))
}

func TestRefusedRecordTakesTheStepBack(t *testing.T) {
	w, a, b, c := newWorld(t), newModern("a"), newModern("b"), newModern("c")
	w.refusing = true
	w.got(w.ask(a.enter()), errBusy)
	w.wantNoGroup()

	w.refusing = false
	w.pair(a, b)
	before := w.consumerGroup()
	w.refusing = true
	w.got(w.ask(c.enter()), errBusy)
	w.got(w.ask(b.at(LeaveEpoch)), errBusy)
	w.beat(a, a.idle())
	w.advance(2 * sessionTimeout)
	equal(t, "the group", w.consumerGroup(), before)

	w.refusing = false
	w.advance(retryDelay)
	equal(t, "the state once the log takes records", w.consumerGroup().State, Empty)
}

func TestRecordsNameOnlyWhatChanged(t *testing.T) {
	w := newWorld(t)
	w.topics[orders] = "orders/200"
	var members []*modern
	for i := range 100 {
		members = append(members, newModern(fmt.Sprint("m", i)))
		w.beat(members[i], members[i].enter())
	}
	w.converge(members...)
	records := len(w.log)
	w.converge(members...)
	equal(t, "the number of records after idle heartbeats", len(w.log), records)

	w.ask(newModern("late").enter())
	var r grouppb.Record
	if err := proto.Unmarshal(w.log[records], &r); err != nil {
		t.Fatal(err)
	}
	changed := r.GetConsumerChange().Members
	equal(t, "the number of members in a join's record", len(changed), 2)
	if donor := changed[1]; donor.Target == nil || donor.Profile != nil || donor.Progress != nil {
		t.Fatalf("of the donor the record has %v, want its target alone", donor)
	}
}

func TestMemberMayMissOneReply(t *testing.T) {
	w, a, b := newWorld(t), newModern("a"), newModern("b")
	w.beat(a, a.enter())
	greedy := a.ack()
	w.beat(b, b.enter())
	w.beat(a, a.idle())
	w.ask(a.ack()) // raises its epoch to 3

	w.got(w.ask(greedy), ErrFencedEpoch)
	w.got(w.ask(a.idle()), ErrFencedEpoch)
	w.got(w.ask(a.at(1)), ErrFencedEpoch)
	w.got(w.ask(a.at(4)), ErrFencedEpoch)
	equal(t, "an assignment that has not changed", w.beat(a, a.ack()).Assignment, nil)
	w.wantTold(a, 3, ofOrders(0, 1))

	full := a.enter()
	full.Epoch, full.Owned = 3, a.told
	equal(t, "the assignment after a full request", w.beat(a, full).Assignment, ofOrders(0, 1))
}

func TestSilentAndSlowMembersAreRemoved(t *testing.T) {
	w, a, b := newWorld(t), newModern("a"), newModern("b")
	w.pair(a, b)
	w.advance(sessionTimeout - time.Millisecond)
	w.beat(a, a.idle())
	w.wantTold(a, 3, ofOrders(0, 1))
	w.advance(time.Millisecond)
	w.got(w.ask(b.idle()), ErrUnknownMember)
	w.beat(a, a.idle())
	w.wantTold(a, 4, ofOrders(0, 1, 2, 3))

	w.beat(b, b.enter())
	w.beat(a, a.idle())
	w.restart()
	for range rebalanceTimeout / time.Second {
		w.beat(a, a.idle())
		w.beat(b, b.idle())
		w.advance(time.Second)
	}
	w.got(w.ask(a.idle()), ErrUnknownMember)
	w.beat(b, b.idle())
	w.wantTold(b, 6, ofOrders(0, 1, 2, 3))
}

func TestStaticMemberPausesAndIsSucceeded(t *testing.T) {
	w, a, b, heir := newWorld(t), staticModern("a", "x"), newModern("b"), staticModern("heir", "x")
	w.pair(a, b)
	w.got(w.ask(heir.enter()), ErrUnreleasedInstance)
	w.got(w.ask(b.at(PauseEpoch)), ErrInvalidHeartbeat)
	equal(t, "the epoch of a paused member", w.got(w.ask(a.at(PauseEpoch)), nil).Standing.Epoch, PauseEpoch)
	w.restart()
	w.got(w.ask(staticModern("b", "x").enter()), ErrFencedInstance)

	w.settings.ConsumerGroupMaxSize = 2
	w.beat(heir, heir.enter())
	w.wantTold(heir, 3, ofOrders(0, 1))
	w.got(w.ask(a.idle()), ErrFencedInstance)
	w.got(w.ask(a.at(LeaveEpoch)), ErrFencedInstance)
	w.got(w.ask(newModern("c").enter()), ErrGroupFull)

	w.got(w.ask(newModern("heir").at(PauseEpoch)), nil)
	w.advance(sessionTimeout / 2)
	w.beat(b, b.idle())
	w.wantTold(b, 3, ofOrders(2, 3))
	w.advance(sessionTimeout / 2)
	w.beat(b, b.idle())
	w.wantTold(b, 4, ofOrders(0, 1, 2, 3))
}

func TestGroupFollowsItsTopics(t *testing.T) {
	w, a := newWorld(t), newModern("a")
	delete(w.topics, orders)
	w.beat(a, a.enter())
	w.wantTold(a, 2, ofOrders())
	w.topics[orders] = "orders/1"
	w.converge(a)
	w.wantTold(a, 3, ofOrders(0))
	w.topics[orders] = "orders/2"
	w.restart()
	w.converge(a)
	w.wantTold(a, 4, ofOrders(0, 1))

	delete(w.topics, refunds)
	w.restart()
	w.converge(a)
	w.wantTold(a, 4, ofOrders(0, 1))

	reborn := metapb.TopicID{9}
	delete(w.topics, orders)
	w.topics[reborn] = "orders/2"
	w.converge(a)
	w.wantTold(a, 5, []Partition{{Topic: reborn}, {Topic: reborn, Index: 1}})
}

func TestPatternMatchesWholeNames(t *testing.T) {
	for text, want := range map[string][]string{
		`orders`: {"orders"}, `order`: nil, `orders|fun`: {"orders"}, `.*s`: {"orders", "refunds"},
		`(?i)ORDERS`: {"orders"}, `\Qorders`: {"orders"}, `^.*?$`: {"orders", "refunds"}, `o|orders`: {"orders"},
	} {
		compiled, err := compilePattern(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		var got []string
		for _, name := range []string{"orders", "refunds"} {
			if compiled.MatchString(name) {
				got = append(got, name)
			}
		}
		equal(t, "what "+text+" matches", got, want)
	}
}

func TestPatternSubscriptionFollowsTheCatalog(t *testing.T) {
	w, a := newWorld(t), newModern("a")
	w.topics[orders] = "orders/1"
	join := a.enter()
	for _, bad := range []string{`[`, `a)|(b`, `(?=x)`, strings.Repeat("a", maxNameBytes+1), strings.Repeat("a{1000}", 70), strings.Repeat(`\pL`, 200)} {
		join.Pattern = &bad
		w.got(w.ask(join), ErrInvalidPattern)
		w.wantNoGroup()
	}
	join.Topics, join.Pattern = nil, new("ord.*")
	w.beat(a, join)
	w.wantTold(a, 2, ofOrders(0))

	w.restart()
	w.topics[metapb.TopicID{3}] = "ordinals/1"
	w.converge(a)
	w.wantTold(a, 3, append(ofOrders(0), Partition{Topic: metapb.TopicID{3}}))

	byName := a.idle()
	byName.Topics, byName.Pattern = []string{"orders", "orders"}, new("")
	w.beat(a, byName)
	w.converge(a)
	w.wantTold(a, 4, ofOrders(0))
}

func TestAssignmentIntervalBatchesJoinsButNotRevocations(t *testing.T) {
	w, a, b, c := newWorld(t), newModern("a"), newModern("b"), newModern("c")
	w.groupSettings.ConsumerAssignmentInterval = time.Second
	w.beat(a, a.enter())
	w.beat(b, b.enter())
	w.beat(c, c.enter())
	w.wantTold(c, 2, ofOrders())
	equal(t, "the state", w.consumerGroup().State, Assigning)

	quit := a.idle()
	quit.Topics = []string{}
	w.beat(a, quit)
	w.wantTold(a, 2, ofOrders())
	w.advance(time.Second)
	w.converge(a, b, c)
	equal(t, "the shares", []int{len(a.told), len(b.told), len(c.told)}, []int{0, 2, 2})
}

func TestMostMembersChooseTheAssignor(t *testing.T) {
	w, a, b := newWorld(t), staticModern("a", "second"), staticModern("b", "first")
	w.pair(a, b)
	vote := a.idle()
	vote.Assignor = new("sticky")
	w.got(w.ask(vote), ErrUnknownAssignor)
	vote.Assignor = new("range")
	w.beat(a, vote)
	w.converge(a, b)
	equal(t, "the assignor", w.consumerGroup().Assignor, "range")
	w.wantTold(b, 4, ofOrders(0, 1)) // ranges go by instance id
}

func TestInvalidHeartbeatsLeaveNoGroup(t *testing.T) {
	w := newWorld(t)
	for name, spoil := range map[string]func(*ConsumerHeartbeat){
		"blank group":          func(in *ConsumerHeartbeat) { in.Group.Name = " " },
		"blank instance":       func(in *ConsumerHeartbeat) { in.Member.InstanceID = new("") },
		"blank rack":           func(in *ConsumerHeartbeat) { in.Rack = new("") },
		"long member id":       func(in *ConsumerHeartbeat) { in.Member.MemberID = strings.Repeat("m", maxNameBytes+1) },
		"no member id":         func(in *ConsumerHeartbeat) { in.Member.MemberID, in.Epoch = "", 1 },
		"no rebalance timeout": func(in *ConsumerHeartbeat) { in.RebalanceTimeout = nil },
		"no subscription":      func(in *ConsumerHeartbeat) { in.Topics = nil },
		"huge subscription":    func(in *ConsumerHeartbeat) { in.Topics = slices.Repeat([]string{strings.Repeat("t", 1<<10)}, 8<<10) },
		"long topic name":      func(in *ConsumerHeartbeat) { in.Topics = []string{"orders", strings.Repeat("t", maxNameBytes+1)} },
		"partitions not given": func(in *ConsumerHeartbeat) { in.Owned = nil },
		"partitions owned":     func(in *ConsumerHeartbeat) { in.Owned = ofOrders(0) },
		"epoch -3":             func(in *ConsumerHeartbeat) { in.Epoch = -3 },
	} {
		t.Log(name)
		in := newModern("a").enter()
		spoil(&in)
		w.got(w.ask(in), ErrInvalidHeartbeat)
	}
	w.got(w.ask(newModern("a").at(1)), ErrGroupNotFound)
	equal(t, "the number of groups", len(w.m.groups), 0)
}

func TestCommitIsFencedByTheEpochInWhichThePartitionWasGiven(t *testing.T) {
	w, a, b := newWorld(t), newModern("a"), newModern("b")
	commit := func(m *modern, epoch, index int32) Commit {
		in := m.commit(orders, 1)
		in.Generation, in.Cursors[0].Partition.Index = epoch, index
		return in
	}
	w.pair(a, b)
	w.ask(b.at(LeaveEpoch))
	w.converge(a)
	w.restart()
	w.got(w.ask(commit(a, 2, 0)), nil)
	w.got(w.ask(commit(a, 1, 0)), ErrStaleEpoch)
	w.got(w.ask(commit(a, 3, 2)), ErrStaleEpoch) // b had it then
	w.got(w.ask(commit(a, 4, 2)), nil)
	w.got(w.ask(commit(a, 5, 2)), ErrStaleEpoch)
	w.got(w.ask(commit(b, 3, 2)), ErrUnknownMember)
	w.got(w.ask(outsider.commit(orders, 1)), ErrUnknownMember)
	old := commit(a, 4, 0)
	old.ClassicOnly = true
	w.got(w.ask(old), ErrClassicOnly)

	inTransaction := func(in Commit) Ticket {
		return w.ask(TransactionalCommit{Commit: in, Watch: w.m.WatchMarkers(billing, 7)})
	}
	w.got(inTransaction(old), nil)
	w.got(inTransaction(outsider.commit(orders, 1)), nil)
	w.got(inTransaction(commit(a, 3, 2)), ErrStaleEpoch)
	w.got(inTransaction(commit(b, 3, 2)), ErrUnknownMember)

	equal(t, "a read at the epoch", w.m.CheckReader(billing, "a", 4), nil)
	equal(t, "a read at an old epoch", w.m.CheckReader(billing, "a", 3), ErrStaleEpoch)
	equal(t, "a read by a stranger", w.m.CheckReader(billing, "b", 3), ErrUnknownMember)
}

func TestConsumerGroupKeepsCursorsWhileItSubscribes(t *testing.T) {
	w, a := newWorld(t), newModern("a")
	w.groupSettings.ConsumerSessionTimeout = 3 * retention
	join := a.enter()
	join.Topics, join.Pattern = nil, new("ord.*")
	w.beat(a, join)
	w.ask(a.commit(orders, 1))
	w.ask(a.commit(refunds, 2))
	w.advance(retention)
	w.event(Expire{})
	w.wantOffset(orders, 1)
	w.wantOffset(refunds, -1)
	w.got(w.ask(Delete{Group: billing}), ErrGroupNotEmpty)

	w.ask(a.at(LeaveEpoch))
	w.got(w.ask(outsider.commit(refunds, 3)), nil)
	w.event(Expire{})
	w.restart()
	w.wantOffset(orders, -1)
	equal(t, "the list", w.m.List(billing.Namespace, 0), []Summary{{Group: billing, Type: ConsumerGroup, State: Empty, ProtocolType: "consumer"}})
	w.advance(retention)
	w.event(Expire{})
	w.wantNoGroup()
}

func TestJoinOutlivesADeletionInFlight(t *testing.T) {
	w, a := newWorld(t), newModern("a")
	w.beat(a, a.enter())
	w.ask(a.at(LeaveEpoch))
	w.holding = true
	deletion, join := w.ask(Delete{Group: billing}), w.ask(a.enter())
	w.ack()
	w.got(deletion, nil)
	a.learn(w.got(join, nil).Standing)
	w.restart()
	w.converge(a)
	w.wantTold(a, 4, ofOrders(0, 1, 2, 3))
}

func TestDeleteCursorsSparesTopicsThatAreRead(t *testing.T) {
	both := DeleteCursors{Group: billing, Partitions: []Partition{{Topic: orders}, {Topic: refunds}}}
	for name, subscribe := range map[string]func(*world){
		"classic":  func(w *world) { w.form(&peer{}) },
		"consumer": func(w *world) { w.ask(newModern("a").enter()) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.got(w.ask(both), ErrGroupNotFound)
			w.ask(outsider.commit(orders, 1))
			w.ask(outsider.commit(refunds, 2))
			w.got(w.ask(TransactionalCommit{Commit: outsider.commit(refunds, 3), Watch: w.m.WatchMarkers(billing, 7)}), nil)
			subscribe(w)

			w.holding = true
			deletion := w.ask(both)
			w.parked(deletion)
			w.ack()
			equal(t, "the outcomes", w.got(deletion, nil).Each, []error{ErrSubscribed, nil})
			w.restart()
			w.wantOffset(orders, 1)
			equal(t, "the deleted cursor", w.m.Cursors(billing, both.Partitions)[1], NoCursor())
		})
	}
	t.Run("another protocol type", func(t *testing.T) {
		w := newWorld(t)
		join := peer{}.join()
		join.ProtocolType = "connect"
		w.ask(join)
		w.got(w.ask(both), ErrGroupNotEmpty)
	})
}

func TestThousandMembersShareTenThousandPartitions(t *testing.T) {
	w := newWorld(t)
	w.topics[orders], w.groupSettings.ConsumerAssignmentInterval = "orders/10000", time.Second
	members := make([]*modern, 1000)
	for i := range members {
		members[i] = newModern(fmt.Sprint("m", i))
		w.beat(members[i], members[i].enter())
		w.advance(5 * time.Millisecond)
	}
	w.advance(time.Second)
	w.converge(members...)
	for _, m := range members {
		equal(t, "a member's share", len(m.told), 10)
	}
	before := w.consumerGroup()
	w.log = snapshotOf(w.m)
	for _, record := range w.log {
		if len(record) > 2*recordBytes {
			t.Fatalf("a record of the snapshot has %d bytes", len(record))
		}
	}
	w.restart()
	equal(t, "the restored group", w.consumerGroup(), before)
}

// Printing a parsed pattern takes milliseconds for each wide class, under the shard's lock.
func TestPatternIsCompiledAsItWasWritten(t *testing.T) {
	const text = `\S+\.[^.]+`
	compiled, err := compilePattern(text)
	if err != nil || !strings.Contains(compiled.String(), text) {
		t.Fatalf("%s became %v, with error %v", text, compiled, err)
	}
}
