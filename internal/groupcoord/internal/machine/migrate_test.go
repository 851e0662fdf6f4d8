package machine

import (
	"encoding/binary"
	"testing"
	"time"
)

var nullBytes = []byte{0xff, 0xff, 0xff, 0xff}

// owning is a cooperative member's subscription to orders, in version 1.
func owning(partitions ...int32) []byte {
	b := append(subscribedTo("orders"), nullBytes...)
	binary.BigEndian.PutUint16(b, 1)
	return append(b, assigned("orders", partitions...)[2:]...)
}

func wholeAssignment(partitions ...int32) []byte {
	return append(assigned("orders", partitions...), nullBytes...)
}

func (p peer) joinOwning(partitions ...int32) Join {
	join := p.join()
	join.Protocols[0].Metadata = owning(partitions...)
	return join
}

// lead makes p the one member of a stable classic group, with all of orders.
func (w *world) lead(p *peer) {
	w.t.Helper()
	w.joined(p, w.ask(p.joinOwning()))
	w.got(w.ask(p.sync(map[string][]byte{p.MemberID: wholeAssignment(0, 1, 2, 3)})), nil)
}

// rejoin takes a classic member of a consumer group through a join and a sync.
func (w *world) rejoin(p *peer, owned []int32, want ...int32) {
	w.t.Helper()
	equal(w.t, "the leader", w.joined(p, w.ask(p.joinOwning(owned...))).Leader, "")
	assignment, ok := readAssignment(w.got(w.ask(p.sync(nil)), nil).Synced.Assignment)
	var got []int32
	for _, named := range assignment.partitions {
		got = append(got, named.index)
	}
	equal(w.t, "whether the assignment can be read", ok, true)
	equal(w.t, "the classic member's assignment", got, want)
}

// mix makes a stable consumer group at epoch 2, in which old has partitions 0 and 1, and m the others.
func (w *world) mix(old *peer, m *modern) {
	w.t.Helper()
	w.lead(old)
	w.beat(m, m.enter())
	w.restart()
	w.got(w.ask(old.heartbeat()), ErrRebalancing)
	w.rejoin(old, []int32{0, 1, 2, 3}, 0, 1)
	w.got(w.ask(old.commit(orders, 1)), nil)
	w.beat(m, m.ack())
	w.wantTold(m, 2, ofOrders())

	w.rejoin(old, []int32{0, 1}, 0, 1)
	w.got(w.ask(old.heartbeat()), nil)
	w.converge(m)
	w.wantTold(m, 2, ofOrders(2, 3))
}

func TestLiveGroupIsUpgradedAndDowngraded(t *testing.T) {
	w, m := newWorld(t), newModern("m")
	var old peer
	w.mix(&old, m)
	_, err := w.m.Describe(billing)
	equal(t, "describing it as classic", err, ErrOtherProtocol)
	w.got(w.ask(m.heartbeat()), ErrUnknownMember)

	w.refusing = true
	w.got(w.ask(m.at(LeaveEpoch)), errBusy)
	w.converge(m)
	w.refusing = false
	w.got(w.ask(m.at(LeaveEpoch)), nil)
	for range 2 {
		w.wantGroup(PreparingRebalance, &old)
		w.wantActive(map[int32]string{0: old.MemberID, 1: old.MemberID})
		w.got(w.ask(old.heartbeat()), ErrRebalancing)
		w.restart()
	}
	w.got(w.ask(m.idle()), ErrOtherProtocol)
	w.lead(&old)
	equal(t, "the generation", old.generation, 3)
	w.restart()
	w.wantGroup(Stable, &old)
	w.wantOffset(orders, 1)
}

func TestUpgradeInMidRebalanceRespectsWhatMembersOwn(t *testing.T) {
	w, m := newWorld(t), newModern("m")
	var old, other peer
	w.lead(&old)
	parked := w.ask(other.joinOwning())
	w.joined(&old, w.ask(old.joinOwning(0, 1, 2, 3)))
	w.joined(&other, parked)
	sync := w.ask(other.sync(nil))

	w.beat(m, m.enter())
	w.got(sync, ErrRebalancing)
	w.wantTold(m, 3, ofOrders())
	w.rejoin(&other, nil)
	w.got(w.ask(other.heartbeat()), nil)
	w.rejoin(&old, nil, 0, 1)
	w.got(w.ask(other.heartbeat()), ErrRebalancing) // its partition is free now
}

