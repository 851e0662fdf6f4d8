package raftmeta

import (
	"context"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

// Quorum is the state of Raft, as its leader sees it.
type Quorum struct {
	Term      uint64
	Committed uint64
	Servers   []ServerProgress
}

// ServerProgress is how far one server of the Raft configuration has followed the log.
type ServerProgress struct {
	Voter
	Leads bool
	// Match is the index up to which it holds the log. It counts only if Heard is set.
	Match uint64
	// Heard is when it last answered this leader, by the leader's clock, or zero.
	Heard time.Time
}

// Quorum asks the leader, and waits for one until ctx ends.
func (s *Store) Quorum(ctx context.Context) (Quorum, error) {
	for {
		reply, err := s.describeQuorum()
		if err != nil && s.peers != nil {
			reply, err = callLeader(ctx, s.peers, leaderClient.DescribeQuorum, &peerpb.DescribeQuorumRequest{})
		}
		if err == nil {
			return decodeQuorum(reply), nil
		}
		if obstacle := s.pause(ctx, maxRetryDelay); obstacle != nil {
			return Quorum{}, obstacle
		}
	}
}

// DescribeQuorum implements peerpbconnect.PeerHandler.
func (p peerService) DescribeQuorum(context.Context, *connect.Request[peerpb.DescribeQuorumRequest]) (*connect.Response[peerpb.DescribeQuorumReply], error) {
	if err := p.leading(); err != nil {
		return nil, err
	}
	reply, err := p.store.describeQuorum()
	if err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	return connect.NewResponse(reply), nil
}

func (s *Store) describeQuorum() (*peerpb.DescribeQuorumReply, error) {
	term, roll := s.raft.CurrentTerm(), s.rollCall()
	last := s.raft.LastIndex()
	if !s.leadsIn(term) {
		return nil, raft.ErrNotLeader
	}
	reply := &peerpb.DescribeQuorumReply{Leader: string(s.id), Term: term, Committed: roll.committed}
	for _, server := range roll.servers {
		progress := roll.progress[server.ID]
		if server.ID == s.id {
			progress.Match, progress.Heard = last, roll.now
		}
		described := &peerpb.DescribeQuorumReply_Server{Id: string(server.ID), Voting: server.Suffrage == raft.Voter, Match: progress.Match}
		if !progress.Heard.IsZero() {
			described.HeardMs = progress.Heard.UnixMilli()
		}
		reply.Servers = append(reply.Servers, described)
	}
	return reply, nil
}

func decodeQuorum(reply *peerpb.DescribeQuorumReply) Quorum {
	quorum := Quorum{Term: reply.Term, Committed: reply.Committed}
	for _, server := range reply.Servers {
		progress := ServerProgress{Voter: Voter{RaftID: server.Id, Voting: server.Voting}, Leads: server.Id == reply.Leader, Match: server.Match}
		if server.HeardMs != 0 {
			progress.Heard = time.UnixMilli(server.HeardMs)
		}
		quorum.Servers = append(quorum.Servers, progress)
	}
	return quorum
}
