package groupcoord

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zaptest"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/internal/versioned"
)

// How shards load.
const (
	backgroundLoads = 4
	loadPatience    = 2 * time.Second
	maxBackoff      = 10 * time.Second
)

var billing = GroupID{Namespace: raftmeta.DefaultNamespace, Name: "billing"}

// fixture is a coordinator on real metadata and fake logs, in a bubble whose
// clock moves only when everything waits. A goroutine left over fails the test.
type fixture struct {
	*Coordinator
	t       *testing.T
	storage *fakeStorage
	orders  Partition
}

func withCoordinator(t *testing.T, shards int32, initial func() faults, test func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, storage: &fakeStorage{records: make(map[metapb.ChainID][][]byte), faults: initial()}}
		meta := metatest.New(t)
		session, err := meta.Register(t.Context(), &metapb.Node{Id: 1, Broker: true, Bookie: 1})
		f.want(err, nil)
		_, err = meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.SystemNamespace, Name: raftmeta.GroupShardsTopic, Partitions: shards})
		f.want(err, nil)
		orders, err := meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: billing.Namespace, Name: "orders", Partitions: 1})
		f.want(err, nil)
		values, err := settings.NewBroker(map[string]string{"offsets.retention.minutes": "1", "offsets.retention.check.interval.ms": "10000"})
		f.want(err, nil)

		f.orders = Partition{Topic: orders.ID()}
		f.Coordinator = start(Config{Meta: meta, Session: session, Settings: values, Log: zaptest.NewLogger(t)}, f.storage.openLog)
		defer func() {
			f.want(f.Close(t.Context()), nil)
			f.wantOpenLogs(0)
		}()
		synctest.Wait()
		test(f)
	})
}

func healthy() faults { return faults{} }

func (f *fixture) want(got, want error) {
	f.t.Helper()
	if !errors.Is(got, want) {
		f.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (f *fixture) commit(offset int64) error {
	_, err := f.Commit(f.t.Context(), Commit{Group: billing, Generation: -1, Cursors: []PartitionCursor{{Partition: f.orders, Cursor: Cursor{Offset: offset}}}})
	return err
}

func (f *fixture) wantOffset(want int64) {
	f.t.Helper()
	cursors, err := f.Cursors(f.t.Context(), billing, []Partition{f.orders})
	f.want(err, nil)
	if cursors[0].Offset != want {
		f.t.Fatalf("the offset is %d, want %d", cursors[0].Offset, want)
	}
}

func (f *fixture) wantOpenLogs(want int) {
	f.t.Helper()
	if _, open := f.storage.counts(); open != want {
		f.t.Fatalf("%d logs are open, want %d", open, want)
	}
}

func (f *fixture) onlyChain() *metapb.Chain {
	view := f.meta.View()
	return view.Chain(metapb.ChainID{Topic: view.TopicByName(raftmeta.SystemNamespace, raftmeta.GroupShardsTopic).ID()})
}

func (f *fixture) hold(chain *metapb.Chain) *driver {
	f.t.Helper()
	s, err := f.shards.At(f.t.Context(), f.meta.View(), chain)
	f.want(err, nil)
	return s
}

func (f *fixture) join(ctx context.Context) error {
	_, err := f.Join(ctx, Join{Group: billing, SessionTimeout: 10 * time.Second, RebalanceTimeout: time.Minute,
		ProtocolType: "consumer", Protocols: []Protocol{{Name: "range"}}})
	return err
}

// inBackground starts a call, and returns once it is answered or parked.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func TestShardsLoadAFewAtATimeUnlessWanted(t *testing.T) {
	var gate chan struct{}
	slow := func() faults { gate = make(chan struct{}); return faults{openGate: gate} }
	withCoordinator(t, 50, slow, func(f *fixture) {
		if opens, _ := f.storage.counts(); len(opens) != backgroundLoads {
			f.t.Fatalf("%d shards are loading, want %d", len(opens), backgroundLoads)
		}
		listed := inBackground(func() error { _, err := f.List(f.t.Context(), billing.Namespace); return err })
		if opens, _ := f.storage.counts(); len(opens) != 50 {
			f.t.Fatalf("%d shards are loading, want all", len(opens))
		}
		close(gate)
		f.want(<-listed, nil)
	})
}

func TestLoadingShardNeverAnswersThatThereIsNoCommit(t *testing.T) {
	var gate chan struct{}
	slow := func() faults { gate = make(chan struct{}); return faults{openGate: gate} }
	withCoordinator(t, 1, slow, func(f *fixture) {
		began := time.Now()
		_, err := f.Cursors(f.t.Context(), billing, []Partition{f.orders})
		f.want(err, ErrLoading)
		_, err = f.List(f.t.Context(), billing.Namespace)
		f.want(err, ErrLoading)
		if waited := time.Since(began); waited != loadPatience {
			f.t.Errorf("two requests waited %v in all, want %v", waited, loadPatience)
		}
		close(gate)
		synctest.Wait()
		f.wantOffset(-1)
	})
}

func TestUnknownOutcomeDropsTheStateAndReloadsIt(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		f.storage.set(faults{lostAck: ledger.ErrOutcomeUnknown})
		f.want(f.commit(2), ErrNotCoordinator)
		f.storage.set(faults{})
		f.wantOffset(2)
		f.wantOpenLogs(1)
	})
}

