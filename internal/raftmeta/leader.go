package raftmeta

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/pace"
)

// ElectedMessage is logged at info by the winner of each election, unless it is alone.
const ElectedMessage = "elected metadata leader"

const (
	// leaderTimeout is the silence after which a follower calls an election, and a
	// leader steps down. Heartbeats come five to ten times as often.
	leaderTimeout = 700 * time.Millisecond
	// electionJitter keeps two followers from standing at the same moment.
	electionJitter = 100 * time.Millisecond
)

// reign is the time for which this node takes one server, or none, for the leader.
type reign struct {
	leader raft.ServerID
	// lasts ends with the reign, or with the store.
	lasts context.Context
	end   context.CancelFunc
}

// IsLeader reports whether this node believes that it leads. It is a hint: a
// deposed leader takes a moment to find out.
func (s *Store) IsLeader() bool { return s.Err() == nil && s.raft.State() == raft.Leader }

// Leader returns the leader's cluster address, if this node has heard from it lately.
func (s *Store) Leader() (address string, ok bool) {
	leader := s.liveLeader()
	if leader == "" || s.peers == nil {
		return "", leader != ""
	}
	address = s.peers.addressOf(leader)
	return address, address != ""
}

func (s *Store) liveLeader() raft.ServerID {
	_, leader := s.raft.LeaderWithID()
	if s.Err() != nil || leader != s.id && time.Since(s.raft.LastContact()) >= leaderTimeout {
		return ""
	}
	return leader
}

// beginReign ends the present reign if Raft knows better. Only one goroutine calls it.
func (s *Store) beginReign() {
	_, leader := s.raft.LeaderWithID()
	previous := s.reign.Load()
	if previous != nil && previous.leader == leader {
		return
	}
	next := &reign{leader: leader}
	next.lasts, next.end = context.WithCancel(s.running)
	s.reign.Store(next)
	if previous != nil {
		previous.end()
	}
	if s.peers != nil {
		pace.Nudge(s.peers.lookAround)
		pace.Nudge(s.peers.reconsider)
	}
}

// watchLeader follows changes of leader for as long as the store runs. It also
// prompts Raft: a follower's own timer notices a dead leader only after up to
// three timeouts, and a leader tells of a commit only with its next entries.
func (s *Store) watchLeader() {
	observed := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observed, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	s.raft.RegisterObserver(observer)
	defer s.raft.DeregisterObserver(observer)

	overdue := time.NewTimer(rand.N(electionJitter))
	defer overdue.Stop()
	var announced uint64
	for changed := s.Changed(); ; {
		s.beginReign()
		if term := s.raft.CurrentTerm(); term != announced && s.leadsIn(term) {
			if announced = term; len(s.servers()) > 1 {
				s.logger.Info(ElectedMessage, zap.Uint64("term", term))
			}
		}
		select {
		case <-observed:
		case <-changed:
			if changed = s.Changed(); s.IsLeader() && len(s.servers()) > 1 {
				s.transport.Prompt()
			}
		case <-overdue.C:
			left := leaderTimeout - time.Since(s.raft.LastContact())
			if left <= 0 {
				if left = leaderTimeout; s.raft.State() == raft.Follower {
					s.transport.Prompt()
				}
			}
			overdue.Reset(left + rand.N(electionJitter))
		case <-s.Done():
			return
		}
	}
}

func (s *Store) leadsIn(term uint64) bool { return s.IsLeader() && s.raft.CurrentTerm() == term }

// StepDown hands the lead to the live voter that has most of the log, one that
// is not about to stop if it can. It does nothing on a node that does not lead,
// or that has nobody to hand over to.
func (s *Store) StepDown(ctx context.Context) error {
	for s.IsLeader() {
		roll := s.rollCall()
		heir := roll.heir()
		if heir == "" && (len(roll.servers.voters()) == 1 || roll.settled()) {
			return nil
		}
		var err error
		if heir != "" && s.transport.Offer(heir) {
			_, err = s.submit(ctx, func() raft.Future { return s.raft.LeadershipTransferToServer(heir, raft.ServerAddress(heir)) })
		}
		if s.IsLeader() {
			if obstacle := s.pause(ctx, maxRetryDelay); obstacle != nil {
				return fmt.Errorf("handing over the lead: %w", errors.Join(obstacle, err))
			}
		}
	}
	return nil
}

// pause returns why waiting is pointless, or nil after the delay.
func (s *Store) pause(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	case <-s.Done():
	}
	return s.obstacle(ctx)
}
