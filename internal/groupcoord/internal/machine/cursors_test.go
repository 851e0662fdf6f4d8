package machine

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/subpb"
)

func TestCommitIsNeitherAnsweredNorSeenUntilAcknowledged(t *testing.T) {
	w := newWorld(t)
	w.ask(outsider.commit(orders, 9))
	before := snapshotOf(w.m)
	w.holding = true
	commit := w.ask(outsider.commit(orders, 5))
	w.parked(commit)
	w.wantOffset(orders, 9)
	equal(t, "the snapshot", snapshotOf(w.m), before)
	w.ack()
	w.got(commit, nil)
	w.wantOffset(orders, 5)
}

func TestCommitIsFencedByMembershipAndGeneration(t *testing.T) {
	w := newWorld(t)
	w.got(w.ask(peer{generation: 1}.commit(orders, 1)), ErrGroupNotFound)
	w.wantNoGroup()
	w.got(w.ask(outsider.commit(orders, 1)), nil)

	var a peer
	w.form(&a)
	w.got(w.ask(outsider.commit(orders, 2)), ErrUnknownMember)
	w.ask(peer{}.join())
	w.got(w.ask(a.commit(orders, 3)), nil) // as it gives up its partitions

	old := a
	w.joined(&a, w.ask(a.join()))
	w.got(w.ask(a.commit(orders, 4)), ErrRebalancing)
	w.got(w.ask(old.commit(orders, 5)), ErrStaleGeneration)
	w.wantOffset(orders, 3)
}

func TestCommitCountsAsAHeartbeat(t *testing.T) {
	w := newWorld(t)
	var a peer
	w.form(&a)
	w.advance(sessionTimeout - 1)
	w.ask(a.commit(orders, 1))
	w.advance(sessionTimeout - 1)
	w.wantGroup(Stable, &a)
}

func TestCursorKeepsItsEpochAndMetadataUpToTheLimit(t *testing.T) {
	w := newWorld(t)
	good := PartitionCursor{Partition{Topic: orders, Index: 1}, Cursor{Offset: 7, LeaderEpoch: 3, Metadata: "not UTF-8: \xff" + strings.Repeat("é", 4000)}}
	bad := PartitionCursor{Partition{Topic: orders, Index: 2}, Cursor{Metadata: strings.Repeat("x", 4097)}}
	reply := w.got(w.ask(Commit{Group: billing, Generation: -1, Cursors: []PartitionCursor{bad, good}}), nil)
	equal(t, "the outcomes", reply.Each, []error{ErrMetadataTooLarge, nil})
	w.restart()
	equal(t, "the cursors", w.m.Cursors(billing, []Partition{good.Partition, bad.Partition}), []Cursor{good.Cursor, NoCursor()})
}

func TestRefusedCommitLeavesNoGroup(t *testing.T) {
	w := newWorld(t)
	w.refusing = true
	w.got(w.ask(outsider.commit(orders, 1)), errBusy)
	w.wantNoGroup()
}

func TestNamespacesKeepGroupsApart(t *testing.T) {
	w := newWorld(t)
	commit := outsider.commit(orders, 1)
	commit.Group.Namespace = "acme/prod"
	w.ask(commit)
	w.restart()
	w.wantOffset(orders, -1)
	equal(t, "the default namespace's groups", len(w.m.List(billing.Namespace, 0)), 0)
	equal(t, "the other's", w.m.List("acme/prod", 0), []Summary{{Group: commit.Group, Type: ClassicGroup}})
}

func TestOnlyAnEmptyGroupCanBeDeleted(t *testing.T) {
	w := newWorld(t)
	w.got(w.ask(Delete{billing}), ErrGroupNotFound)
	var a peer
	w.form(&a)
	w.ask(a.commit(orders, 1))
	w.got(w.ask(Delete{billing}), ErrGroupNotEmpty)
	w.ask(a.leave())
	w.got(w.ask(Delete{billing}), nil)
	for range 2 {
		w.wantNoGroup()
		w.wantOffset(orders, -1)
		w.restart()
	}
}

func TestCommitAndDeleteInFlightTakeEffectInOrder(t *testing.T) {
	w := newWorld(t)
	w.holding = true
	w.ask(outsider.commit(orders, 1))
	deletion := w.ask(Delete{billing})
	w.ask(outsider.commit(refunds, 2))
	w.ack()
	w.got(deletion, nil)
	for range 2 {
		w.wantOffset(orders, -1)
		w.wantOffset(refunds, 2)
		w.restart()
	}
}

func TestDeleteInFlightSparesAMemberThatJoinedSince(t *testing.T) {
	w := newWorld(t)
	w.ask(outsider.commit(orders, 1))
	w.holding = true
	w.ask(Delete{billing})
	var a peer
	w.joined(&a, w.ask(a.join()))
	w.ack()
	w.wantGroup(CompletingRebalance, &a)
	w.wantOffset(orders, -1)
}

func TestCursorsOutsideAGroupExpireOneByOne(t *testing.T) {
	w := newWorld(t)
	w.ask(outsider.commit(orders, 1))
	w.advance(retention - time.Millisecond)
	w.ask(outsider.commit(refunds, 2))
	w.event(Expire{})
	w.wantOffset(orders, 1)

	w.advance(time.Millisecond)
	w.event(Expire{})
	w.wantOffset(orders, -1)
	w.wantOffset(refunds, 2)

	w.advance(retention)
	w.event(Expire{})
	w.wantNoGroup()
}

