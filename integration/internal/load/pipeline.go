package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/quiremq/quire/integration/internal/history"
)

const (
	inputTopic = "inputs"
	// plainOutputs keeps everything. keyedOutputs is compacted and keyed by input, so that it
	// too must keep every committed output, among aborted ones with the same key.
	plainOutputs, keyedOutputs = "outputs", "keyed-outputs"
	// pipelinePartitions is the number of partitions in each of the three.
	pipelinePartitions = 3
	outputBytes        = 8
)

// pipeline is the consume-transform-produce load. Load.mu guards its history.
type pipeline struct {
	*Load
	history history.Pipeline
	// committed has the start of each group's latest committed transaction.
	committed map[string]time.Duration
	// timeout is the longest that any instance has had.
	timeout time.Duration

	workers          []*worker
	stopWorkers      context.CancelFunc
	working, reading sync.WaitGroup
}

func startPipeline(ctx context.Context, l *Load) *pipeline {
	p := &pipeline{Load: l, committed: map[string]time.Duration{}, history: history.Pipeline{
		Topics: []string{plainOutputs, keyedOutputs}, Inputs: make([]int64, pipelinePartitions),
	}}
	protocols := map[string]history.Protocol{"classic-workers": history.Classic, "consumer-workers": history.Consumer}
	p.history.Groups = []string{"classic-workers", "consumer-workers"}
	workCtx, stopWorkers := context.WithCancel(ctx)
	p.stopWorkers = stopWorkers

	l.producing.Go(func() { p.feed(ctx) })
	for i, group := range p.history.Groups {
		for j, flow := range []history.Flow{history.OldFlow, history.Version2} {
			w := &worker{pipeline: p, group: group, protocol: protocols[group], flow: flow, name: fmt.Sprint(group, "-", j)}
			w.random = rand.New(rand.NewPCG(l.config.Seed, uint64(100+10*i+j)))
			w.script = script{random: rand.New(rand.NewPCG(w.random.Uint64(), 0))}
			w.took[0] = longestTimeout // No fault comes before the first transaction, so that one alone tells.
			p.workers = append(p.workers, w)
			p.working.Go(func() { w.run(workCtx) })
		}
		p.working.Go(func() { p.auditOffsets(workCtx, group) })
	}
	p.startReader(ctx)
	// Small fetches begin and end inside transactions.
	p.startReader(ctx, kgo.FetchMaxPartitionBytes(1024))
	return p
}

func (p *pipeline) wait() {
	p.working.Wait()
	p.reading.Wait()
}

// outcomes counts the transactions of each flow by outcome.
func (p *pipeline) outcomes() map[history.Flow]map[history.Outcome]int {
	counts := map[history.Flow]map[history.Outcome]int{history.OldFlow: {}, history.Version2: {}}
	for _, t := range p.history.Transactions {
		counts[t.Flow][t.Outcome]++
	}
	return counts
}

// feed writes inputs. Each has its offset as its serial.
func (p *pipeline) feed(ctx context.Context) {
	client := p.producer(ctx)
	defer client.Close()
	for serial := int32(0); !p.stopProducing.Load() && ctx.Err() == nil; serial++ {
		var records []*kgo.Record
		for partition := range int32(pipelinePartitions) {
			records = append(records, &kgo.Record{Topic: inputTopic, Partition: partition, Value: value(partition, history.Stamp{Serial: serial}, 1)})
		}
		if !p.produceAll(ctx, client, records) {
			return
		}
		p.locked(func() {
			for partition := range p.history.Inputs {
				p.history.Inputs[partition]++
			}
		})
		time.Sleep(p.retryPause())
	}
}

func outputRecord(group string, id history.OutputID, o history.Output) *kgo.Record {
	return &kgo.Record{
		Topic: o.To.Topic, Partition: o.To.Partition,
		Key:   fmt.Appendf(nil, "%s %d %d", group, o.Input.Partition, o.Input.Offset),
		Value: binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(id.Transaction)), uint32(id.Index)),
	}
}

// lastKey is the key of the record that ends each output partition.
const lastKey = "the end"

// startReader reads the outputs from their start to their last records.
func (p *pipeline) startReader(ctx context.Context, opts ...kgo.Opt) {
	reader := history.Reader{}
	p.locked(func() { p.history.Readers = append(p.history.Readers, reader) })
	p.reading.Go(func() {
		client := p.client(append(opts,
			kgo.ConsumeTopics(p.history.Topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(fetchWait),
		)...)
		defer client.Close()
		for open := len(p.history.Topics) * pipelinePartitions; open > 0 && ctx.Err() == nil; time.Sleep(p.retryPause() / 2) {
			fetches := client.PollFetches(ctx)
			fetches.EachError(p.checkFetchError)
			now := p.now()
			for r := range fetches.RecordsAll() {
				from := history.TopicPartition{Topic: r.Topic, Partition: r.Partition}
				switch payload := p.decode(r); {
				case string(r.Key) == lastKey:
					open--
				case len(payload) != outputBytes:
					p.t.Errorf("%v has a damaged record at offset %d", from, r.Offset)
				default:
					id := history.OutputID{Transaction: int32(binary.BigEndian.Uint32(payload)), Index: int32(binary.BigEndian.Uint32(payload[4:]))}
					p.locked(func() { reader[from] = append(reader[from], history.Reading{ID: id, Offset: r.Offset, At: now}) })
				}
			}
		}
	})
}

// auditor is a client for findOffsets. It names topics, which later versions do not.
func (p *pipeline) auditor() *kgo.Client {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 9)
	return p.client(kgo.RequestRetries(0), kgo.MaxVersions(versions))
}

// auditOffsets keeps reading a group's offsets, so that a later transaction is unlikely to cover up a wrong one.
func (p *pipeline) auditOffsets(ctx context.Context, group string) {
	client := p.auditor()
	defer client.Close()
	for n := 0; ctx.Err() == nil; n++ {
		p.findOffsets(ctx, client, group, n%4 != 0)
		time.Sleep(p.retryPause())
	}
}

// findOffsets records and returns those of a group's offsets that it is given. Faults and open transactions explain the rest.
func (p *pipeline) findOffsets(ctx context.Context, client *kgo.Client, group string, stable bool) map[int32]int64 {
	topic := kmsg.NewOffsetFetchRequestTopic()
	topic.Topic, topic.Partitions = inputTopic, partitionNumbers(pipelinePartitions)
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable, req.Topics = group, stable, []kmsg.OffsetFetchRequestTopic{topic}
	start := p.now()
	resp, err := req.RequestWith(ctx, client)
	if err != nil || kerr.ErrorForCode(resp.ErrorCode) != nil || len(resp.Topics) != 1 {
		return nil
	}
	span, offsets := p.since(start), map[int32]int64{}
	for _, found := range resp.Topics[0].Partitions {
		if found.ErrorCode != 0 {
			continue
		}
		lookup := history.TransactionLookup{
			Lookup: history.Lookup{Span: span, Group: group, Offset: found.Offset}, Partition: found.Partition, Transaction: -1, Stable: stable,
		}
		if found.Metadata != nil {
			if number, err := strconv.Atoi(*found.Metadata); err == nil {
				lookup.Transaction = int32(number)
			}
		}
		offsets[found.Partition] = found.Offset
		p.locked(func() { p.history.Lookups = append(p.history.Lookups, lookup) })
	}
	return offsets
}

func partitionNumbers(count int32) (numbers []int32) {
	for number := range count {
		numbers = append(numbers, number)
	}
	return numbers
}
