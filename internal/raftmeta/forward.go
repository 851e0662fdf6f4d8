package raftmeta

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb/peerpbconnect"
)

const (
	forwardTimeout  = 10 * time.Second
	maxForwardBytes = 4 * maxCommandBytes
)

type leaderClient = peerpbconnect.PeerClient

// callLeader makes one call to the leader, and gives it up if that loses the
// lead. It returns raft.ErrNotLeader only if the call certainly had no effect.
func callLeader[Request, Reply any](ctx context.Context, p *peers,
	method func(leaderClient, context.Context, *connect.Request[Request]) (*connect.Response[Reply], error), request *Request,
) (*Reply, error) {
	reign := p.store.reign.Load()
	if reign.leader == "" || reign.leader == p.store.id {
		return nil, raft.ErrNotLeader
	}
	address := p.addressOf(reign.leader)
	if address == "" {
		return nil, raft.ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	defer context.AfterFunc(reign.lasts, cancel)()
	reply, err := method(p.client(address), ctx, connect.NewRequest(request))
	if err == nil {
		return reply.Msg, nil
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" || connect.CodeOf(err) == connect.CodeFailedPrecondition {
		return nil, raft.ErrNotLeader
	}
	return nil, err
}

// forward hands a command to the leader once, and waits for this replica to have it.
func (s *Store) forward(ctx context.Context, data []byte) (*outcome, error) {
	reply, err := s.forwards.ask(ctx, data)
	if err != nil {
		return nil, err
	}
	answer, err := decodeOutcome(reply)
	if err != nil {
		return nil, err
	}
	answer.result.View, err = s.awaitIndex(ctx, reply.Index)
	return answer, err
}

func (s *Store) forwardAll(commands [][]byte) ([]*peerpb.Outcome, error) {
	reply, err := callLeader(s.running, s.peers, leaderClient.Propose, &peerpb.ProposeRequest{Commands: commands})
	if err != nil {
		return nil, err
	}
	if len(reply.Outcomes) != len(commands) {
		return nil, fmt.Errorf("the leader answered %d of %d commands", len(reply.Outcomes), len(commands))
	}
	return reply.Outcomes, nil
}

func commandsThatFit(commands [][]byte) int {
	bytes := 0
	for i, command := range commands {
		if bytes += len(command); i == commandsPerSync || bytes > maxForwardBytes {
			return i
		}
	}
	return len(commands)
}

// Propose implements peerpbconnect.PeerHandler.
func (p peerService) Propose(ctx context.Context, req *connect.Request[peerpb.ProposeRequest]) (*connect.Response[peerpb.ProposeReply], error) {
	if err := p.leading(); err != nil {
		return nil, err
	}
	commands := req.Msg.Commands
	if commandsThatFit(commands) < len(commands) {
		return nil, connect.NewError(connect.CodeInvalidArgument, errors.New("too many commands, or too large"))
	}
	outcomes := make([]*peerpb.Outcome, len(commands))
	var proposals sync.WaitGroup
	for i, data := range commands {
		proposals.Go(func() { outcomes[i] = encodeOutcome(p.proposeFor(ctx, data)) })
	}
	proposals.Wait()
	return connect.NewResponse(&peerpb.ProposeReply{Outcomes: outcomes}), nil
}

// proposeFor keeps out of the log what would stop every node that applies it.
func (p peerService) proposeFor(ctx context.Context, data []byte) (*outcome, error) {
	command, err := decodeCommand(data)
	if err != nil || len(data) > maxCommandBytes {
		return &outcome{result: Result{View: p.store.View()}, err: refuse(ErrInvalid, "the leader cannot read it: finish the upgrade first")}, nil
	}
	if command.GetRegisterNode() != nil {
		defer pace.Nudge(p.reconsider)
	}
	return p.store.applyHere(ctx, data)
}

var refusalKinds = map[peerpb.Outcome_Kind]error{
	peerpb.Outcome_STALE_EPOCH: ErrStaleEpoch,
	peerpb.Outcome_CONFLICT:    ErrConflict,
	peerpb.Outcome_NOT_FOUND:   ErrNotFound,
	peerpb.Outcome_EXISTS:      ErrExists,
	peerpb.Outcome_INVALID:     ErrInvalid,
}

func encodeOutcome(answer *outcome, err error) *peerpb.Outcome {
	switch {
	case neverLogged(err):
		return &peerpb.Outcome{Kind: peerpb.Outcome_NOT_LEADER}
	case err != nil:
		return &peerpb.Outcome{}
	}
	result := answer.result
	encoded := &peerpb.Outcome{Index: result.View.Index(), Ledger: result.Ledger, FirstProducerId: result.FirstProducerID}
	if answer.err == nil {
		encoded.Kind = peerpb.Outcome_APPLIED
	}
	for kind, refusal := range refusalKinds {
		if errors.Is(answer.err, refusal) {
			encoded.Kind, encoded.Reason = kind, answer.err.Error()
		}
	}
	return encoded
}

// decodeOutcome leaves out the view.
func decodeOutcome(encoded *peerpb.Outcome) (*outcome, error) {
	answer := &outcome{result: Result{Ledger: encoded.Ledger, FirstProducerID: encoded.FirstProducerId}}
	switch refusal := refusalKinds[encoded.Kind]; {
	case refusal != nil:
		answer.err = forwardedError{refusal, encoded.Reason}
	case encoded.Kind == peerpb.Outcome_NOT_LEADER:
		return nil, raft.ErrNotLeader
	case encoded.Kind != peerpb.Outcome_APPLIED:
		return nil, raft.ErrLeadershipLost
	}
	return answer, nil
}

// forwardedError is a refusal that reads and matches as it did on the leader.
type forwardedError struct {
	kind error
	text string
}

func (r forwardedError) Error() string { return r.text }
func (r forwardedError) Unwrap() error { return r.kind }
