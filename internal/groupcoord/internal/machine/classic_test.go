package machine

import (
	"strings"
	"testing"
	"time"
)

func twoStep(p peer) Join {
	join := p.join()
	join.TwoStep = true
	return join
}

func offering(p peer, names ...string) Join {
	join := p.join()
	join.Protocols = nil
	for _, name := range names {
		join.Protocols = append(join.Protocols, Protocol{Name: name, Metadata: []byte("for " + name)})
	}
	return join
}

func TestFirstJoinTakesTwoStepsOnlyIfTheClientCan(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	a.MemberID = w.got(w.ask(twoStep(a)), ErrMemberIDRequired).Joined.MemberID
	w.wantGroup(Empty)
	equal(t, "the leader", w.joined(&a, w.ask(twoStep(a))).Leader, a.MemberID)

	direct := w.ask(b.join())
	w.joined(&a, w.ask(a.join()))
	w.joined(&b, direct)
	w.wantGroup(CompletingRebalance, &a, &b)
}

func TestRebalanceWaitsForAnIDGivenOutUntilItExpires(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.form(&a)
	b.MemberID = w.got(w.ask(twoStep(b)), ErrMemberIDRequired).Joined.MemberID
	rejoin := w.ask(a.join())
	w.advance(sessionTimeout - 1)
	w.parked(rejoin)
	w.advance(1)
	w.joined(&a, rejoin)
	w.got(w.ask(b.join()), ErrUnknownMember)
}

func TestIDsGivenOutAreBoundedAndLeaveNothingBehind(t *testing.T) {
	w := newWorld(t)
	var oldest, newest peer
	oldest.MemberID = w.got(w.ask(twoStep(peer{})), ErrMemberIDRequired).Joined.MemberID
	for i := range 2 * maxInvitations {
		join := twoStep(peer{})
		join.Group.Name = strings.Repeat("g", 1+i%7) + time.Duration(i).String()
		w.ask(join)
	}
	equal(t, "the number of groups", len(w.m.groups), maxInvitations)
	w.got(w.ask(oldest.join()), ErrUnknownMember)

	newest.MemberID = w.got(w.ask(twoStep(newest)), ErrMemberIDRequired).Joined.MemberID
	w.got(w.ask(newest.leave()), nil)
	w.advance(sessionTimeout)
	equal(t, "the number of groups", len(w.m.groups), 0)
	equal(t, "the next alarm", w.m.NextAlarm(), time.Time{})
	equal(t, "the number of records", len(w.log), 0)
}

func TestBadJoinsAreRefusedAndDisturbNobody(t *testing.T) {
	long := strings.Repeat("x", maxNameBytes+1)
	for name, tc := range map[string]struct {
		spoil func(*Join)
		want  error
	}{
		"empty group id":     {func(j *Join) { j.Group.Name = "" }, ErrInvalidGroupID},
		"long group id":      {func(j *Join) { j.Group.Name = long }, ErrInvalidGroupID},
		"long instance id":   {func(j *Join) { j.Member.InstanceID = &long }, ErrNameTooLong},
		"short session":      {func(j *Join) { j.SessionTimeout = time.Millisecond }, ErrInvalidSessionTimeout},
		"long session":       {func(j *Join) { j.SessionTimeout = 1001 * time.Hour }, ErrInvalidSessionTimeout},
		"unknown member":     {func(j *Join) { j.Member.MemberID = "nobody" }, ErrUnknownMember},
		"other type":         {func(j *Join) { j.ProtocolType = "connect" }, ErrInconsistentProtocol},
		"no common protocol": {func(j *Join) { j.Protocols[0].Name = "sticky" }, ErrInconsistentProtocol},
		"no protocol":        {func(j *Join) { j.Group.Name, j.Protocols = "new", nil }, ErrInconsistentProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var a peer
			w.form(&a)
			join := peer{}.join()
			tc.spoil(&join)
			w.got(w.ask(join), tc.want)
			w.wantGroup(Stable, &a)
			equal(t, "the number of groups", len(w.m.groups), 1)
		})
	}
}