func TestFailingShardIsReloadedWithBackOffAndNoRequest(t *testing.T) {
	withCoordinator(t, 1, func() faults { return faults{open: ledger.ErrUnavailable} }, func(f *fixture) {
		time.Sleep(time.Minute)
		opens, _ := f.storage.counts()
		if last := opens[len(opens)-1].Sub(opens[len(opens)-2]); len(opens) > 15 || last != maxBackoff {
			f.t.Errorf("%d attempts in a minute, the last after %v", len(opens), last)
		}
		f.storage.set(faults{})
		time.Sleep(maxBackoff)
		f.wantOpenLogs(1)
	})
}

func TestRefusedWriteLeavesTheShardServing(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		for refusal, want := range map[error]error{ledger.ErrBusy: ErrUnavailable, ledger.ErrTooLarge: ErrTooLarge} {
			f.storage.set(faults{append: refusal})
			f.want(f.commit(2), want)
		}
		f.wantOffset(1)
		if opens, _ := f.storage.counts(); len(opens) != 1 {
			f.t.Errorf("the shard was loaded %d times", len(opens))
		}
	})
}

func TestFencedOwnerGivesNoCursors(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		f.storage.set(faults{confirm: ledger.ErrNotOwner})
		_, err := f.Cursors(f.t.Context(), billing, []Partition{f.orders})
		f.want(err, ErrNotCoordinator)
		_, err = f.Subscriptions(f.t.Context(), billing)
		f.want(err, ErrNotCoordinator)
	})
}

func TestLostOwnershipReleasesParkedCallersAndTheLog(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.join(f.t.Context()), nil)
		parked := inBackground(func() error { return f.join(f.t.Context()) })
		_, err := f.meta.Register(f.t.Context(), &metapb.Node{Id: 1, Broker: true, Bookie: 1})
		f.want(err, nil)
		f.want(f.commit(1), ErrNotCoordinator)
		f.want(<-parked, ErrNotCoordinator)
		synctest.Wait()
		f.wantOpenLogs(0)
	})
}

func TestNewEpochUnderTheSameOwnerReloadsTheShard(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		old := f.onlyChain()
		before := f.hold(old)
		after := f.hold(&metapb.Chain{TopicId: old.TopicId, Owner: old.Owner, Epoch: old.Epoch + 1})
		if before.Life().Err() == nil || f.hold(old) != after {
			f.t.Fatal("the old epoch's shard is still in use")
		}
		f.wantOffset(1)
		f.wantOpenLogs(1)
	})
}

