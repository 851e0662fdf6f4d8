package kafkacompat

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
)

const (
	readCommitted = 1
	// ownershipPatience is how long a Fetch waits, in all, for takeovers and for
	// proofs of ownership. Partitions that need longer get an error that clients
	// retry, so that they do not hold up the others.
	ownershipPatience = time.Second
)

// fetch serves versions 4-18: 6 knows storage errors, 7 has sessions, 9 leader
// epochs, 12 diverging epochs, 13 names topics by id and 16 has leader hints.
func (b *Broker) fetch(ctx context.Context, call *protocol.Call, req *kmsg.FetchRequest) protocol.Reply {
	now := time.Now()
	dropRepeats(req)
	poll, refusal := b.fetchSessions.Begin(req, callerOf(call).Principal, now)
	if refusal != nil {
		return refuseFetch(0, refusal)
	}
	deadline := now.Add(time.Duration(req.MaxWaitMillis) * time.Millisecond)
	f := b.readFetch(ctx, call, poll.Due(b.meta.View().Index(), false, now), false)
	// What wakes a fetch may be of no use to it, as the records of an open transaction are.
	for woken := poll.HasPartitions(); woken && ctx.Err() == nil && f.shouldWait(); {
		// A parked request holds no records and no budget.
		f.release()
		woken = f.awaitMinBytes(ctx, deadline, poll.Stirred())
		now = time.Now()
		woken = woken && now.Before(deadline)
		// A broker that is cut off from Raft is not told when it is deposed.
		_, led := b.meta.Leader()
		doubtEnd := !woken && !led
		// A stopping server still answers, and ctx has ended by then.
		f = b.readFetch(context.WithoutCancel(ctx), call, poll.Due(b.meta.View().Index(), doubtEnd, now), doubtEnd)
	}
	if refusal := poll.Finish(f.resp, callerTopics{b, call}, now); refusal != nil {
		f.release()
		return refuseFetch(req.SessionID, refusal)
	}
	f.leftovers.readAhead(f.bytes)
	arrange(f.resp)
	if f.failed {
		b.traffic.CountErrors(f.resp)
	}
	return b.replyWithRecords(f.resp, f.batches, f.release)
}

// fetchRead is one pass over the partitions of a Fetch.
type fetchRead struct {
	req  *kmsg.FetchRequest
	resp *kmsg.FetchResponse
	// batches has the records of each partition that has some, in the reply's order.
	batches  [][]entry.Entry
	contents []partition.Contents
	bytes    int
	maxBytes int
	// crumbBytes of room are not worth a partition's turn, where the limit is ours and not the client's.
	crumbBytes int
	misses     int
	started    time.Time
	// objectWait is how long a pass that has records waits for the object store.
	objectWait time.Duration
	leftovers  leftovers
	// failed is set if some partition has an error.
	failed bool
	// urgent is set if waiting is of no use: a partition failed, or has more than fits.
	urgent bool
	// doubtEnd has a partition with nothing new prove that it is still ours.
	doubtEnd bool

	budget    *fair.Pool
	namespace string
	budgeted  int
	turns     *buffer.Budget
	// askedForTurn is set once the pass has waited, and hasTurn if that was not in vain.
	askedForTurn, hasTurn bool
}

func (b *Broker) readFetch(ctx context.Context, call *protocol.Call, req *kmsg.FetchRequest, doubtEnd bool) *fetchRead {
	ownership, cancel := context.WithTimeout(ctx, ownershipPatience)
	defer cancel()
	hints := leaderHints{broker: b, call: call, wanted: req.Version >= 16}
	f := &fetchRead{
		req: req, resp: kmsg.NewPtrFetchResponse(), budget: b.fetchBudget, turns: b.fetchTurns, namespace: b.namespace(call), doubtEnd: doubtEnd, started: time.Now(),
		maxBytes:   min(int(req.MaxBytes), b.settings.Values().FetchMaxBytes, b.largestFetch, termsOf(call).FetchBytes()),
		objectWait: b.settings.Values().Offload.FetchWait,
	}
	if f.maxBytes == b.largestFetch {
		f.crumbBytes = f.maxBytes / 8
	}
	defer f.endTurn()
	f.resp.Version = req.Version
	f.resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
	for i := range req.Topics {
		asked, t := &req.Topics[i], &f.resp.Topics[i]
		t.Default()
		t.Topic, t.TopicID = asked.Topic, asked.TopicID
		t.Partitions = make([]kmsg.FetchResponseTopicPartition, len(asked.Partitions))
		topic := b.topicNamedOrWithID(call, auth.Read, req.Version >= 13, asked.Topic, asked.TopicID)
		for j := range t.Partitions {
			out := &t.Partitions[j]
			out.Default()
			// Null records make librdkafka reject the whole reply.
			out.Partition, out.HighWatermark, out.RecordBatches = asked.Partitions[j].Partition, -1, []byte{}
			if err := f.readPartition(ctx, ownership, topic, &asked.Partitions[j], out); err != nil {
				out.ErrorCode, f.failed, f.urgent = partitionCodeFor(err, req.Version >= 6), true, true
				out.CurrentLeader.LeaderID, out.CurrentLeader.LeaderEpoch = hints.forError(out.ErrorCode, topic.topic, out.Partition)
			}
		}
	}
	for _, e := range hints.named {
		broker := kmsg.NewFetchResponseBroker()
		broker.NodeID, broker.Host, broker.Port, broker.Rack = e.id, e.host, e.port, e.rack
		f.resp.Brokers = append(f.resp.Brokers, broker)
	}
	return f
}

