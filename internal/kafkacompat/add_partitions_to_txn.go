package kafkacompat

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

// addPartitionsToTxn serves versions 0-5: 2 knows PRODUCER_FENCED, and 4, which
// Kafka's brokers send to each other, takes many transactions and can only verify.
func (b *Broker) addPartitionsToTxn(ctx context.Context, call *protocol.Call, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version >= 4 {
		if resp.ErrorCode = codeFor(b.authorize(call, auth.ClusterAction, auth.Cluster)); resp.ErrorCode != 0 {
			return resp
		}
		for _, asked := range req.Transactions {
			resp.Transactions = append(resp.Transactions, kmsg.AddPartitionsToTxnResponseTransaction{
				TransactionalID: asked.TransactionalID, Topics: b.addPartitions(ctx, call, req.Version, asked),
			})
		}
		return resp
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, t := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range b.addPartitions(ctx, call, req.Version, asked) {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// addPartitions adds all or none.
func (b *Broker) addPartitions(ctx context.Context, call *protocol.Call, version int16,
	asked kmsg.AddPartitionsToTxnRequestTransaction,
) []kmsg.AddPartitionsToTxnResponseTransactionTopic {
	enlist := txn.Enlist{Producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch}, VerifyOnly: asked.VerifyOnly}
	topics := make([]kmsg.AddPartitionsToTxnResponseTransactionTopic, len(asked.Topics))
	var codes []*int16 // where the outcome of each participant goes
	allExist, find := true, b.topicGranted
	var denied error
	if version < 4 {
		find, denied = b.topicNamed, b.authorize(call, auth.Write, auth.TransactionalID(asked.TransactionalID))
	}
	for i, t := range asked.Topics {
		ref, out := find(call, auth.Write, t.Topic), &topics[i]
		ref.err = cmp.Or(denied, ref.err)
		out.Topic, out.Partitions = t.Topic, make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(t.Partitions))
		for j, index := range t.Partitions {
			id, err := ref.partitionID(index)
			if out.Partitions[j].Partition = index; err != nil {
				out.Partitions[j].ErrorCode, allExist = codeFor(err), false
				continue
			}
			enlist.Participants, codes = append(enlist.Participants, txn.Participant{Partition: id}), append(codes, &out.Partitions[j].ErrorCode)
		}
	}

	code, result := kerr.OperationNotAttempted.Code, txn.Result{}
	if allExist {
		var err error
		result, err = b.transactions.Ask(ctx, b.transactionalID(call, asked.TransactionalID), enlist)
		code = transactionCode(err, version >= 2)
	}
	missing := setOf(result.Missing)
	for i, p := range enlist.Participants {
		if *codes[i] = code; missing[p] {
			*codes[i] = kerr.TransactionAbortable.Code
		}
	}
	return topics
}
