package kafkacompat

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/quota"
)

var errUnconfirmed = fmt.Errorf("%w: the batch was not confirmed within the request's time-out", ledger.ErrOutcomeUnknown)

func (pr *production) Reply() protocol.Reply {
	defer pr.count()
	if pr.req.Acks == 0 {
		for i := range pr.batches {
			if err := pr.batches[i].Err; err != nil {
				pr.broker.traffic.CountError(pr.req.Key(), codeFor(err))
				// Hanging up is the only way to make such a client refresh its metadata.
				return protocol.Reply{Hangup: true}
			}
		}
		return protocol.Reply{}
	}
	resp := kmsg.NewPtrProduceResponse()
	resp.ThrottleMillis = throttleMillis(pr.terms, quota.Produce)
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(pr.req.Topics))
	rest, failed := pr.batches, false
	for i := range pr.req.Topics {
		asked, t := &pr.req.Topics[i], &resp.Topics[i]
		t.Default()
		t.Topic, t.TopicID = asked.Topic, asked.TopicID
		t.Partitions = make([]kmsg.ProduceResponseTopicPartition, len(asked.Partitions))
		for j := range t.Partitions {
			out := &t.Partitions[j]
			rest[j].describe(out, asked.Partitions[j].Partition, pr.req.Version)
			out.CurrentLeader.LeaderID, out.CurrentLeader.LeaderEpoch = pr.hints.forError(out.ErrorCode, rest[j].topic, out.Partition)
			failed = failed || out.ErrorCode != 0
		}
		rest = rest[len(t.Partitions):]
	}
	for _, e := range pr.hints.named {
		broker := kmsg.NewProduceResponseBroker()
		broker.NodeID, broker.Host, broker.Port, broker.Rack = e.id, e.host, e.port, e.rack
		resp.Brokers = append(resp.Brokers, broker)
	}
	if failed {
		pr.broker.traffic.CountErrors(resp)
	}
	return protocol.Reply{Body: resp}
}

// outcome leaves a write that is still under way to go on, as Kafka does.
func (pb *producedBatch) outcome() error {
	if !pb.settled.Load() {
		return errUnconfirmed
	}
	pb.ConfirmRefusal(pb.production.ctx)
	return pb.Err
}

func (pb *producedBatch) describe(out *kmsg.ProduceResponseTopicPartition, index int32, version int16) {
	out.Default()
	out.Partition, out.LogStartOffset = index, pb.logStart
	err := pb.outcome()
	if err == nil {
		out.BaseOffset, out.LogAppendTime = pb.BaseOffset, pb.AppendTime
		return
	}
	message := err.Error()
	out.BaseOffset, out.ErrorCode, out.ErrorMessage = -1, partitionCodeFor(err, version >= 4), &message
	if !tellsLogStart(err) {
		out.LogStartOffset = -1
	}
	records, _ := errors.AsType[batch.RecordErrors](err)
	for _, record := range records {
		culprit := kmsg.NewProduceResponseTopicPartitionErrorRecord()
		culprit.RelativeOffset, culprit.ErrorMessage = record.Index, new(record.Error())
		out.ErrorRecords = append(out.ErrorRecords, culprit)
	}
}

// tellsLogStart reports whether Kafka gives the log's start with an error. A
// producer needs it to tell whether retention has taken its last records.
func tellsLogStart(err error) bool {
	for _, early := range []error{batch.ErrNotOneBatch, batch.ErrCorrupt, batch.ErrTooLarge, batch.ErrCodec} {
		if errors.Is(err, early) {
			return false
		}
	}
	_, fromCoordinator := errors.AsType[*kerr.Error](err)
	return !fromCoordinator
}

// hangUp is the answer to the versions that are advertised and not served.
type hangUp struct{}

func (hangUp) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}

func (hangUp) Deadline() time.Time   { return time.Time{} }
func (hangUp) Reply() protocol.Reply { return protocol.Reply{Hangup: true} }
