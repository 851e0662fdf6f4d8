package machine

import (
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/fair"
)

const roomBytes = 1 << 20

func (w *world) limitRoom() Room {
	w.m.Within(Room{Stored: fair.NewPool(roomBytes), Members: fair.NewPool(roomBytes)})
	return w.m.room
}

// useUp stands for the namespace's groups in other shards.
func useUp(pool *fair.Pool) (giveBack func()) {
	rest := roomBytes - pool.Held(billing.Namespace)
	pool.Add(billing.Namespace, rest)
	return func() { pool.Add(billing.Namespace, -rest) }
}

func (w *world) wantHeld(pool *fair.Pool, least, most int64) {
	w.t.Helper()
	if held := pool.Held(billing.Namespace); held < least || held > most {
		w.t.Fatalf("%d bytes are held, want %d to %d", held, least, most)
	}
}

func TestGroupGoesOnWhileNothingNewCanBeStored(t *testing.T) {
	w := newWorld(t)
	room := w.limitRoom()
	w.got(w.ask(outsider.commit(orders, 1)), nil)
	giveBack := useUp(room.Stored)

	var a, b peer
	w.form(&a, &b)
	annotated := a.commit(orders, 2)
	annotated.Cursors[0].Metadata = strings.Repeat("m", freeMetadataBytes)
	w.got(w.ask(annotated), nil)
	annotated.Cursors[0].Metadata += "m"
	other, joinOther, share := outsider.commit(orders, 1), peer{}.join(), ShareHeartbeat{Group: billing, MemberID: "m", Topics: []string{"orders"}}
	other.Group.Name, joinOther.Group.Name, share.Group.Name = "other", "other", "other"
	for _, in := range []Input{annotated, a.commit(refunds, 1), other, joinOther, share, Seek{Group: other.Group, Cursors: other.Cursors}} {
		w.got(w.ask(in), ErrNoRoom)
	}
	w.wantOffset(orders, 2)
	other.Group.Namespace = "acme/prod"
	w.got(w.ask(other), nil)

	giveBack()
	w.advance(2 * rebalanceTimeout)
	w.got(w.ask(Delete{Group: billing}), nil)
	w.wantHeld(room.Stored, 0, 0)
	w.wantHeld(room.Members, 0, 0)
}

func TestClassicMembersRebalanceWhileNoMoreCanJoin(t *testing.T) {
	w := newWorld(t)
	room := w.limitRoom()
	var a, b peer
	w.form(&a, &b)
	useUp(room.Members)
	w.got(w.ask(peer{}.join()), ErrNoRoom)
	w.wantGroup(Stable, &a, &b)

	first, second := w.ask(a.join()), w.ask(b.join())
	w.joined(&a, first)
	w.joined(&b, second)
	w.got(w.ask(a.sync(map[string][]byte{a.MemberID: make([]byte, 4*freeAssignmentBytes)})), ErrNoRoom)
	w.got(w.ask(a.sync(map[string][]byte{a.MemberID: assigned("orders", 0, 1, 2, 3)})), nil)
}

func TestClassicMembersKeepTheGroupsPartitionsBeyondTheLimit(t *testing.T) {
	const each = 16 * freeAssignmentBytes
	for name, c := range map[string]struct {
		disturb func(w *world, a, b *peer)
		bytes   int
	}{
		"a member leaves its part to another": {func(w *world, _, b *peer) { w.got(w.ask(b.leave()), nil) }, 2 * each},
		"a rebalance starts over": {func(w *world, a, b *peer) {
			first, second := w.ask(a.join()), w.ask(b.join())
			w.joined(a, first)
			w.joined(b, second)
			w.got(w.ask(b.leave()), nil)
		}, each},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			room := w.limitRoom()
			var a, b peer
			w.gather(&a, &b)
			w.got(w.ask(a.sync(map[string][]byte{a.MemberID: make([]byte, each), b.MemberID: make([]byte, each)})), nil)
			room.Members.Add(billing.Namespace, 2*roomBytes) // as after a takeover

			c.disturb(w, &a, &b)
			w.joined(&a, w.ask(a.join()))
			w.got(w.ask(a.sync(map[string][]byte{a.MemberID: make([]byte, 2*each+1)})), ErrNoRoom)
			w.got(w.ask(a.sync(map[string][]byte{a.MemberID: make([]byte, c.bytes)})), nil)
		})
	}
}

func TestJoinCountsBeforeItIsStoredAndUntilItsMemberGoes(t *testing.T) {
	w := newWorld(t)
	room := w.limitRoom()
	heavy := peer{}.join()
	heavy.Protocols[0].Metadata = make([]byte, roomBytes/3)
	w.got(w.ask(heavy), nil)
	w.got(w.ask(heavy), ErrNoRoom)
	w.advance(2 * rebalanceTimeout)
	w.wantHeld(room.Members, 0, 0)
}

func TestConsumerKeepsItsSubscriptionWhileNoMoreCanJoin(t *testing.T) {
	w := newWorld(t)
	room := w.limitRoom()
	a, b := newModern("a"), newModern("b")
	w.pair(a, b)
	giveBack := useUp(room.Members)
	again, wider := a.enter(), a.idle()
	again.Epoch, again.Owned, wider.Pattern = a.generation, a.told, new("(a{30}){30}")
	w.beat(a, again)
	w.got(w.ask(wider), ErrNoRoom)
	w.got(w.ask(newModern("c").enter()), ErrNoRoom)

	giveBack()
	w.beat(a, wider)
	w.wantHeld(room.Members, 900*stepWeight, roomBytes)
	w.m.Vacate()
	w.wantHeld(room.Members, 0, 0)
	w.wantHeld(room.Stored, 0, 0)

	w.m = w.replay(w.log).Within(room)
	w.event(Start{})
	w.wantHeld(room.Members, 900*stepWeight, roomBytes)
}
