package kafkacompat

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/quota"
	"github.com/quiremq/quire/internal/topicname"
	"github.com/quiremq/quire/internal/txn"
)

const shortestProduceTimeout = time.Second

// production is a Produce request whose batches are on their way to the disk.
type production struct {
	broker   *Broker
	call     *protocol.Call
	req      *kmsg.ProduceRequest
	began    time.Time
	deadline time.Time
	hints    leaderHints
	terms    *quota.Terms
	// ctx is the handler's, for the checks that Reply makes.
	ctx     context.Context
	batches []producedBatch // one for each partition of the request, in order
	// outstanding counts the batches under way, plus one until all have been started.
	outstanding atomic.Int32
	done        chan struct{}
	// admissions are for the partitions that are new to their producer's transaction.
	admissions map[txn.Producer][]*partition.Admission
	// synced says that the metadata has been asked to catch up, which a request does at most once.
	synced  bool
	syncErr error
}

type producedBatch struct {
	partition.Append
	topic      *metapb.Topic
	logStart   int64
	production *production
	// recodedBytes is what the batch holds of the budget for those compressed anew.
	recodedBytes int
	// bytes and records outlast the batch's memory.
	bytes, records int32
	// settled is set once the Append has its outcome, and may be read.
	settled atomic.Bool
}

// produce serves versions 3-13: 4 knows storage errors, 7 allows zstd, 8 has
// error messages, 10 leader hints, 12 joins transactions by itself and 13 names
// topics by id. It only starts the appends, so that a connection's requests share syncs.
// The topic decides durability: acks of 1 and of -1 both wait for the ack quorum.
func (b *Broker) produce(ctx context.Context, call *protocol.Call, req *kmsg.ProduceRequest) protocol.Pending {
	if req.Version < 3 {
		return hangUp{}
	}
	count := 0
	for i := range req.Topics {
		count += len(req.Topics[i].Partitions)
	}
	now, terms := time.Now(), termsOf(call)
	spread := newSpreader(terms, call, now)
	pr := &production{
		broker: b, call: call, began: now, deadline: produceDeadline(req, now.Add(spread.span)), terms: terms,
		req: req, hints: leaderHints{broker: b, call: call, wanted: req.Version >= 10}, ctx: ctx,
		batches: make([]producedBatch, count), done: make(chan struct{}),
	}
	pr.outstanding.Store(int32(count) + 1)

	rules := batch.Rules{
		MaxExpandedBytes: b.settings.Values().MaxExpandedBatchBytes,
		AllowZstd:        req.Version >= 7,
		NowMs:            now.UnixMilli(),
	}
	refusal, rest := b.authorizeTransaction(call, req), pr.batches
	for i := range req.Topics {
		t := &req.Topics[i]
		topic := b.topicNamedOrWithID(call, auth.Write, req.Version >= 13, t.Topic, t.TopicID)
		if refusal != nil {
			topic.err = refusal
		}
		for j := range t.Partitions {
			spread.before(pr, len(t.Partitions[j].Records))
			produced := &rest[j]
			produced.Buffer, produced.Waiter, produced.production = call.Frame, produced, pr
			if err := pr.start(produced, topic, &t.Partitions[j], rules); err != nil {
				b.noteRefusal(call, topic, t, &t.Partitions[j], err)
				produced.Err = err
				produced.Appended()
			}
		}
		rest = rest[len(t.Partitions):]
	}
	pr.askCoordinator()
	pr.countDown()
	return pr
}

// produceDeadline is zero if no reply is wanted. Kafka's time-out leaves out the
// owner's own write, so the shortest ones succeed there, and are lengthened here.
func produceDeadline(req *kmsg.ProduceRequest, now time.Time) time.Time {
	switch {
	case req.Acks == 0:
		return time.Time{}
	case req.TimeoutMillis <= 0:
		return now.Add(implicitTimeout)
	default:
		return now.Add(max(time.Duration(req.TimeoutMillis)*time.Millisecond, shortestProduceTimeout))
	}
}

func (pr *production) start(pb *producedBatch, topic topicRef, req *kmsg.ProduceRequestTopicPartition, rules batch.Rules) error {
	pb.topic, pb.logStart = topic.topic, -1
	p, record, err := topic.partition(req.Partition, partition.NoEpoch)
	if err != nil {
		return err
	}
	if pr.req.Acks < -1 || pr.req.Acks > 1 {
		return kerr.InvalidRequiredAcks
	}
	if topic.topic.Name == topicname.Offsets {
		return kerr.InvalidTopicException
	}
	pb.logStart, pb.Alias = record.Start, topic.alias
	s := p.Settings()
	rules.MaxBytes, rules.RequireKeys, rules.LogAppendTime = s.MaxMessageBytes, s.Compact, s.LogAppendTime
	rules.MaxBeforeMs, rules.MaxAfterMs = s.TimestampBeforeMaxMs, s.TimestampAfterMaxMs
	rules.MaxExpandedRecordBytes = s.MaxDecompressedMessageBytes
	if pb.Batch, err = pr.admitBatch(topic, req.Records, rules, s.Schemas); err != nil {
		return pr.refuseBatch(p, &pb.Append, req.Records, err)
	}
	if err := pb.recode(s); err != nil {
		return pr.refuseBatch(p, &pb.Append, req.Records, err)
	}
	pb.bytes, pb.records = int32(len(pb.Batch)), pb.Batch.Records()
	if pb.Batch.Transactional() {
		return pr.appendInTransaction(p, &pb.Append)
	}
	p.Append(&pb.Append)
	return nil
}

func (pb *producedBatch) Appended() {
	pb.releaseRecoded()
	pb.settled.Store(true)
	pb.production.countDown()
}

func (pr *production) countDown() {
	if pr.outstanding.Add(-1) == 0 {
		close(pr.done)
	}
}

func (pr *production) Done() <-chan struct{} { return pr.done }
func (pr *production) Deadline() time.Time   { return pr.deadline }
