package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/rpc"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/txn/internal/machine"
	"github.com/quiremq/quire/internal/txn/internal/txnpb"
	"github.com/quiremq/quire/internal/txn/internal/txnpb/txnpbconnect"
)

const (
	// enlistTimeout outlasts turnPatience, so that the caller hears why it must retry.
	enlistTimeout = turnPatience + time.Second
	// replyTime is what an owner keeps of a call's time, to say which markers it did write.
	replyTime = 200 * time.Millisecond
)

var refusals = map[txnpb.EnlistResponse_Refusal]error{
	txnpb.EnlistResponse_UNKNOWN_PRODUCER: ErrUnknownProducer,
	txnpb.EnlistResponse_FENCED:           ErrFenced,
	txnpb.EnlistResponse_CONCURRENT:       ErrConcurrent,
	txnpb.EnlistResponse_INVALID:          ErrInvalid,
}

func (c *Coordinator) peer(node *metapb.Node) txnpbconnect.TransactionServiceClient {
	return txnpbconnect.NewTransactionServiceClient(c.cfg.Dialer.HTTPClient(), rpc.URL(node.GetAddress()), rpc.Limits())
}

// EnlistAnywhere puts an Enlist to the id's coordinator, whichever node that is.
// A participant's owner calls it before it takes a transaction's first data.
func (c *Coordinator) EnlistAnywhere(ctx context.Context, id ID, enlist Enlist) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, enlistTimeout)
	defer cancel()
	node, err := c.Locate(ctx, id)
	if err != nil {
		return Result{}, err
	}
	if c.isSelf(node) {
		return c.Ask(ctx, id, enlist)
	}
	resp, err := c.peer(node).Enlist(ctx, connect.NewRequest(&txnpb.EnlistRequest{
		Namespace: id.Namespace, TransactionalId: []byte(id.Name), ProducerId: enlist.Producer.ID, Epoch: int32(enlist.Producer.Epoch),
		Participants: machine.EncodeParticipants(enlist.Participants), VerifyOnly: enlist.VerifyOnly,
	}))
	switch {
	case err != nil:
		return Result{}, fmt.Errorf("ask the transaction's coordinator, node %d: %w", node.Id, err)
	case resp.Msg.Refusal != txnpb.EnlistResponse_NONE:
		return Result{}, cmp.Or(refusals[resp.Msg.Refusal], ErrInvalid)
	}
	missing, err := machine.DecodeParticipants(resp.Msg.Missing)
	return Result{Serial: serial.Number(resp.Msg.Serial), Missing: missing}, err
}

// markAt is markHere on another node. Whatever goes wrong, the next round tries again.
func (c *Coordinator) markAt(ctx context.Context, owner int32, outcome machine.Outcome, participants []Participant) []Participant {
	resp, err := c.peer(c.cfg.Meta.View().Node(owner)).Mark(ctx, connect.NewRequest(&txnpb.MarkRequest{
		Namespace: outcome.Namespace, ProducerId: outcome.Producer.ID, Epoch: int32(outcome.Producer.Epoch),
		Serial: int32(outcome.Serial), Commit: outcome.Commit, Participants: machine.EncodeParticipants(participants),
	}))
	if err != nil {
		return nil
	}
	marked, _ := machine.DecodeParticipants(resp.Msg.Marked)
	return marked
}

// peerService answers other brokers.
type peerService struct{ c *Coordinator }

func (s peerService) Enlist(ctx context.Context, req *connect.Request[txnpb.EnlistRequest]) (*connect.Response[txnpb.EnlistResponse], error) {
	participants, err := machine.DecodeParticipants(req.Msg.Participants)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	result, err := s.c.Ask(ctx, ID{Namespace: req.Msg.Namespace, Name: string(req.Msg.TransactionalId)}, Enlist{
		Producer: Producer{ID: req.Msg.ProducerId, Epoch: int16(req.Msg.Epoch)}, Participants: participants, VerifyOnly: req.Msg.VerifyOnly,
	})
	if err == nil {
		return connect.NewResponse(&txnpb.EnlistResponse{Serial: int32(result.Serial), Missing: machine.EncodeParticipants(result.Missing)}), nil
	}
	for refusal, cause := range refusals {
		if errors.Is(err, cause) {
			return connect.NewResponse(&txnpb.EnlistResponse{Refusal: refusal}), nil
		}
	}
	return nil, connect.NewError(connect.CodeUnavailable, err)
}

func (s peerService) Mark(ctx context.Context, req *connect.Request[txnpb.MarkRequest]) (*connect.Response[txnpb.MarkResponse], error) {
	participants, err := machine.DecodeParticipants(req.Msg.Participants)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	patience := longestRound
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline) - replyTime
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	marked := s.c.markHere(ctx, machine.Outcome{
		Namespace: req.Msg.Namespace, Producer: Producer{ID: req.Msg.ProducerId, Epoch: int16(req.Msg.Epoch)},
		Serial: serial.Number(req.Msg.Serial), Commit: req.Msg.Commit,
	}, participants)
	return connect.NewResponse(&txnpb.MarkResponse{Marked: machine.EncodeParticipants(marked)}), nil
}
