package load

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
)

// settlingGrace leaves a busy machine room to act on a time-out.
const settlingGrace = 15 * time.Second

// AwaitTransactions is called when the clients have recovered from a fault. It waits until every
// transaction that is open has ended, in the partitions and in the groups, and returns how long that took.
func (l *Load) AwaitTransactions(fault string) time.Duration {
	l.t.Helper()
	s := l.pipeline.settle(fault)
	if len(s.Unsettled()) > 0 {
		l.giveUp("a transaction hangs")
	}
	return s.End - s.Start
}

func (p *pipeline) settle(fault string) history.Settling {
	var timeout time.Duration
	p.locked(func() { timeout = p.timeout })
	ctx, cancel := context.WithTimeout(p.t.Context(), timeout+settlingGrace)
	defer cancel()
	client := p.auditor()
	defer client.Close()
	s := history.Settling{
		Ends: map[history.TopicPartition]int64{}, Stable: map[history.TopicPartition]int64{}, Unstable: map[string][]int32{},
	}
	for _, partition := range p.outputPartitions() {
		s.Ends[partition] = history.NoOffset
	}
	for _, group := range p.history.Groups {
		s.Unstable[group] = partitionNumbers(pipelinePartitions)
	}
	start := p.now()
	for p.probe(ctx, client, &s); len(s.Unsettled()) > 0 && ctx.Err() == nil; p.probe(ctx, client, &s) {
		time.Sleep(p.retryPause())
	}
	s.Healing = history.Healing{Span: p.since(start), Fault: fault}
	p.locked(func() { p.history.Settlings = append(p.history.Settlings, s) })
	return s
}

// probe adds what the cluster says now. An error leaves that part for the next probe.
func (p *pipeline) probe(ctx context.Context, client *kgo.Client, s *history.Settling) {
	admin := kadm.NewClient(client)
	ends, _ := admin.ListEndOffsets(ctx, p.history.Topics...)
	stable, _ := admin.ListCommittedOffsets(ctx, p.history.Topics...)
	for partition, known := range s.Ends {
		if end, ok := ends.Lookup(partition.Topic, partition.Partition); ok && end.Err == nil && known == history.NoOffset {
			s.Ends[partition] = end.Offset
		}
		if last, ok := stable.Lookup(partition.Topic, partition.Partition); ok && last.Err == nil {
			s.Stable[partition] = last.Offset
		}
	}
	for group, unstable := range s.Unstable {
		offsets := p.findOffsets(ctx, client, group, true)
		s.Unstable[group] = slices.DeleteFunc(unstable, func(partition int32) bool {
			_, ok := offsets[partition]
			return ok
		})
	}
}

func (p *pipeline) outputPartitions() (partitions []history.TopicPartition) {
	for _, topic := range p.history.Topics {
		for partition := range int32(pipelinePartitions) {
			partitions = append(partitions, history.TopicPartition{Topic: topic, Partition: partition})
		}
	}
	return partitions
}

// finish is called once the inputs have ended. It lets the workers handle them all, and the readers reach the end.
func (p *pipeline) finish(ctx context.Context) {
	p.t.Helper()
	if !p.awaitHandled(ctx) {
		p.t.Error("the workers did not commit the end of every input partition")
		p.explain()
	}
	p.stopWorkers()
	p.working.Wait()

	var last []*kgo.Record
	for _, partition := range p.outputPartitions() {
		last = append(last, &kgo.Record{Topic: partition.Topic, Partition: partition.Partition, Key: []byte(lastKey), Value: []byte(lastKey)})
	}
	client := p.producer(ctx)
	defer client.Close()
	var written bool
	if !p.inTime(func() { written = p.produceAll(ctx, client, last) }) || !written {
		p.giveUp("the outputs took no last record")
	}
	p.AwaitTransactions("the end of the load")
	// Unlike the live readers, this one gets what takeovers and compaction have left.
	p.startReader(ctx)
	if !p.inTime(p.reading.Wait) {
		p.giveUp("the readers did not reach the end of the outputs")
	}
}

func (p *pipeline) awaitHandled(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	client := p.auditor()
	defer client.Close()
	for _, group := range p.history.Groups {
		for partition, end := range p.history.Inputs {
			for p.findOffsets(ctx, client, group, true)[int32(partition)] < end {
				if time.Sleep(p.retryPause()); ctx.Err() != nil {
					return false
				}
			}
		}
	}
	return true
}