func TestRetentionOfAGroupRunsFromWhenItBecameEmpty(t *testing.T) {
	w := newWorld(t)
	var a peer
	w.form(&a)
	w.ask(a.commit(orders, 1))
	w.stayAlive(2*retention, &a)
	w.ask(a.leave())
	w.advance(retention - time.Millisecond)
	w.got(w.ask(outsider.commit(orders, 1)), nil) // As in Kafka, this does not start it over.
	w.restart()
	w.event(Expire{})
	w.wantOffset(orders, 1)

	w.advance(time.Millisecond)
	w.event(Expire{})
	w.wantNoGroup()
}

func TestLiveGroupLosesOnlyCursorsOfTopicsThatItIsKnownNotToRead(t *testing.T) {
	for name, tc := range map[string]struct {
		change      func(*Join)
		wantRefunds int64
	}{
		"consumer":                {func(*Join) {}, -1},
		"other protocol type":     {func(j *Join) { j.ProtocolType = "connect" }, 2},
		"unreadable subscription": {func(j *Join) { j.Protocols[0].Metadata = []byte{0, 0, 0} }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var a peer
			join := a.join()
			tc.change(&join)
			w.joined(&a, w.ask(join))
			w.ask(a.sync(nil))
			w.ask(a.commit(orders, 1))
			w.ask(a.commit(refunds, 2))
			w.stayAlive(retention, &a)
			w.event(Expire{})
			w.wantOffset(orders, 1)
			w.wantOffset(refunds, tc.wantRefunds)
		})
	}
}

func TestClientsOwnRetentionReplacesTheBrokers(t *testing.T) {
	w := newWorld(t)
	brief, long := outsider.commit(orders, 1), outsider.commit(refunds, 2)
	brief.Retention, long.Retention = new(time.Second), new(3*retention)
	w.ask(brief)
	w.ask(long)
	w.advance(time.Second)
	w.event(Expire{})
	w.wantOffset(orders, -1)
	w.advance(2 * retention)
	w.event(Expire{})
	w.wantOffset(refunds, 2)
}

func TestExpirySparesACommitInFlight(t *testing.T) {
	w := newWorld(t)
	w.ask(outsider.commit(orders, 1))
	w.advance(retention)
	w.holding = true
	commit := w.ask(outsider.commit(orders, 2))
	w.event(Expire{})
	equal(t, "the records in flight", len(w.inFlight), 3)
	w.ack()
	w.got(commit, nil)
	for range 2 {
		w.wantOffset(orders, 2)
		w.restart()
	}
}

func TestCursorsGoWithTheirTopic(t *testing.T) {
	w := newWorld(t)
	w.ask(outsider.commit(orders, 1))
	w.ask(outsider.commit(refunds, 2))
	delete(w.topics, orders)
	equal(t, "the number of subscriptions", len(w.m.Subscriptions(billing, w.topics)), 1)

	w.event(DropTopics{})
	records := len(w.log)
	w.event(DropTopics{})
	equal(t, "the number of records", len(w.log), records)
	w.restart()
	w.wantOffset(orders, -1)
	w.wantOffset(refunds, 2)
}

func TestSnapshotCutsALargeGroupIntoBoundedRecords(t *testing.T) {
	w := newWorld(t)
	commit := Commit{Group: billing, Generation: -1}
	var partitions []Partition
	for i := range int32(5000) {
		partitions = append(partitions, Partition{Topic: orders, Index: i})
		commit.Cursors = append(commit.Cursors, PartitionCursor{partitions[i], Cursor{Offset: int64(i), Metadata: strings.Repeat("m", 100)}})
	}
	w.ask(commit)
	snapshot := snapshotOf(w.m)
	for _, record := range snapshot {
		if len(record) > recordBytes {
			t.Errorf("a record has %d bytes", len(record))
		}
	}
	equal(t, "the restored cursors", w.replay(snapshot).Cursors(billing, partitions), w.m.Cursors(billing, partitions))
}

func TestRecordThatCannotBeUnderstoodStopsTheReplay(t *testing.T) {
	newer := groupRemoved(false)
	newer.Version = newestFormat + 1
	wider := &grouppb.Cursor{Offset: 1}
	wider.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	for want, record := range map[string]*grouppb.Record{
		"field 99 of quire.groups.Cursor: run a newer release":       cursorsMoved([]*grouppb.TopicCursors{{TopicId: orders[:], Cursors: []*grouppb.Cursor{{}, wider}}}),
		"value 99 of quire.subscription.State: run a newer release":  cursorProgressed(ordersZero, 1, 1, &subpb.Progress{Ranges: []*subpb.Range{{State: 99}}}),
		"format 2 and this build reads up to 1: run a newer release": newer,
		"kind that this build does not know":                         {Version: newestFormat},
		"topic id of 1 bytes":                                        cursorsMoved([]*grouppb.TopicCursors{{TopicId: []byte{1}}}),
	} {
		raw, err := proto.Marshal(record)
		if err != nil {
			t.Fatal(err)
		}
		if err := New(nil).Apply(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Apply returned %v, want an error with %q", err, want)
		}
	}
}