func TestOnlyTheLeaderOrAChangedMemberRebalancesByRejoining(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.form(&a, &b)
	equal(t, "the generation", w.got(w.ask(b.join()), nil).Joined.Generation, b.generation)
	w.wantGroup(Stable, &a, &b)

	changed := offering(b, "range")
	second := w.ask(changed)
	w.wantGroup(PreparingRebalance, &a, &b)
	members := w.joined(&a, w.ask(a.join())).Members
	equal(t, "the follower's metadata", string(members[1].Metadata), "for range")
	equal(t, "the members shown to a follower", len(w.joined(&b, second).Members), 0)

	w.got(w.ask(a.sync(nil)), nil)
	w.parked(w.ask(a.join()))
	w.wantGroup(PreparingRebalance, &a, &b)
}

func TestProtocolIsVotedAmongThoseThatAllSupport(t *testing.T) {
	w := newWorld(t)
	var a peer
	w.joined(&a, w.ask(offering(a, "range", "sticky", "sticky", "own")))
	w.ask(offering(peer{}, "own", "sticky", "range"))
	w.ask(offering(peer{}, "sticky", "range"))
	equal(t, "the protocol", w.joined(&a, w.ask(offering(a, "range", "sticky", "own"))).Protocol, "sticky")
}

func TestSyncsAreHeldUntilTheLeadersAssignmentIsStored(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.gather(&a, &b)
	follower := w.ask(b.sync(nil))
	w.parked(follower)

	w.holding = true
	first := w.ask(a.sync(map[string][]byte{b.MemberID: []byte("first")}))
	retry := w.ask(a.sync(map[string][]byte{b.MemberID: []byte("second")}))
	w.got(first, ErrRebalancing)
	w.parked(follower)
	w.parked(retry)
	w.ack()
	w.wantAssignment(follower, []byte("first"))
	w.wantAssignment(retry, nil)

	w.restart()
	w.wantAssignment(w.ask(b.sync(nil)), []byte("first"))
}

func TestAssignmentStoredAfterANewRebalanceIsNotHandedOut(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.gather(&a)
	w.holding = true
	stale := w.ask(a.sync(map[string][]byte{a.MemberID: []byte("everything")}))
	newcomer := w.ask(b.join())
	w.got(stale, ErrRebalancing)
	w.joined(&a, w.ask(a.join()))
	w.joined(&b, newcomer)
	follower := w.ask(b.sync(nil))

	w.ack()
	w.parked(follower)
	w.wantGroup(CompletingRebalance, &a, &b)
	w.ask(a.sync(map[string][]byte{b.MemberID: []byte("half")}))
	w.ack()
	w.wantAssignment(follower, []byte("half"))
}

func TestRefusedAssignmentStartsAnotherRebalance(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.gather(&a, &b)
	follower := w.ask(b.sync(nil))
	w.refusing = true
	w.got(w.ask(a.sync(nil)), errBusy)
	w.got(follower, errBusy)
	w.wantGroup(PreparingRebalance, &a, &b)
}

func TestHeartbeatReportsARebalanceOnlyWhileJoinsAreCollected(t *testing.T) {
	w := newWorld(t)
	var a peer
	w.form(&a)
	w.ask(peer{}.join())
	w.got(w.ask(a.heartbeat()), ErrRebalancing)
	w.got(w.ask(a.sync(nil)), ErrRebalancing)

	old := a
	w.joined(&a, w.ask(a.join()))
	w.got(w.ask(a.heartbeat()), nil)
	w.got(w.ask(old.heartbeat()), ErrStaleGeneration)
	w.got(w.ask(peer{}.heartbeat()), ErrUnknownMember)
}

func TestSilentMemberIsRemovedWhenItsSessionEnds(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.form(&a, &b)
	w.stayAlive(sessionTimeout-1, &b)
	w.wantGroup(Stable, &a, &b)
	w.advance(1)
	w.wantGroup(PreparingRebalance, &b)
	equal(t, "the leader", w.joined(&b, w.ask(b.join())).Leader, b.MemberID)
}

