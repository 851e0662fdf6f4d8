package raftmeta

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta/internal/logstore"
)

// rig is a store with one broker, on an in-memory log whose writes a test can
// delay or fail. It runs in a synctest bubble, so time in it is simulated.
type rig struct {
	*Store
	beforeWrite atomic.Pointer[func() error]
	logReads    atomic.Int32
	stored      storage
	logs        *observer.ObservedLogs
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		stored, err := newMemoryStorage(true)
		check(t, err)
		core, logs := observer.New(zap.InfoLevel)
		r := &rig{logs: logs}
		r.onWrite(func() error { return nil })
		stored.log = hookedLog{stored.log, &r.beforeWrite, &r.logReads}
		r.stored = stored
		r.Store, err = start(t.Context(), stored, Config{Log: zap.New(core)})
		check(t, err)
		defer r.Close()
		_, err = r.Register(t.Context(), broker(1, 100))
		check(t, err)
		test(t, r)
	})
}

func (r *rig) onWrite(hook func() error) { r.beforeWrite.Store(&hook) }

type hookedLog struct {
	logstore.Backend
	before *atomic.Pointer[func() error]
	reads  *atomic.Int32
}

func (l hookedLog) GetLog(index uint64, log *raft.Log) error {
	l.reads.Add(1)
	return l.Backend.GetLog(index, log)
}

func (l hookedLog) StoreLogs(logs []*raft.Log) error {
	if err := (*l.before.Load())(); err != nil {
		return err
	}
	return l.Backend.StoreLogs(logs)
}

func (l hookedLog) SetUint64(key []byte, value uint64) error {
	if err := (*l.before.Load())(); err != nil {
		return err
	}
	return l.Backend.SetUint64(key, value)
}

func create(ctx context.Context, s *Store, name string) error {
	_, err := s.CreateTopic(ctx, TopicSpec{Namespace: DefaultNamespace, Name: name, Partitions: 2})
	return err
}

func TestLoneVoterElectsItselfWithoutWaitingOrLogging(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		simulated := time.Since(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
		if simulated > 0 {
			t.Errorf("the election waited for a timer: %s of simulated time", simulated)
		}
		equal(t, "lines logged at info", fmt.Sprint(r.logs.All()), "[]")
	})
}

func TestProposeReturnsAfterTheViewHasTheCommand(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		changed, before := r.Changed(), r.View()
		result, err := r.Propose(t.Context(), wrap(newTopic(orders, "orders", 1, 1)))
		check(t, err)
		if result.View.Topic(orders) == nil || r.View().Topic(orders) == nil || before.Topic(orders) != nil {
			t.Error("the topic must be in the views after the command, and in no other")
		}
		<-changed

		result, err = r.Propose(t.Context(), wrap(&metapb.RollLedger{Claim: first.Claim(7), Create: newLedger(1)}))
		is(t, err, ErrStaleEpoch)
		equal(t, "epoch in the refusal's view", result.View.Chain(first).Epoch, 0)
		check(t, r.DeleteTopic(t.Context(), orders))
		is(t, r.DeleteTopic(t.Context(), orders), ErrNotFound)
	})
}

func TestSmallTopicsSpreadOverTheBrokers(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, node := range []*metapb.Node{{Id: 2, Broker: true}, {Id: 3, Bookie: 5}} {
			_, err := r.Register(t.Context(), node)
			check(t, err)
		}
		for i := range 4 {
			topic, err := r.CreateTopic(t.Context(), TopicSpec{Namespace: DefaultNamespace, Name: fmt.Sprint(i), Partitions: 1})
			check(t, err)
			equal(t, "owner", r.View().Chain(metapb.ChainID{Topic: topic.ID()}).Owner, int32(1+i%2))
		}
	})
}

func TestConcurrentProposalsShareWrites(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var writes atomic.Int32
		r.onWrite(func() error {
			writes.Add(1)
			time.Sleep(time.Millisecond)
			return nil
		})
		var proposers sync.WaitGroup
		for i := range 300 {
			proposers.Go(func() { equal(t, "error", create(t.Context(), r.Store, fmt.Sprint(i)), nil) })
		}
		proposers.Wait()
		if n := writes.Load(); n > 2 {
			t.Errorf("300 proposals took %d writes, want one for the first and one for the rest", n)
		}
	})
}

func TestRecentEntriesAreNotReadFromTheLogsStore(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.logReads.Store(0)
		check(t, create(t.Context(), r.Store, "recent"))
		_, err := r.confirmedIndex()
		check(t, err)
		equal(t, "reads", r.logReads.Load(), 0)
	})
}

func TestAbandonedProposalHasAnUnknownOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.onWrite(func() error { time.Sleep(5 * time.Second); return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		changed := r.Changed()
		err := create(ctx, r.Store, "late")
		is(t, err, context.DeadlineExceeded)
		equal(t, "a refusal", IsRefusal(err), false)
		<-changed
		equal(t, "applied after all", r.View().TopicByName(DefaultNamespace, "late") != nil, true)
	})
}

