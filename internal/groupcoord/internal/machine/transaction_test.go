package machine

import (
	"testing"

	"github.com/quiremq/quire/internal/serial"
)

func (w *world) propose(who peer, producer int64, number serial.Number, offset int64) Ticket {
	watch := w.m.WatchMarkers(billing, producer)
	defer w.m.Unwatch(watch)
	return w.ask(TransactionalCommit{Commit: who.commit(orders, offset), Watch: watch, Serial: number})
}

func (w *world) endTransaction(producer int64, number serial.Number, commit bool) {
	w.t.Helper()
	w.got(w.ask(EndTransaction{Group: billing, Producer: producer, Serial: number, Commit: commit}), nil)
}

// wantCursor also starts again from a snapshot.
func (w *world) wantCursor(offset int64, unstable bool) {
	w.t.Helper()
	w.log = snapshotOf(w.m)
	w.restart()
	got := w.m.Cursors(billing, []Partition{{Topic: orders}})[0]
	equal(w.t, "the offset", got.Offset, offset)
	equal(w.t, "it is unstable", got.Unstable, unstable)
}

func TestTheCursorWrittenLastStandsWhicheverTransactionEndsFirst(t *testing.T) {
	w := newWorld(t)
	w.got(w.propose(outsider, 1, 0, 10), nil)
	w.got(w.propose(outsider, 2, 0, 20), nil)
	w.wantCursor(-1, true)
	w.endTransaction(2, 0, true)
	w.wantCursor(20, true)
	w.endTransaction(1, 0, true)
	w.wantCursor(20, false)

	w.got(w.propose(outsider, 1, 1, 30), nil)
	w.got(w.ask(outsider.commit(orders, 25)), nil)
	w.wantCursor(25, true)
	w.endTransaction(1, 1, true)
	w.wantCursor(25, false)
}

func TestALateMarkerSparesTheNextTransaction(t *testing.T) {
	w := newWorld(t)
	w.got(w.propose(outsider, 1, 8, 10), nil)
	w.endTransaction(1, 7, true)
	w.wantCursor(-1, true)
	w.endTransaction(1, 8, false)
	w.wantCursor(-1, false)
}

func TestCursorsThatTheirMarkerHasOvertakenAreRefused(t *testing.T) {
	w := newWorld(t)
	watch := w.m.WatchMarkers(billing, 1)
	w.endTransaction(1, 7, false)
	w.got(w.ask(TransactionalCommit{Commit: outsider.commit(orders, 1), Watch: watch, Serial: 7}), ErrTransactionEnded)
	w.wantNoGroup()
	w.got(w.ask(TransactionalCommit{Commit: outsider.commit(orders, 1), Watch: watch, Serial: 8}), nil)
	w.m.Unwatch(watch)
	equal(t, "the watches left", len(w.m.watches), 0)
}

func TestPendingCursorsHoldOffExpiry(t *testing.T) {
	w := newWorld(t)
	w.got(w.ask(outsider.commit(orders, 1)), nil)
	w.got(w.propose(outsider, 1, 0, 2), nil)
	w.advance(2 * retention)
	w.event(Expire{})
	w.wantCursor(1, true)
}

func TestATransactionalCommitNeedNameNoMemberButIsFencedIfItDoes(t *testing.T) {
	w, member := newWorld(t), peer{}
	w.form(&member)
	w.got(w.propose(outsider, 1, 0, 1), nil)
	w.got(w.propose(member, 1, 0, 1), nil)
	member.generation--
	w.got(w.propose(member, 1, 0, 1), ErrStaleGeneration)
}
