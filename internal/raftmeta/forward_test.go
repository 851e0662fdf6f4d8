package raftmeta

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

// allocate takes n producer ids at once through the members, and demands that all differ.
func allocate(t *testing.T, n int, members ...*member) {
	var taken sync.Map
	var proposers sync.WaitGroup
	for i := range n {
		m := members[i%len(members)]
		proposers.Go(func() {
			result, err := m.Propose(m.ctx, wrap(&metapb.AllocateProducerIds{Count: 1}))
			_, again := taken.LoadOrStore(result.FirstProducerID, true)
			if err != nil || again || m.View().cluster.NextProducerId <= result.FirstProducerID {
				t.Errorf("got id %d and error %v; given twice: %t", result.FirstProducerID, err, again)
			}
		})
	}
	proposers.Wait()
}

func TestForwardedCommandsKeepTheirResultsAndRefusals(t *testing.T) {
	t.Parallel()
	meta := newMembers(t, 1)[0]
	broker := newDiskless(meta)
	startAll(meta, broker)
	broker.register(1)
	_, err := broker.Propose(broker.ctx, wrap(newTopic(orders, "orders", 1, 1)))
	check(t, err)
	result, err := broker.Propose(broker.ctx, wrap(&metapb.RollLedger{Claim: first.Claim(0), Create: newLedger(1)}))
	check(t, err)
	equal(t, "the ledger is in the local view", result.Ledger != nil && proto.Equal(result.Ledger, broker.View().Ledger(1)), true)

	for want, message := range map[error]proto.Message{
		ErrStaleEpoch: &metapb.BeginRecovery{Claim: first.Claim(7), Ledger: 1},
		ErrConflict:   &metapb.RemoveNode{Id: 1},
		ErrNotFound:   &metapb.SetNodeState{Id: 9},
		ErrExists:     newTopic(metapb.TopicID{2}, "orders", 1, 1),
		ErrInvalid:    new(metapb.AllocateProducerIds),
	} {
		direct, refusal := meta.Propose(meta.ctx, wrap(message))
		forwarded, err := broker.Propose(broker.ctx, wrap(message))
		is(t, err, want)
		equal(t, "text", err.Error(), refusal.Error())
		equal(t, "the view is after the refusal", forwarded.View.Index() > direct.View.Index(), true)
	}
	allocate(t, 200, broker, meta)
}

func TestLeaderKeepsAnUnreadableCommandOutOfTheLog(t *testing.T) {
	t.Parallel()
	meta := newMembers(t, 1)[0]
	newer := newDiskless(meta)
	startAll(meta, newer)
	_, err := newer.retry(newer.ctx, func() (*outcome, error) { return newer.forward(newer.ctx, sealed(commandVersion, unknownField)) })
	mentions(t, err, "upgrade")
	oneCluster(newer, meta)
}

func TestSyncSeesWhatAnyNodeHasSeenAndWritesNothing(t *testing.T) {
	t.Parallel()
	members := formed(t)
	members = append(members, newDiskless(members...))
	startAll(members[3])
	var clients sync.WaitGroup
	for i, m := range members {
		clients.Go(func() {
			for round := range 20 {
				_, err := m.Propose(m.ctx, wrap(&metapb.AllocateProducerIds{Count: 1}))
				seen := members[(i+round)%len(members)].View().Index()
				view, syncErr := members[(i+1)%len(members)].Sync(m.ctx)
				if err = errors.Join(err, syncErr); err != nil || view.Index() < seen {
					t.Errorf("Sync missed index %d, or failed: %v", seen, err)
				}
			}
		})
	}
	clients.Wait()

	before, err := members[0].Sync(members[0].ctx)
	check(t, err)
	index, term := members[0].raft.LastIndex(), members[0].raft.CurrentTerm()
	for _, m := range members {
		view, err := m.Sync(m.ctx)
		check(t, err)
		equal(t, "commands", view.Index(), before.Index())
	}
	equal(t, "entries were logged", members[0].raft.LastIndex() > index && members[0].raft.CurrentTerm() == term, false)
}