func TestRefusedRetryDoesNotDenyAnEarlierAttempt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for earlier, certain := range map[error]bool{raft.ErrNotLeader: true, raft.ErrLeadershipLost: false} {
			attempts := 0
			_, err := r.retry(t.Context(), func() (*outcome, error) {
				if attempts++; attempts == 1 {
					return nil, earlier
				}
				return &outcome{err: ErrStaleEpoch}, nil
			})
			equal(t, "attempts", attempts, 2)
			equal(t, "failed", err != nil, true)
			equal(t, "a refusal after "+earlier.Error(), IsRefusal(err), certain)
		}
	})
}

func noRoom() error { return &os.PathError{Op: "write", Path: logFile, Err: syscall.ENOSPC} }

func TestFullDiskFailsProposalsUntilThereIsRoom(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.onWrite(noRoom)
		is(t, create(t.Context(), r.Store, "a"), ErrDiskFull)
		time.Sleep(10 * time.Minute) // Long enough for elections, and for a mistaken hang.
		is(t, create(t.Context(), r.Store, "b"), ErrDiskFull)
		_, err := r.Sync(t.Context())
		check(t, err)

		r.onWrite(func() error { return nil })
		time.Sleep(time.Second)
		check(t, create(t.Context(), r.Store, "c"))
		equal(t, "warnings of the full disk", r.logs.FilterMessageSnippet("disk is full").Len(), 1)
	})
}

func TestStoreClosesAndRefusesToStartOnAFullDisk(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.onWrite(noRoom)
		is(t, create(t.Context(), r.Store, "a"), ErrDiskFull)
		time.Sleep(time.Minute)
		check(t, r.Close())
		_, err := start(t.Context(), r.stored, Config{Log: zap.NewNop()})
		is(t, err, ErrDiskFull)
	})
}

func TestFailedWriteStopsTheStoreAndIsNotRetried(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var writes atomic.Int32
		r.onWrite(func() error { writes.Add(1); return syscall.EIO })
		is(t, create(t.Context(), r.Store, "a"), syscall.EIO)
		_, err := r.Sync(t.Context())
		is(t, err, syscall.EIO)
		time.Sleep(time.Minute) // Raft calls elections, and would panic if it saw its term go unsaved.
		equal(t, "writes", writes.Load(), 1)
	})
}

func TestHungLogStopsTheStore(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		defer close(release)
		r.onWrite(func() error { <-release; return nil })
		is(t, create(t.Context(), r.Store, "a"), logstore.ErrHung)
		is(t, r.Err(), logstore.ErrHung)
		is(t, r.Close(), logstore.ErrHung)
	})
}

func TestUnknownCommandStopsTheStoreNowAndAtTheNextStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		check(t, r.raft.Apply(sealed(commandVersion, unknownField), 0).Error())
		<-r.Done()
		is(t, create(t.Context(), r.Store, "a"), ErrNewerFormat)
		check(t, r.Close())
		_, err := start(t.Context(), r.stored, Config{Log: zap.NewNop()})
		is(t, err, ErrNewerFormat)
	})
}

func TestCloseEndsWaitingProposals(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.onWrite(func() error { time.Sleep(time.Second); return nil })
		var proposers sync.WaitGroup
		for i := range maxInFlight + 10 {
			proposers.Go(func() { equal(t, "error", create(t.Context(), r.Store, fmt.Sprint(i)), ErrClosed) })
		}
		synctest.Wait()
		check(t, r.Close())
		proposers.Wait()
	})
}

// stalledSink holds up a snapshot's first write.
type stalledSink struct {
	raft.SnapshotSink
	release chan struct{}
}

func (s stalledSink) Write(p []byte) (int, error) {
	<-s.release
	return s.SnapshotSink.Write(p)
}

type stalledSnapshots struct {
	raft.SnapshotStore
	release chan struct{}
}

func (s stalledSnapshots) Create(v raft.SnapshotVersion, index, term uint64, c raft.Configuration, at uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(v, index, term, c, at, t)
	return stalledSink{sink, s.release}, err
}

func TestSnapshotHoldsUpNoCommandAndSeesNoLaterOne(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		check(t, r.Close())
		release := make(chan struct{})
		r.stored.snapshots = stalledSnapshots{r.stored.snapshots, release}
		s, err := start(t.Context(), r.stored, Config{Log: zap.NewNop()})
		check(t, err)
		defer s.Close()

		index, snapshot := s.View().Index(), s.raft.Snapshot()
		synctest.Wait()
		check(t, create(t.Context(), s, "later"))
		close(release)
		check(t, snapshot.Error())
		_, content, err := snapshot.Open()
		check(t, err)
		restored, err := readSnapshot(content)
		check(t, err)
		equal(t, "index", restored.Index(), index)
		equal(t, "later topic", restored.TopicByName(DefaultNamespace, "later"), nil)
	})
}
