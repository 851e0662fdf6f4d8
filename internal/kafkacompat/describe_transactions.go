package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

var transactionStateNames = map[txn.State]string{
	txn.Empty: "Empty", txn.Ongoing: "Ongoing", txn.PrepareCommit: "PrepareCommit", txn.PrepareAbort: "PrepareAbort",
	txn.CompleteCommit: "CompleteCommit", txn.CompleteAbort: "CompleteAbort",
}

// describeTransactions serves version 0. Groups are left out: Kafka shows them as
// partitions of __consumer_offsets.
func (b *Broker) describeTransactions(ctx context.Context, call *protocol.Call, req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for _, name := range req.TransactionalIDs {
		out := kmsg.NewDescribeTransactionsResponseTransactionState()
		out.TransactionalID = name
		if out.ErrorCode = codeFor(b.authorize(call, auth.Describe, auth.TransactionalID(name))); out.ErrorCode != 0 {
			resp.TransactionStates = append(resp.TransactionStates, out)
			continue
		}
		switch d, found, err := b.transactions.Describe(ctx, b.transactionalID(call, name)); {
		case name == "":
			out.ErrorCode = kerr.InvalidRequest.Code
		case err != nil:
			out.ErrorCode = transactionCode(err, true)
		case !found:
			out.ErrorCode = kerr.TransactionalIDNotFound.Code
		default:
			out.State, out.TimeoutMillis, out.StartTimestamp = transactionStateNames[d.State], d.TimeoutMs, d.StartedAtMs
			out.ProducerID, out.ProducerEpoch, out.Topics = d.Producer.ID, d.Producer.Epoch, b.participatingTopics(call, d.Participants)
		}
		resp.TransactionStates = append(resp.TransactionStates, out)
	}
	return resp
}

func (b *Broker) participatingTopics(call *protocol.Call, sorted []txn.Participant) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	view := b.meta.View()
	for _, p := range sorted {
		topic := view.TopicIn(b.namespace(call), p.Partition.Topic)
		if topic == nil || !b.sees(call, auth.Topic(topic.Name)) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != topic.Name {
			topics = append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Partition.Index)
	}
	return topics
}