func TestWithoutAMajorityNothingIsConfirmedAndNothingStops(t *testing.T) {
	t.Parallel()
	members := formed(t)
	brokers := []*member{newDiskless(members...), newDiskless(members...)}
	startAll(brokers...)
	works("before", append(brokers, members...)...)
	leader, followers := leaderOf(members...)
	for _, m := range followers {
		m.door.jam()
	}
	// Two non-voters still answer the leader, and it has not yet noticed that no voter does.
	for _, m := range []*member{leader, brokers[0]} {
		_, err := m.Sync(briefly(t))
		is(t, err, context.DeadlineExceeded)
	}
	for _, m := range members {
		m.stop()
	}

	broker := brokers[0]
	waiting := make(chan error, 1)
	go func() { waiting <- create(broker.ctx, broker.Store, "waiting") }()
	eventually(t, "the leader to be missed", func() bool { _, ok := broker.Leader(); return !ok })
	is(t, create(briefly(t), broker.Store, "hasty"), context.DeadlineExceeded)
	check(t, broker.Err())
	equal(t, "the view is kept", broker.View().TopicByName(DefaultNamespace, "before") != nil, true)

	startAll(members...)
	check(t, <-waiting)
}

func TestProposalsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*member){
		"killed":    (*member).stop,
		"cut off":   func(m *member) { m.door.jam(); m.peering.Dialer.Close() },
		"gives way": func(m *member) { check(m.t, m.StepDown(m.ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			members := formed(t)
			leader, followers := leaderOf(members...)
			check(t, followers[0].StepDown(leader.ctx))
			began := time.Now()
			end(leader)
			allocate(t, 20, followers...)
			t.Logf("served again after %s", time.Since(began))

			eventually(t, "a leader that is known and announced", func() bool {
				next, _ := leaderOf(members...)
				address, ok := followers[0].Leader()
				return ok && address == next.address() && next.logs.FilterMessage(ElectedMessage).Len() > 0
			})
			terms := make(map[string]bool)
			for _, m := range members {
				for _, entry := range m.logs.FilterMessage(ElectedMessage).All() {
					term := fmt.Sprint(entry.ContextMap()["term"])
					equal(t, "term "+term+" was announced twice", terms[term], false)
					terms[term] = true
				}
			}
		})
	}
}

func TestHandingOverToAnHeirThatCannotCatchUpHoldsUpNoCommand(t *testing.T) {
	t.Parallel()
	leader, followers := leaderOf(formed(t)...)
	heir, stopping := followers[0], followers[1]
	_, err := leader.Sync(leader.ctx)
	check(t, err)
	node := leader.View().NodeOfServer(string(stopping.id))
	_, err = leader.Propose(leader.ctx, wrap(&metapb.SetNodeState{Id: node.Id, Session: node.Session, Stopping: new(true)}))
	check(t, err)
	heir.door.narrow.Store(true)
	check(t, leader.createBulky())

	ctx, cancel := context.WithTimeout(leader.ctx, 3*leaderTimeout) // Time for more than one attempt.
	defer cancel()
	_ = leader.StepDown(ctx) // It succeeds only if the machine stalls and an election comes between.
	works("meanwhile", leader, stopping)

	heir.door.narrow.Store(false)
	check(t, leader.StepDown(leader.ctx))
	works("after", heir, leader, stopping)
}

func TestLeaderClosesThoughItsFollowersAnswerAndStoreNothing(t *testing.T) {
	t.Parallel()
	leader, followers := leaderOf(formed(t)...)
	works("before", leader)
	for _, m := range followers {
		m.door.narrow.Store(true)
	}
	before := leader.raft.LastIndex()
	proposed, closed := make(chan error, 1), make(chan error, 1)
	go func() { proposed <- leader.createBulky() }()
	eventually(t, "the command to be logged", func() bool { return leader.raft.LastIndex() > before })
	go func() { closed <- leader.Close() }()
	eventually(t, "the store to close", func() bool { return len(closed) == 1 })
	check(t, <-closed)
	is(t, <-proposed, ErrClosed)
}

func TestCallersThatWaitShareTheNextRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		shared := rounds[[]byte, time.Time]{fit: commandsThatFit, run: func(questions [][]byte) ([]time.Time, error) {
			sizes = append(sizes, len(questions))
			answers := make([]time.Time, len(questions))
			for i := range answers {
				answers[i] = time.Now()
			}
			time.Sleep(time.Second)
			return answers, nil
		}}
		var callers sync.WaitGroup
		ask := func(n, bytes int) {
			for range n {
				callers.Go(func() {
					asked := time.Now()
					began, err := shared.ask(t.Context(), make([]byte, bytes))
					equal(t, "served by a round that began earlier", err != nil || began.Before(asked), false)
				})
			}
			time.Sleep(time.Millisecond)
		}
		ask(1, 1)
		_, err := shared.ask(briefly(t), nil)
		is(t, err, context.DeadlineExceeded)
		ask(commandsPerSync, 1)
		ask(5, maxCommandBytes)
		callers.Wait()
		equal(t, "rounds", fmt.Sprint(sizes), fmt.Sprint([]int{1, commandsPerSync, 4, 1}))
		time.Sleep(time.Second)
	})
}
