package load

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/history"
)

// transaction takes one step of a worker's script, and keeps its history.
type transaction struct {
	*worker
	in     *instance
	step   step
	number int32
	// told is changed under Load.mu.
	told *history.Transaction
	// successor is the instance that replaced in, if any.
	successor *instance
}

// goesOn reports whether the instance may begin another transaction.
func (t *transaction) goesOn() bool {
	return t.told.Outcome == history.Committed || t.told.Outcome == history.Aborted
}

func (t *transaction) run(ctx context.Context, inputs []history.Input) error {
	t.open(inputs)
	outcome, err := t.attempt(ctx)
	t.locked(func() {
		t.told.Flow, t.told.Protocol = t.in.speaks()
		if t.told.Outcome, t.told.End = outcome, t.now(); outcome == history.Committed {
			t.committed[t.group] = max(t.committed[t.group], t.told.Start)
		}
	})
	return err
}

// open enters the transaction in the history, with an output in each topic for each input.
func (t *transaction) open(inputs []history.Input) {
	t.told = &history.Transaction{Span: history.Span{Start: t.now()}, Group: t.group, Offsets: map[int32]int64{}, Outcome: history.Interrupted}
	for _, input := range inputs {
		t.told.Offsets[input.Partition] = input.Offset + 1
		for _, to := range []history.TopicPartition{
			{Topic: plainOutputs, Partition: t.random.Int32N(pipelinePartitions)},
			{Topic: keyedOutputs, Partition: int32(input.Offset % pipelinePartitions)},
		} {
			t.told.Outputs = append(t.told.Outputs, history.Output{Input: input, To: to, Offset: history.NoOffset})
		}
	}
	t.locked(func() {
		t.number = int32(len(t.history.Transactions))
		t.history.Transactions = append(t.history.Transactions, t.told)
	})
}

func (t *transaction) attempt(ctx context.Context) (history.Outcome, error) {
	if err := t.in.Begin(); err != nil {
		return history.Interrupted, err
	}
	// It writes twice, so that transactions interleave within a partition.
	all := len(t.told.Outputs)
	half := 1 + t.random.IntN(all-1)
	if err := t.write(ctx, 0, half); err != nil {
		return history.Interrupted, err
	}
	switch {
	case t.step.ending == stall:
		time.Sleep(t.in.timeout - 100*time.Millisecond + time.Duration(t.random.Int64N(int64(400*time.Millisecond))))
	case t.step.ending == replace && t.step.writesLate:
		return t.outstay(ctx, half)
	}
	if err := t.write(ctx, half, all); err != nil {
		return history.Interrupted, err
	}

	switch t.step.ending {
	case abort:
		if err := t.stage(ctx); err != nil {
			return history.Interrupted, err
		}
		if _, err := t.in.End(ctx, kgo.TryAbort); err != nil {
			return history.Interrupted, err
		}
		return history.Aborted, nil
	case abandon:
		t.abandoned++
		return history.Abandoned, t.stage(ctx)
	case replace:
		return t.outstay(ctx, all)
	default:
		return t.commit(ctx)
	}
}

// write sends a range of the outputs, and waits for the answers.
func (t *transaction) write(ctx context.Context, from, to int) error {
	var records []*kgo.Record
	indexes := map[*kgo.Record]int{}
	for i := from; i < to; i++ {
		record := outputRecord(t.group, history.OutputID{Transaction: t.number, Index: int32(i)}, t.told.Outputs[i])
		record.Value = t.encode(record.Topic, record.Value)
		records, indexes[record] = append(records, record), i
	}
	produce := produceSync
	if t.flow == history.OldFlow {
		produce = t.in.silence.produceSync
	}
	results := produce(ctx, t.in.Client(), records)
	t.locked(func() {
		for _, result := range results {
			if result.Err == nil {
				t.told.Outputs[indexes[result.Record]].Offset = result.Record.Offset
			}
		}
	})
	return results.FirstErr()
}

func (t *transaction) commit(ctx context.Context) (history.Outcome, error) {
	t.locked(func() { t.told.Outcome, t.told.CommitAsked = history.InDoubt, t.now() })
	switch committed, err := t.in.End(kgo.PreTxnCommitFnContext(ctx, t.sign), kgo.TryCommit); {
	case err != nil:
		return history.InDoubt, err
	case committed:
		return history.Committed, nil
	default: // A rebalance got in the way.
		return history.Aborted, nil
	}
}

// sign puts the transaction's number in its offsets' metadata, which tells a lookup whose they are.
func (t *transaction) sign(req *kmsg.TxnOffsetCommitRequest) error {
	for _, topic := range req.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].Metadata = new(strconv.Itoa(int(t.number)))
		}
	}
	return nil
}

// outstay has the instance replaced, and then write its outputs from an index on and commit, as if it did not know.
func (t *transaction) outstay(ctx context.Context, from int) (history.Outcome, error) {
	if err := t.stage(ctx); err != nil {
		return history.Interrupted, err
	}
	if t.successor = t.start(ctx); t.successor == nil {
		return history.Interrupted, ctx.Err()
	}
	if err := t.write(ctx, from, len(t.told.Outputs)); err != nil {
		return history.Fenced, err
	}
	committed, err := t.in.End(kgo.PreTxnCommitFnContext(ctx, t.sign), kgo.TryCommit)
	if committed {
		t.t.Errorf("%s was told that transaction %d committed, after a new instance had started", t.in.id, t.number)
	}
	return history.Fenced, err
}

// stage sends the offsets if the step says so. franz-go itself sends them only on its way to a commit.
func (t *transaction) stage(ctx context.Context) error {
	if !t.step.staged {
		return nil
	}
	client := t.in.Client()
	topics, err := kadm.NewClient(client).ListTopics(ctx, inputTopic)
	if err = errors.Join(err, topics.Error()); err != nil {
		return err
	}
	topic := kmsg.NewTxnOffsetCommitRequestTopic()
	topic.Topic, topic.TopicID = inputTopic, topics[inputTopic].ID
	for partition, offset := range t.told.Offsets {
		p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = partition, offset
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group, req.Topics = t.in.id, t.group, []kmsg.TxnOffsetCommitRequestTopic{topic}
	req.MemberID, req.Generation = client.GroupMetadata()
	if req.ProducerID, req.ProducerEpoch, err = client.ProducerID(ctx); err != nil {
		return err
	}
	if err := errors.Join(t.sign(req), t.addOffsets(ctx, req)); err != nil {
		return err
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(topic.Partitions) {
		t.t.Errorf("TxnOffsetCommit for %d partitions was answered with %+v", len(topic.Partitions), resp.Topics)
		return fmt.Errorf("no answer for %s", inputTopic)
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// addOffsets is the old flow's request before a TxnOffsetCommit.
func (t *transaction) addOffsets(ctx context.Context, offsets *kmsg.TxnOffsetCommitRequest) error {
	if flow, _ := t.in.speaks(); flow != history.OldFlow {
		return nil
	}
	req := kmsg.NewPtrAddOffsetsToTxnRequest()
	req.TransactionalID, req.Group, req.ProducerID, req.ProducerEpoch = offsets.TransactionalID, offsets.Group, offsets.ProducerID, offsets.ProducerEpoch
	resp, err := req.RequestWith(ctx, t.in.Client())
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}
