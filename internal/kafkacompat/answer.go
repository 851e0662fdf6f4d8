package kafkacompat

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/protocol"
)

// answerClientID is the client id under which quotas count what comes through Answer.
const answerClientID = "quire-api"

// Answer serves a Produce, Fetch or ListOffsets for a caller who has logged in elsewhere, as if on a connection
// of its own: under the same ACLs, quotas and budgets. The response is valid only until take returns.
// An error means that nothing was read or written.
func (b *Broker) Answer(ctx context.Context, caller *auth.Caller, req kmsg.Request, take func(kmsg.Response)) error {
	quotas, err := b.quotas.Connect(caller.Principal)
	if err != nil {
		return err
	}
	defer quotas.Close() // Not the session's Close, which would count the end of a connection.
	s := &session{broker: b, caller: caller, quotas: quotas}
	head := protocol.Head{Key: req.Key(), Version: req.GetVersion(), Size: producedBytes(req), ClientID: []byte(answerClientID)}
	if err := s.awaitQuotas(ctx, head); err != nil {
		return err
	}
	call := &protocol.Call{ClientID: answerClientID, Session: s}
	startClock(call)
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		take(awaitReply(ctx, b.produce(ctx, call, req)).Body)
	case *kmsg.ListOffsetsRequest:
		resp := b.listOffsets(ctx, call, req)
		s.Answering(head.Key, protocol.Reply{Body: resp})
		take(resp)
	case *kmsg.FetchRequest:
		reply := b.fetch(ctx, call, req)
		s.Answering(head.Key, reply)
		return decodeReply(reply, req.ResponseKind(), take)
	default:
		return fmt.Errorf("%s is served only on a connection", kmsg.NameForKey(head.Key))
	}
	return nil
}

func producedBytes(req kmsg.Request) (bytes int) {
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		for _, t := range produce.Topics {
			for _, p := range t.Partitions {
				bytes += len(p.Records)
			}
		}
	}
	return bytes
}

func awaitReply(ctx context.Context, pending protocol.Pending) protocol.Reply {
	select {
	case <-pending.Done():
	case <-time.After(time.Until(pending.Deadline())):
	case <-ctx.Done():
	}
	return pending.Reply()
}

// decodeReply holds the reply's share of the budget for as long as the copy lives.
func decodeReply(reply protocol.Reply, into kmsg.Response, take func(kmsg.Response)) error {
	if reply.Release != nil {
		defer reply.Release()
	}
	size := 0
	for _, segment := range reply.Segments {
		size += len(segment)
	}
	joined := buffer.Get(size)
	defer joined.Release()
	encoded := joined.Bytes[:0]
	for _, segment := range reply.Segments {
		encoded = append(encoded, segment...)
	}
	if err := into.ReadFrom(encoded); err != nil {
		return err
	}
	take(into)
	return nil
}
