package control

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
)

type member struct {
	*metatest.Member
	control *Controller
	id      int32
	// isolated keeps the member from reaching other members' bookies.
	isolated *atomic.Bool
}

// startCluster runs n brokers that share six chains, and returns the Raft leader first.
func startCluster(t *testing.T, n int, timeout time.Duration) []member {
	var members []member
	for i, m := range metatest.NewCluster(t, n) {
		session, err := m.Store.Register(t.Context(), &metapb.Node{Id: int32(i + 1), Broker: true, Bookie: uint64(i + 1)})
		if err != nil {
			t.Fatal(err)
		}
		isolated := new(atomic.Bool)
		controller := Start(Config{
			Meta: m.Store, Session: session, Port: m.Port, Dialer: m.Dialer, Timeout: timeout,
			Reaches: func(bookie uint64) bool { return !isolated.Load() || bookie == uint64(i+1) },
		})
		t.Cleanup(controller.Close)
		members = append(members, member{m, controller, session.Node, isolated})
	}
	if _, err := members[n-1].Store.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "t", Partitions: 6}); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a leader", func() bool {
		i := slices.IndexFunc(members, func(m member) bool { return m.Store.IsLeader() })
		if i > 0 {
			members[0], members[i] = members[i], members[0]
		}
		return i >= 0
	})
	return members
}

func (m member) crash() {
	m.control.Close()
	_ = m.Close() // The cluster's clean-up reports it.
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestDeadLeadersChainsMove(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3, 0)
	dead, witness := members[0], members[1]
	dead.crash()
	eventually(t, "the fail-over", func() bool {
		view := witness.Store.View()
		return view.Node(dead.id).GetDown() && len(dead.control.ownedChains(view)) == 0
	})
}

func TestABrokerCutOffFromItsBookiesStepsDownUntilItReachesThemAgain(t *testing.T) {
	t.Parallel()
	m := startCluster(t, 3, 0)[0]
	m.isolated.Store(true)
	eventually(t, "its chains to move", func() bool {
		view := m.Store.View()
		return view.Node(m.id).CutOff && len(m.control.ownedChains(view)) == 0
	})
	m.isolated.Store(false)
	eventually(t, "some to come back", func() bool { return len(m.control.ownedChains(m.Store.View())) > 0 })
}

func TestHandOverGivesAwayChainsAndTheLead(t *testing.T) {
	t.Parallel()
	leaving := startCluster(t, 3, time.Minute)[0]
	if err := leaving.control.HandOver(t.Context()); err != nil {
		t.Fatal(err)
	}
	view := leaving.Store.View()
	if owned := leaving.control.ownedChains(view); len(owned) > 0 || !view.Node(leaving.id).Stopping || leaving.Store.IsLeader() {
		t.Fatalf("it owns %v, leads: %t, and is %v", owned, leaving.Store.IsLeader(), view.Node(leaving.id))
	}
}

func TestLoneNodeHandsOverWithoutACommand(t *testing.T) {
	t.Parallel()
	lone := startCluster(t, 1, 0)[0]
	before := lone.Store.View().Index()
	if err := lone.control.HandOver(t.Context()); err != nil || lone.Store.View().Index() != before {
		t.Fatalf("the index went from %d to %d: %v", before, lone.Store.View().Index(), err)
	}
}

func TestHandOverGivesUpWithoutALeader(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3, time.Minute)
	members[0].crash()
	members[1].crash()
	if err := members[2].control.HandOver(t.Context()); !errors.Is(err, ErrNoLeader) {
		t.Fatalf("got %v, want %v", err, ErrNoLeader)
	}
}

func TestNodeLearnsThatItIsNoLongerAMember(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3, time.Minute)
	leader, other := members[0], members[1]
	_, err := other.Store.Propose(t.Context(), &metapb.Command{Kind: &metapb.Command_SetNodeState{
		SetNodeState: &metapb.SetNodeState{Id: leader.id, Decommissioning: new(true)},
	}})
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "the removal", func() bool { return errors.Is(leader.control.Err(), ErrRemoved) })

	if _, err := other.Store.Register(t.Context(), &metapb.Node{Id: other.id, Broker: true}); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the replacement", func() bool { return errors.Is(other.control.Err(), errReplaced) })
}
