package bench_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	activePartitions = 1000
	// writeInterval is how often each client writes to each partition, and so the least gap.
	writeInterval = 250 * time.Millisecond

	targetShareOfKafkasGap = 0.3
)

// gapMeter writes to every partition, and measures the longest time for which one went unacknowledged.
type gapMeter struct {
	mu      sync.Mutex
	lastAck [activePartitions]time.Time
	longest time.Duration
	failure error
}

func (m *gapMeter) run(ctx context.Context, client *kgo.Client) {
	value := make([]byte, 100)
	pace := time.NewTicker(writeInterval)
	defer pace.Stop()
	for ; ctx.Err() == nil; <-pace.C {
		for p := range int32(activePartitions) {
			client.Produce(ctx, &kgo.Record{Topic: "gaps", Partition: p, Value: value}, m.acknowledged)
		}
	}
}

func (m *gapMeter) acknowledged(r *kgo.Record, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.failure = err
		return
	}
	now := time.Now()
	if last := m.lastAck[r.Partition]; !last.IsZero() {
		m.longest = max(m.longest, now.Sub(last))
	}
	m.lastAck[r.Partition] = now
}

// settle waits until every partition has been acknowledged twice more, and
// returns the longest gap since the last call.
func (m *gapMeter) settle(b *testing.B) time.Duration {
	for range 2 {
		since := time.Now().Add(2 * writeInterval)
		await(b, "every partition is acknowledged", 50*time.Millisecond, func() bool {
			m.mu.Lock()
			defer m.mu.Unlock()
			must(b, m.failure)
			return !slices.ContainsFunc(m.lastAck[:], since.After)
		})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	longest := m.longest
	m.longest = 0
	return longest
}

// gaps are the longest gaps that a client with short back-offs and one with its defaults saw.
type gaps struct{ tuned, defaults time.Duration }

// worstGaps kills each node in turn, once the cluster is whole and that node leads its share.
func worstGaps(b *testing.B, name string, r rival, note func(id int32) string) (worst gaps) {
	defer r.stop()
	ctx, cancel := context.WithCancel(b.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer cancel()

	admin := kadm.NewClient(newClient(b, r))
	admin.SetTimeoutMillis(int32(slowPatience.Milliseconds()))
	_, err := admin.CreateTopic(ctx, activePartitions, 3, nil, "gaps")
	must(b, err)
	await(b, "the topic is ready", time.Second, func() bool { return fullyReplicated(describe(b, r, "gaps")) })

	// The buffer is large enough that one stalled partition never holds up the others.
	common := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(1 << 20), kgo.UnknownTopicRetries(-1)}
	var tuned, defaults gapMeter
	for meter, opts := range map[*gapMeter][]kgo.Opt{&defaults: nil, &tuned: {
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}} {
		client := newClient(b, r, slices.Concat(common, opts)...)
		defer client.Close()
		writers.Go(func() { meter.run(ctx, client) })
	}

	for id := int32(1); id <= 3; id++ {
		if id > 1 {
			r.restart(id-1, "gaps")
		}
		await(b, "the cluster is whole and balanced", time.Second, func() bool {
			partitions, led := describe(b, r, "gaps"), map[int32]int{}
			for _, p := range partitions {
				led[p.Leader]++
			}
			return fullyReplicated(partitions) && min(led[1], led[2], led[3]) >= activePartitions*3/10
		})
		await(b, "the clients are in step", 0, func() bool { return max(tuned.settle(b), defaults.settle(b)) < 4*writeInterval })

		remark := note(id)
		r.kill(id)
		seen := gaps{tuned.settle(b), defaults.settle(b)}
		fmt.Printf("%s without node %d%s: gap %.2f s, or %.2f s with the client's defaults\n", name, id, remark, seen.tuned.Seconds(), seen.defaults.Seconds())
		worst = gaps{max(worst.tuned, seen.tuned), max(worst.defaults, seen.defaults)}
	}
	return worst
}

// BenchmarkFailOver compares the longest gap in acknowledgements after kill -9.
func BenchmarkFailOver(b *testing.B) {
	q, killedLeader := startQuire(b), false
	ours := worstGaps(b, "Quire", q, func(id int32) string {
		if status(b, q.Node(id)).GetLeader() != id {
			return ""
		}
		killedLeader = true
		return ", the Raft leader"
	})
	if !killedLeader {
		b.Error("the Raft leader changed without being killed")
	}
	theirs := worstGaps(b, "Kafka", startKafka(b), func(int32) string { return "" })

	share := ours.tuned.Seconds() / theirs.tuned.Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(share, "of-kafka")
	b.ReportMetric(ours.defaults.Seconds()/theirs.defaults.Seconds(), "of-kafka-with-defaults")
	if share > targetShareOfKafkasGap {
		b.Errorf("the longest gap is %.2f of Kafka's; the target is %.1f", share, targetShareOfKafkasGap)
	}
}

// BenchmarkClusterUnderFullLoad fails if load alone causes an election or a move.
func BenchmarkClusterUnderFullLoad(b *testing.B) {
	const total = 3 << 30
	q := startQuire(b)
	defer q.stop()
	client := newClient(b, q, kgo.ProducerBatchCompression(kgo.NoCompression()))
	_, err := kadm.NewClient(client).CreateTopic(b.Context(), activePartitions, 3, nil, "load")
	must(b, err)
	// The group shards start on the first broker, and spreading them is no fault.
	await(b, "ownership is balanced", time.Second, func() bool {
		var owned []int32
		for _, node := range status(b, q.Nodes[0]).Nodes {
			owned = append(owned, node.Owned)
		}
		return slices.Max(owned)-slices.Min(owned) <= 2
	})
	upsets := func() (elections, moves int) {
		return q.logged(raftmeta.ElectedMessage), q.logged("chains moved") + q.logged("node down")
	}
	electionsBefore, movesBefore := upsets()

	elapsed := fill(b, client, "load", total)
	elections, moves := upsets()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total/elapsed.Seconds()/1e6, "MB/s")
	if electionsBefore == 0 || elections != electionsBefore || moves != movesBefore {
		b.Errorf("%d elections formed the cluster, and load caused %d more and %d moves", electionsBefore, elections-electionsBefore, moves-movesBefore)
	}
}