func TestUpgradeIsRefusedWithoutHarm(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil      func(*world, *Join)
		assignment []byte
		want       error
	}{
		"policy":           {spoil: func(w *world, _ *Join) { w.settings.ConsumerUpgrade = false }, want: ErrOtherProtocol},
		"protocol type":    {spoil: func(_ *world, in *Join) { in.ProtocolType = "connect" }, want: ErrOtherProtocol},
		"bad subscription": {spoil: func(_ *world, in *Join) { in.Protocols[0].Metadata = []byte{0} }, want: ErrOtherProtocol},
		"user data":        {spoil: func(*world, *Join) {}, assignment: append(assigned("orders", 0), 0, 0, 0, 1, 'x'), want: ErrOtherProtocol},
		"no room":          {spoil: func(w *world, _ *Join) { w.settings.ConsumerGroupMaxSize = 1 }, want: ErrGroupFull},
		"busy log":         {spoil: func(*world, *Join) {}, want: errBusy},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var old peer
			join := old.joinOwning()
			tc.spoil(w, &join)
			w.joined(&old, w.ask(join))
			w.ask(old.sync(map[string][]byte{old.MemberID: tc.assignment}))
			w.refusing = true
			w.got(w.ask(newModern("m").enter()), tc.want)
			w.wantGroup(Stable, &old)
			w.got(w.ask(old.heartbeat()), nil)
		})
	}
}

func TestStaticMemberChangesProtocolWithoutARebalance(t *testing.T) {
	w, m := newWorld(t), staticModern("m", "x")
	old := static("x")
	w.lead(&old)
	w.beat(m, m.enter())
	w.wantTold(m, 1, ofOrders(0, 1, 2, 3))
	w.got(w.ask(old.heartbeat()), ErrFencedInstance)

	w.ask(m.at(PauseEpoch))
	back := static("x")
	w.rejoin(&back, nil, 0, 1, 2, 3)
	w.restart()
	w.wantGroup(Stable, &back)
	w.got(w.ask(back.heartbeat()), nil)
}

func TestClassicMembersCarryOnWhereTheyMayNotDowngrade(t *testing.T) {
	w, m := newWorld(t), newModern("m")
	w.settings.ConsumerDowngrade = false
	var old peer
	w.mix(&old, m)
	w.ask(m.at(LeaveEpoch))
	w.got(w.ask(old.heartbeat()), ErrRebalancing)
	w.rejoin(&old, []int32{0, 1}, 0, 1, 2, 3)
	equal(t, "the state", w.consumerGroup().State, Stable)

	w.got(w.ask(offering(peer{}, "sticky")), ErrInconsistentProtocol)
	w.settings.ConsumerUpgrade = false
	w.got(w.ask(peer{}.joinOwning()), ErrInconsistentProtocol)
}

func TestClassicMemberThatDoesNotRejoinIsRemoved(t *testing.T) {
	w, m := newWorld(t), newModern("m")
	var old peer
	w.lead(&old)
	w.beat(m, m.enter())
	for range rebalanceTimeout / time.Second {
		w.got(w.ask(old.heartbeat()), ErrRebalancing)
		w.beat(m, m.idle())
		w.advance(time.Second)
	}
	w.got(w.ask(old.heartbeat()), ErrUnknownMember)
	w.beat(m, m.idle())
	w.wantTold(m, 3, ofOrders(0, 1, 2, 3))
}

func TestOperatorRemovesAStaticMemberByItsInstanceID(t *testing.T) {
	w, a, b := newWorld(t), staticModern("a", "x"), newModern("b")
	w.pair(a, b)
	leave := Leave{Group: billing, Members: []Leaver{{Identity: static("x").Identity}, {Identity: static("y").Identity}}}
	equal(t, "the outcomes", w.got(w.ask(leave), nil).Each, []error{nil, ErrUnknownMember})
	w.converge(b)
	w.wantTold(b, 4, ofOrders(0, 1, 2, 3))
}

func TestEmptyGroupTakesTheProtocolOfWhoeverJoins(t *testing.T) {
	w, m := newWorld(t), newModern("m")
	w.settings.ConsumerUpgrade, w.settings.ConsumerDowngrade = false, false
	w.ask(outsider.commit(orders, 7))
	w.beat(m, m.enter())
	w.ask(m.at(LeaveEpoch))

	invited := peer{}.join()
	invited.TwoStep = true
	w.got(w.ask(invited), ErrMemberIDRequired)
	w.advance(sessionTimeout)
	equal(t, "the epoch after a join that came to nothing", w.consumerGroup().Epoch, 3)

	var old peer
	w.lead(&old)
	w.restart()
	w.wantGroup(Stable, &old)
	w.wantOffset(orders, 7)
}
