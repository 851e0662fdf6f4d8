package raftmeta

import (
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

const (
	reconcileInterval = 250 * time.Millisecond
	maxApplicants     = 256
)

// Voter is a server of the Raft configuration.
type Voter struct {
	RaftID string
	// Voting is false for a server that only follows the log.
	Voting bool
}

// Voters returns the servers of the newest configuration that this node has.
func (s *Store) Voters() []Voter {
	var voters []Voter
	for _, server := range s.servers() {
		voters = append(voters, Voter{RaftID: string(server.ID), Voting: server.Suffrage == raft.Voter})
	}
	return voters
}

// attendTo is the leader's part in a greeting. A stranger is added. A member
// that misses the leader may be back from a place that its connections still lead to.
func (p *peers) attendTo(id raft.ServerID, missesLeader bool) {
	if !p.members().has(id) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.applicants) < maxApplicants && !slices.Contains(p.applicants, id) {
			p.applicants = append(p.applicants, id)
		}
		pace.Nudge(p.reconsider)
	} else if missesLeader {
		if p.store.rollCall().silence(id) > leaderTimeout {
			p.store.transport.Reconnect(id)
		}
		p.store.transport.Prompt()
	}
}

func (p *peers) takeApplicants() []raft.ServerID {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.applicants
	p.applicants = nil
	return taken
}

// reconcile keeps Raft's configuration in step with the nodes, whenever this
// one leads. What fails is tried again: applicants keep greeting.
func (p *peers) reconcile() {
	s := p.store
	for s.Err() == nil {
		for _, id := range p.takeApplicants() {
			_, _ = p.reconfigure(s.running, func(roll rollCall) (change, bool) { return change{add, id}, !roll.servers.has(id) })
		}
		var later <-chan time.Time
		if s.IsLeader() && len(s.servers()) > 1 {
			changed, _ := p.reconfigure(s.running, func(roll rollCall) (change, bool) { return roll.nextChange(s.limits.absence) })
			if changed {
				continue
			}
			later = time.After(reconcileInterval)
		}
		select {
		case <-later:
		case <-p.reconsider:
		case <-s.Done():
		}
	}
}

// reconfigure makes the change that decide asks for, if any, and reports whether
// it did. No other change comes between the decision and its effect.
func (p *peers) reconfigure(ctx context.Context, decide func(rollCall) (change, bool)) (bool, error) {
	s := p.store
	select {
	case p.changing <- struct{}{}:
		defer func() { <-p.changing }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// A new leader's view may lack what its predecessor committed.
	index, err := s.lastCommitted(s.raft.CurrentTerm())
	if err == nil {
		_, err = s.awaitIndex(ctx, index)
	}
	if err != nil {
		return false, err
	}
	c, wanted := decide(s.rollCall())
	if !wanted {
		return false, nil
	}
	if c.server == s.id {
		// Its successor will make the change, with no election to wait for.
		ctx, cancel := context.WithTimeout(ctx, 2*leaderTimeout)
		defer cancel()
		if err := s.StepDown(ctx); err != nil {
			return false, err
		}
		return false, raft.ErrNotLeader
	}
	if _, err := s.submit(ctx, func() raft.Future { return c.begin(s.raft) }); err != nil {
		if s.log.Full() { // Raft goes by the change although it is in no log. Only a start forgets it.
			s.stop(fmt.Errorf("changing the metadata's members: %w", ErrDiskFull))
		}
		return false, err
	}
	s.logger.Info(string(c.action), zap.String("server", string(c.server)), zap.String("address", p.addressOf(c.server)))
	pace.Nudge(p.lookAround)
	return true, nil
}

func (c change) begin(r *raft.Raft) raft.Future {
	switch c.action {
	case add:
		return r.AddNonvoter(c.server, raft.ServerAddress(c.server), 0, leaderTimeout)
	case promote:
		return r.AddVoter(c.server, raft.ServerAddress(c.server), 0, leaderTimeout)
	case demote:
		return r.DemoteVoter(c.server, 0, leaderTimeout)
	default:
		return r.RemoveServer(c.server, 0, leaderTimeout)
	}
}

// RemoveServer takes a server out of Raft's configuration, if it is in it. It
// refuses to leave the other voters without a live majority. A server that
// still runs joins again, without a vote unless it is a registered meta node
// that is not being decommissioned.
func (s *Store) RemoveServer(ctx context.Context, raftID string) error {
	id := raft.ServerID(raftID)
	if s.peers == nil {
		return s.rollCall().checkRemoval(id)
	}
	_, err := s.retry(ctx, func() (*outcome, error) {
		if s.IsLeader() {
			return s.peers.removeServer(ctx, id)
		}
		reply, err := callLeader(ctx, s.peers, leaderClient.RemoveServer, &peerpb.RemoveServerRequest{Id: raftID})
		if err != nil {
			return nil, err
		}
		return decodeOutcome(reply)
	})
	return err
}

func (p *peers) removeServer(ctx context.Context, id raft.ServerID) (*outcome, error) {
	var refusal error
	settled := true
	_, err := p.reconfigure(ctx, func(roll rollCall) (change, bool) {
		refusal, settled = roll.checkRemoval(id), roll.settled()
		return change{remove, id}, refusal == nil && roll.servers.has(id)
	})
	switch {
	case err != nil:
		return nil, err
	case refusal != nil && !settled:
		return nil, errNewLeader
	}
	return &outcome{result: Result{View: p.store.View()}, err: refusal}, nil
}

func (r rollCall) checkRemoval(id raft.ServerID) error {
	if r.servers.votes(id) && !r.canSpare(id) {
		return refuse(ErrConflict, "without server %s, too few of the meta nodes are up to form a majority", id)
	}
	return nil
}

// RemoveServer implements peerpbconnect.PeerHandler.
func (p peerService) RemoveServer(ctx context.Context, req *connect.Request[peerpb.RemoveServerRequest]) (*connect.Response[peerpb.Outcome], error) {
	if err := p.leading(); err != nil {
		return nil, err
	}
	return connect.NewResponse(encodeOutcome(p.removeServer(ctx, raft.ServerID(req.Msg.Id)))), nil
}
