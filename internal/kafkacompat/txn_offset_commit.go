package kafkacompat

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/txn"
)

// txnOffsetCommit serves versions 0-6: 2 adds the leader epoch, 3 the member, 4
// knows TRANSACTION_ABORTABLE, 5 joins the transaction by itself, and 6 names topics by id.
func (b *Broker) txnOffsetCommit(ctx context.Context, call *protocol.Call, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := groupcoord.Commit{
		Group:      b.groupID(call, req.Group),
		Member:     groupcoord.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Generation: req.Generation,
	}
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	resp.Topics = make([]kmsg.TxnOffsetCommitResponseTopic, len(req.Topics))
	denied := b.authorizeOffsets(call, req.TransactionalID, req.Group)
	var codes []*int16 // where the outcome of each of commit.Cursors goes
	for i, t := range req.Topics {
		ref, out := b.topicNamedOrWithID(call, auth.Read, req.Version >= 6, t.Topic, t.TopicID), &resp.Topics[i]
		ref.err = cmp.Or(denied, ref.err)
		out.Topic, out.TopicID, out.Partitions = t.Topic, t.TopicID, make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		for j, p := range t.Partitions {
			_, err := ref.partitionID(p.Partition)
			if out.Partitions[j].Partition = p.Partition; err != nil {
				out.Partitions[j].ErrorCode = codeFor(err)
				continue
			}
			commit.Cursors = append(commit.Cursors, committedCursor(ref.topic, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			}))
			codes = append(codes, &out.Partitions[j].ErrorCode)
		}
	}
	if len(codes) == 0 {
		return resp
	}

	each, err := b.groups.CommitInTransaction(ctx, commit, req.ProducerID, func(ctx context.Context) (serial.Number, error) {
		result, err := b.transactions.EnlistAnywhere(ctx, b.transactionalID(call, req.TransactionalID), txn.Enlist{
			Producer:     txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
			Participants: []txn.Participant{{Group: req.Group}}, VerifyOnly: req.Version < 5,
		})
		return result.Serial, enlistRefusal(err, len(result.Missing) > 0, req.Version >= 4, kerr.CoordinatorLoadInProgress)
	})
	for i, code := range codes {
		if err != nil {
			*code = txnCommitCode(err, req.Version)
		} else {
			*code = groupCode(each[i])
		}
	}
	return resp
}

// txnCommitCode gives, below version 6, the codes that producers knew before KIP-848.
func txnCommitCode(err error, version int16) int16 {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal.Code
	}
	const newestOffsetCommit = 10
	code := commitCode(err, newestOffsetCommit)
	if version < 6 && (code == kerr.GroupIDNotFound.Code || code == kerr.StaleMemberEpoch.Code) {
		return kerr.IllegalGeneration.Code
	}
	return code
}
