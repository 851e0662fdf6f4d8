package machine

import (
	"strings"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

var ordersZero = Partition{Topic: orders}

func newShareWorld(t *testing.T) *world {
	w := newWorld(t)
	w.got(w.ask(shareBeat("a", JoinEpoch)), nil)
	return w
}

func shareBeat(id string, epoch int32) ShareHeartbeat {
	return ShareHeartbeat{Group: billing, MemberID: id, Epoch: epoch, Topics: []string{"orders"}}
}

func claim(epoch int32, token uint64) Claim {
	return Claim{Group: billing, Partition: ordersZero, OwnerEpoch: epoch, Token: token}
}

func advanceTo(token, serial uint64, start int64, ranges ...*subpb.Range) StoreProgress {
	return StoreProgress{Group: billing, Partition: ordersZero, Token: token, Serial: serial, Change: &subpb.Progress{Start: start, Ranges: ranges}}
}

func (w *world) wantProgress(token uint64, start int64, states ...subpb.State) {
	w.t.Helper()
	for _, m := range []*Machine{w.m, w.replay(w.log), w.replay(snapshotOf(w.m))} {
		c, err := m.groups[billing].claimed(ordersZero, token)
		if err != nil {
			w.t.Fatal(err)
		}
		var got []subpb.State
		for r := range c.beyond.marks.All() {
			got = append(got, r.Value.State)
		}
		equal(w.t, "the start", c.Offset, start)
		equal(w.t, "the ranges", got, states)
	}
}

func TestOnlyTheLatestClaimChangesACursorAndNeverBackwards(t *testing.T) {
	w := newShareWorld(t)
	equal(t, "a new cursor", w.got(w.ask(claim(1, 11)), nil).Claimed.Progress.Start, subpb.NoStart)
	inFlight := advanceTo(11, 1, 2, &subpb.Range{First: 5, Last: 5, State: subpb.State_ACQUIRED})
	w.got(w.ask(inFlight), nil)
	w.got(w.ask(advanceTo(11, 2, 3, &subpb.Range{First: 5, Last: 5, State: subpb.State_DONE})), nil)
	w.got(w.ask(claim(1, 11)), nil)
	w.got(w.ask(inFlight), nil)
	w.wantProgress(11, 3, subpb.State_DONE)

	// The old owner's change is checked before the new claim is applied, and stored after it.
	w.holding = true
	claimed, late := w.ask(claim(2, 22)), w.ask(advanceTo(11, 3, 9))
	w.ack()
	w.ack()
	w.holding = false
	equal(t, "the ranges handed over", len(w.got(claimed, nil).Claimed.Progress.Ranges), 1)
	w.got(late, ErrUnclaimed)
	w.got(w.ask(claim(1, 33)), ErrUnclaimed)
	w.wantProgress(22, 3, subpb.State_DONE)
}

func TestASnapshotKeepsMoreRangesThanFitInARecord(t *testing.T) {
	w := newShareWorld(t)
	w.got(w.ask(claim(0, 1)), nil)
	var ranges []*subpb.Range
	var states []subpb.State
	for i := range int64(2*rangesInRecord + 1) {
		ranges, states = append(ranges, &subpb.Range{First: 2*i + 1, Last: 2*i + 1, State: subpb.State_DONE}), append(states, subpb.State_DONE)
	}
	w.got(w.ask(advanceTo(1, 1, 0, ranges...)), nil)
	w.wantProgress(1, 0, states...)
}

func TestASeekOrANewTypeVoidsTheClaim(t *testing.T) {
	w := newShareWorld(t)
	seek := Seek{Group: billing, Cursors: []PartitionCursor{{Partition: ordersZero, Cursor: Cursor{Offset: 4}}}}
	w.got(w.ask(claim(0, 1)), nil)
	w.got(w.ask(seek), ErrGroupNotEmpty)
	w.groupSettings.Type = settings.KeyShared
	w.got(w.ask(shareBeat("b", JoinEpoch)), nil)
	equal(t, "the type while members stay", w.got(w.ask(advanceTo(1, 1, 2)), nil).Claimed.Keyed, false)

	w.advance(2 * time.Minute)
	w.got(w.ask(shareBeat("b", JoinEpoch)), nil)
	w.got(w.ask(advanceTo(1, 2, 3)), ErrUnclaimed)
	claimed := w.got(w.ask(claim(0, 2)), nil).Claimed
	equal(t, "the new claim", [3]any{claimed.Keyed, claimed.Progress.Start, claimed.Members}, [3]any{true, int64(2), int32(1)})

	w.got(w.ask(shareBeat("b", LeaveEpoch)), nil)
	w.got(w.ask(seek), nil)
	w.got(w.ask(advanceTo(2, 1, 9)), ErrUnclaimed)
	equal(t, "the start after the seek", w.got(w.ask(claim(0, 3)), nil).Claimed.Progress.Start, 4)
}

func TestAShareGroupThatTheLogRefusesIsNotLeftBehind(t *testing.T) {
	w := newWorld(t)
	w.refusing = true
	for _, in := range []Input{shareBeat("a", JoinEpoch), Seek{Group: billing, Cursors: []PartitionCursor{{Partition: ordersZero}}}} {
		w.got(w.ask(in), errBusy)
		w.wantNoGroup()
	}
}

func TestSubscriptionsThatHoldDataBackDoNotExpire(t *testing.T) {
	w := newWorld(t)
	w.got(w.ask(outsider.commit(orders, 5)), nil)
	for _, holds := range []bool{true, false} {
		w.holdsData = holds
		w.advance(2 * w.settings.OffsetsRetention)
		w.event(Expire{})
		slowest := map[Partition]GroupCursor{}
		w.m.Slowest([]*metapb.Topic{w.topics.Topic(orders)}, true, slowest)
		equal(t, "whether it is left", slowest[ordersZero].Offset == 5, holds)
	}
}

func TestShareMemberCannotSubscribeToANameThatRepliesCannotCarry(t *testing.T) {
	w, in := newWorld(t), shareBeat("a", JoinEpoch)
	in.Topics = []string{"orders", strings.Repeat("t", maxNameBytes+1)}
	w.got(w.ask(in), ErrInvalidHeartbeat)
	equal(t, "the number of groups", len(w.m.groups), 0)
	in.Topics[1] = in.Topics[1][1:]
	w.got(w.ask(in), nil)
}