func TestTimerEndsSessionsAndStopsWhenIdle(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.join(f.t.Context()), nil)
		ctx, hangUp := context.WithCancel(f.t.Context())
		parked := inBackground(func() error { return f.join(ctx) })
		hangUp()
		f.want(<-parked, context.Canceled)

		time.Sleep(20 * time.Second) // one session, then the other
		synctest.Wait()
		s := f.hold(f.onlyChain())
		s.mu.Lock()
		waiters, timerAt := len(s.waiters), s.timerAt
		s.mu.Unlock()
		if waiters > 0 || !timerAt.IsZero() {
			f.t.Errorf("an idle shard has %d waiters and a timer at %v", waiters, timerAt)
		}
	})
}

func TestCursorsExpireAtTheCheckInterval(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		time.Sleep(59 * time.Second)
		f.wantOffset(1)
		time.Sleep(12 * time.Second)
		f.wantOffset(-1)
		_, err := f.Describe(f.t.Context(), billing)
		f.want(err, ErrGroupNotFound)
	})
}

func TestDeletedTopicsCursorsAreRemoved(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		f.want(f.meta.DeleteTopic(f.t.Context(), f.orders.Topic), nil)
		time.Sleep(200 * time.Millisecond)
		f.wantOffset(-1)
	})
}

func TestCloseGivesUpOnAStuckLogWhenItsContextEnds(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.storage.set(faults{writeGate: make(chan struct{})})
		stuck := inBackground(func() error { return f.commit(1) })
		ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
		defer cancel()
		f.want(f.Close(ctx), context.DeadlineExceeded)
		f.want(<-stuck, ErrNotCoordinator)
		f.want(f.commit(2), ErrNotCoordinator)
	})
}

func TestProgressFromANewerNodeNeverReachesTheLog(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		ctx := f.t.Context()
		_, err := f.ShareHeartbeat(ctx, ShareHeartbeat{Group: billing, MemberID: "a", Topics: []string{"orders"}})
		f.want(err, nil)
		_, err = f.Claim(ctx, Claim{Group: billing, Partition: f.orders, Token: 1})
		f.want(err, nil)
		store := func(state subpb.State) error {
			change := &subpb.Progress{Ranges: []*subpb.Range{{First: 1, Last: 1, State: state}}}
			_, err := f.StoreProgress(ctx, StoreProgress{Group: billing, Partition: f.orders, Token: 1, Serial: 1, Change: change})
			return err
		}
		f.want(store(99), versioned.ErrNewer)
		f.want(store(subpb.State_DONE), nil)
	})
}

func TestAShardWithANewerRecordIsNotLoaded(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		f.want(f.commit(1), nil)
		chain := f.onlyChain()
		f.storage.mu.Lock()
		records := f.storage.records[chain.ID()]
		last := &records[len(records)-1]
		*last = protowire.AppendVarint(protowire.AppendTag(*last, 99, protowire.VarintType), 1)
		f.storage.mu.Unlock()
		_, err := f.storage.openLog(f.t.Context(), chain.ID(), f.newDriver(nil))
		f.want(err, versioned.ErrNewer)
	})
}

func TestAHeartbeatThatMustMatchHoldsUpNoCommit(t *testing.T) {
	withCoordinator(t, 1, healthy, func(f *fixture) {
		ctx := f.t.Context()
		leave, _ := f.hold(f.onlyChain()).matching.Enter(ctx, metapb.TenantOf(billing.Namespace))
		var standing Standing
		joined := inBackground(func() (err error) {
			standing, err = f.ConsumerHeartbeat(ctx, ConsumerHeartbeat{
				Group: GroupID{Namespace: billing.Namespace, Name: "audit"}, RebalanceTimeout: new(time.Minute), Pattern: new("ord.*"), Owned: []Partition{},
			})
			return err
		})
		f.want(f.commit(1), nil)
		if len(joined) > 0 {
			f.t.Fatal("the pattern was matched out of turn")
		}
		leave()
		f.want(<-joined, nil)
		if !slices.Equal(standing.Assignment, []Partition{f.orders}) {
			f.t.Errorf("the member was given %v", standing.Assignment)
		}
	})
}