func TestParkedMemberOutlivesItsSession(t *testing.T) {
	w := newWorld(t)
	var a, b peer
	w.form(&a)
	join := w.ask(b.join())
	w.stayAlive(3*sessionTimeout, &a)
	w.joined(&a, w.ask(a.join()))
	w.joined(&b, join)

	sync := w.ask(b.sync(nil))
	w.stayAlive(3*sessionTimeout, &a)
	w.got(w.ask(a.sync(nil)), nil)
	w.got(sync, nil)
	w.wantGroup(Stable, &a, &b)
}

func TestMembersThatDoNotRejoinOrSyncInTimeAreRemoved(t *testing.T) {
	w := newWorld(t)
	var a, b, c peer
	w.form(&a, &b)
	joinB, joinC := w.ask(offering(b, "range")), w.ask(c.join())
	w.stayAlive(rebalanceTimeout, &a)
	w.joined(&b, joinB)
	w.joined(&c, joinC)
	w.wantGroup(CompletingRebalance, &b, &c)

	follower := w.ask(c.sync(nil))
	w.stayAlive(rebalanceTimeout, &b)
	w.got(follower, ErrRebalancing)
	w.wantGroup(PreparingRebalance, &c)
}

func TestInitialDelayStartsOverWhileMembersArrive(t *testing.T) {
	w := newWorld(t)
	w.settings.GroupInitialRebalanceDelay = 3 * time.Second
	var a, b peer
	first := w.ask(a.join())
	w.advance(2 * time.Second)
	second := w.ask(b.join())
	w.advance(4*time.Second - 1)
	w.parked(first)
	w.advance(1)
	equal(t, "the number of members", len(w.joined(&a, first).Members), 2)
	equal(t, "the generation", w.joined(&b, second).Generation, 1)
}

func TestGroupMaxSizeTurnsAwayNewcomersAndShrinksALoadedGroup(t *testing.T) {
	w := newWorld(t)
	w.settings.GroupMaxSize = 2
	var a, b peer
	w.form(&a, &b)
	w.got(w.ask(peer{}.join()), ErrGroupFull)
	w.wantGroup(Stable, &a, &b)

	w.settings.GroupMaxSize = 1
	w.restart()
	first := w.ask(b.join())
	w.got(w.ask(a.join()), ErrGroupFull)
	w.joined(&b, first)
	w.wantGroup(CompletingRebalance, &b)
}

func TestLastLeaveIsAnsweredOnceTheEmptyGroupIsStored(t *testing.T) {
	w := newWorld(t)
	var a peer
	w.form(&a)
	w.holding = true
	leave := w.ask(Leave{Group: billing, Members: []Leaver{{Identity: Identity{MemberID: "nobody"}}, {Identity: a.Identity}}})
	w.parked(leave)
	w.ack()
	equal(t, "the outcomes", w.got(leave, nil).Each, []error{ErrUnknownMember, nil})
	w.restart()
	w.wantGroup(Empty)
}

func TestEmptyGroupIsStoredOnceTheLogHasRoom(t *testing.T) {
	w := newWorld(t)
	var a peer
	w.form(&a)
	w.refusing = true
	w.advance(2 * sessionTimeout)
	w.refusing = false
	w.advance(retryDelay)
	w.restart()
	w.wantGroup(Empty)
}

func TestStableGroupCarriesOnAfterARestart(t *testing.T) {
	w := newWorld(t)
	a, b := static(""), peer{}
	w.form(&a, &b)
	before, _ := w.m.Describe(billing)
	w.now = w.now.Add(time.Hour)
	w.restart()

	after, _ := w.m.Describe(billing)
	equal(t, "the description", after, before)
	w.advance(sessionTimeout - 1)
	w.got(w.ask(a.heartbeat()), nil)
	equal(t, "the leader", w.got(w.ask(b.join()), nil).Joined.Leader, a.MemberID)
	w.wantGroup(Stable, &a, &b)

	w.restart()
	w.advance(sessionTimeout)
	w.wantGroup(Empty)
}