func (f *fetchRead) readPartition(ctx, ownership context.Context, topic topicRef,
	asked *kmsg.FetchRequestTopicPartition, out *kmsg.FetchResponseTopicPartition,
) error {
	p, _, err := topic.partition(asked.Partition, knownEpoch(f.req.Version >= 9 && asked.CurrentLeaderEpoch >= 0, asked.CurrentLeaderEpoch))
	if err != nil {
		return err
	}
	offset, diverged := asked.FetchOffset, false
	if f.req.Version >= 12 && asked.LastFetchedEpoch >= 0 {
		if offset, diverged, err = checkDivergence(ownership, p, asked, out); err != nil {
			return err
		}
	}
	contents, err := p.Reading(ownership, offset, f.doubtEnd)
	for attempt := 1; err == nil && !diverged; attempt++ {
		if err = f.readVisible(ctx, &contents, asked, out); err == nil || attempt == partition.ReadAttempts || !contents.Superseded() {
			break
		}
		// Compaction or retention has taken its ledgers away.
		contents, err = p.Reading(ownership, offset, f.doubtEnd)
	}
	if err != nil {
		out.AbortedTransactions, out.DivergingEpoch = nil, kmsg.NewFetchResponseTopicPartitionDivergingEpoch()
		return err
	}
	f.urgent = f.urgent || diverged
	out.HighWatermark, out.LastStableOffset, out.LogStartOffset = contents.End(), contents.Stable(), contents.Start()
	if f.shouldWait() {
		f.contents = append(f.contents, contents)
	}
	return nil
}

// checkDivergence tells a client whose last batch is not of this log where the
// two part. It returns the fetch offset, or that place if it is earlier.
func checkDivergence(ctx context.Context, p *partition.Partition,
	asked *kmsg.FetchRequestTopicPartition, out *kmsg.FetchResponseTopicPartition,
) (offset int64, diverged bool, err error) {
	end, err := p.EpochEnd(ctx, asked.LastFetchedEpoch)
	switch {
	case err != nil:
		return 0, false, err
	case end == partition.NoOffset:
		return 0, false, ledger.ErrOutOfRange
	case end.Epoch == asked.LastFetchedEpoch && end.Offset >= asked.FetchOffset:
		return asked.FetchOffset, false, nil
	}
	out.DivergingEpoch.Epoch, out.DivergingEpoch.EndOffset = end.Epoch, end.Offset
	return min(asked.FetchOffset, end.Offset), true, nil
}

// readVisible adds the batches that the request's isolation level lets it see.
func (f *fetchRead) readVisible(ctx context.Context, contents *partition.Contents,
	asked *kmsg.FetchRequestTopicPartition, out *kmsg.FetchResponseTopicPartition,
) error {
	if contents.Hurry(f.started.Add(f.objectWait)); f.bytes == 0 {
		contents.Hurry(f.started.Add(2 * f.objectWait))
	}
	visible, committed := contents.Snapshot, f.req.IsolationLevel == readCommitted
	if committed {
		visible = visible.Before(contents.Stable())
		out.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	if asked.FetchOffset >= visible.End() {
		return nil
	}
	batches, err := f.readRecords(ctx, &visible, asked.FetchOffset, int(asked.PartitionMaxBytes))
	if err != nil || len(batches) == 0 {
		if err == nil {
			f.urgent = true
			f.leftovers.note(unfinished{visible, asked.FetchOffset, int(asked.PartitionMaxBytes)}, false)
		}
		if asked.PartitionMaxBytes > 0 && f.bytes < f.maxBytes {
			out.AbortedTransactions = nil // Kafka's list is null where there was room, and too little.
		}
		return err
	}
	end := batches[len(batches)-1].End
	if committed {
		aborted, err := contents.Aborted(ctx, asked.FetchOffset, end)
		if err != nil {
			entry.Release(batches)
			return err
		}
		for _, a := range aborted {
			out.AbortedTransactions = append(out.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.ProducerID, FirstOffset: a.First})
		}
	}
	f.batches, out.RecordBatches = append(f.batches, batches), recordsPlaceholder
	if end < visible.End() {
		f.urgent = true
		f.leftovers.note(unfinished{visible, end, int(asked.PartitionMaxBytes)}, true)
	}
	return nil
}

func (f *fetchRead) shouldWait() bool {
	return !f.urgent && f.req.MaxWaitMillis > 0 && f.bytes < int(f.req.MinBytes)
}

// awaitMinBytes reports false if the time ran out.
func (f *fetchRead) awaitMinBytes(ctx context.Context, deadline time.Time, stirred <-chan struct{}) bool {
	watcher := ledger.NewWatcher(int(f.req.MinBytes) - f.bytes)
	defer watcher.Stop()
	for i := range f.contents {
		if c := &f.contents[i]; f.req.IsolationLevel == readCommitted {
			c.WatchStable(watcher)
		} else {
			watcher.Watch(&c.Snapshot)
		}
	}
	f.contents = nil // Each pins a view of the metadata.
	select {
	case <-watcher.Ready():
	case <-stirred:
	case <-time.After(time.Until(deadline)):
		return false
	case <-ctx.Done():
	}
	return true
}