func TestReturningStaticMemberKeepsItsAssignmentAndFencesItsOldID(t *testing.T) {
	w := newWorld(t)
	a, old := peer{}, static("b")
	w.form(&a, &old)

	w.holding = true
	b := static("b")
	join := w.ask(twoStep(b))
	w.parked(join)
	w.ack()
	equal(t, "the generation", w.joined(&b, join).Generation, old.generation)

	for range 2 {
		w.wantGroup(Stable, &a, &b)
		w.wantAssignment(w.ask(b.sync(nil)), assigned("orders", 1))
		for _, in := range []Input{old.heartbeat(), old.join(), old.sync(nil), old.commit(orders, 1)} {
			w.got(w.ask(in), ErrFencedInstance)
		}
		w.restart()
	}
}

func TestReturningStaticLeaderIsKeptFromAssigning(t *testing.T) {
	w := newWorld(t)
	first, second, third := static("a"), static("a"), static("a")
	w.form(&first)

	older := w.joined(&second, w.ask(second.join()))
	equal(t, "the leader named to an older client", older.Leader, first.MemberID)
	equal(t, "the members shown to it", len(older.Members), 0)

	join := third.join()
	join.CanSkipAssignment = true
	newer := w.joined(&third, w.ask(join))
	equal(t, "the leader named to a newer client", newer.Leader, third.MemberID)
	equal(t, "SkipAssignment", newer.SkipAssignment, true)
	equal(t, "the members shown to it", len(newer.Members), 1)
}

func TestStaticMemberReturningDuringARebalanceTakesPartInIt(t *testing.T) {
	w := newWorld(t)
	a, old, b := peer{}, static("b"), static("b")
	w.gather(&a, &old)
	fenced := w.ask(old.sync(nil))
	join := w.ask(b.join())
	w.got(fenced, ErrFencedInstance)
	w.joined(&a, w.ask(a.join()))
	equal(t, "the generation", w.joined(&b, join).Generation, old.generation+1)
}

func TestRebalanceOvertakesAStaticReplacementInFlight(t *testing.T) {
	w := newWorld(t)
	a, old, b := peer{}, static("b"), static("b")
	w.form(&a, &old)
	w.holding = true
	join := w.ask(b.join())
	w.ask(peer{}.join())
	w.ack()
	w.parked(join)
	w.joined(&a, w.ask(a.join()))
	equal(t, "the generation", w.joined(&b, join).Generation, a.generation)
}

func TestAbsentStaticMemberKeepsItsPlaceUntilRemoved(t *testing.T) {
	w := newWorld(t)
	a, b := static("a"), peer{}
	w.form(&a, &b)
	join := w.ask(offering(b, "range"))
	w.stayAlive(rebalanceTimeout, &a)
	equal(t, "the leader", w.joined(&b, join).Leader, b.MemberID)
	w.wantGroup(CompletingRebalance, &a, &b)

	equal(t, "the outcomes", w.got(w.ask(static("a").leave()), nil).Each, []error{nil})
	w.wantGroup(PreparingRebalance, &b)
}

func TestActiveConsumersFollowTheAssignment(t *testing.T) {
	w := newWorld(t)
	var a, b, c peer
	w.gather(&a, &b, &c)
	garbage := assigned("orders", 2, 3)
	garbage = garbage[:len(garbage)-1]
	w.ask(a.sync(map[string][]byte{a.MemberID: assigned("orders", 0, 99), b.MemberID: assigned("orders", 1), c.MemberID: garbage}))
	w.wantAssignment(w.ask(c.sync(nil)), garbage)
	w.restart()
	equal(t, "the active consumers", w.active(), map[int32]string{0: a.MemberID, 1: b.MemberID})

	w.ask(a.leave())
	equal(t, "the active consumers", w.active(), map[int32]string{1: b.MemberID})
}

func FuzzConsumerMessages(f *testing.F) {
	f.Add(assigned("orders", 0, 1))
	f.Add([]byte{0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 0, 0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, message []byte) {
		c := classic{state: Stable, protocolType: consumerProtocolType}
		c.add(&member{assignment: message, protocols: []Protocol{{Metadata: message}}})
		c.usage()
		subscription, _ := readSubscription(message)
		assignment, _ := readAssignment(message)
		if n := max(len(subscription.owned), len(assignment.partitions)); n > len(message)/4 {
			t.Fatalf("%d partitions out of %d bytes", n, len(message))
		}
	})
}
