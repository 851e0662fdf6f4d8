package groups

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// load writes to a group's topic all the while, and watches what its workers do.
type load struct {
	*group
	seeds        []string
	stopProducer func()

	mu       sync.Mutex
	produced map[string]bool // acknowledged
	consumed map[string]bool
	holders  map[int32]*worker
	losses   int // how often a worker was put out of the group
}

type worker struct {
	stop func()
}

func startLoad(g *group, seeds ...string) *load {
	l := &load{group: g, seeds: seeds, produced: map[string]bool{}, consumed: map[string]bool{}, holders: map[int32]*worker{}}
	client := l.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	next := 0
	l.stopProducer = l.repeat(client, func(ctx context.Context) {
		next++
		record := &kgo.Record{Topic: g.topic, Partition: int32(next % 4), Value: []byte(strconv.Itoa(next))}
		if client.ProduceSync(ctx, record).FirstErr() == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.produced[string(record.Value)] = true
		}
	})
	return l
}

func (l *load) client(opts ...kgo.Opt) *kgo.Client {
	const pause = 50 * time.Millisecond
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(l.seeds...), kgo.MetadataMinAge(pause),
		kgo.RetryBackoffFn(func(int) time.Duration { return pause }))...)
	if err != nil {
		l.t.Fatal(err)
	}
	return client
}

// repeat runs a step until it is stopped or the test ends, and then closes the client.
func (l *load) repeat(client *kgo.Client, step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer client.CloseAllowingRebalance()
		for ctx.Err() == nil {
			step(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	l.t.Cleanup(stop)
	return stop
}

func (l *load) startWorker(opts ...kgo.Opt) *worker {
	w := &worker{}
	track := func(hold bool, losses int) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, p := range partitions[l.topic] {
				if l.holders[p] != nil && l.holders[p] != w {
					l.t.Errorf("two workers hold partition %d", p)
				}
				if l.holders[p], l.losses = w, l.losses+losses; !hold {
					delete(l.holders, p)
				}
			}
		}
	}
	client := l.client(append(opts, kgo.ConsumerGroup(l.name), kgo.ConsumeTopics(l.topic), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.HeartbeatInterval(50*time.Millisecond),
		kgo.OnPartitionsAssigned(track(true, 0)), kgo.OnPartitionsRevoked(track(false, 0)), kgo.OnPartitionsLost(track(false, 1)))...)
	w.stop = l.repeat(client, func(ctx context.Context) {
		defer client.AllowRebalance()
		records := client.PollFetches(ctx).Records()
		l.mu.Lock()
		for _, r := range records {
			l.consumed[string(r.Value)] = true
		}
		l.mu.Unlock()
		_ = client.CommitRecords(ctx, records...) // A commit that fails can only repeat records.
	})
	return w
}

func (l *load) await(what string, holds func() bool) {
	l.t.Helper()
	harness.Eventually(l.t, what, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return holds()
	})
}

// awaitSharing waits until all of the workers have partitions, and records flow.
func (l *load) awaitSharing(workers int) {
	l.t.Helper()
	l.await("all workers hold partitions", func() bool {
		busy := make(map[*worker]bool)
		for _, w := range l.holders {
			busy[w] = true
		}
		return len(l.holders) == 4 && len(busy) == workers
	})
	goal := 0
	l.await("records flow", func() bool {
		if goal == 0 {
			goal = len(l.consumed) + 20
		}
		return len(l.consumed) >= goal
	})
}

func (l *load) finish() {
	l.t.Helper()
	l.stopProducer()
	l.await("no record is skipped", func() bool {
		for value := range l.produced {
			if !l.consumed[value] {
				return false
			}
		}
		return true
	})
}

func TestGroupMigratesBothWaysUnderLoad(t *testing.T) {
	t.Parallel()
	for name, balancer := range map[string]kgo.GroupBalancer{"cooperative": kgo.CooperativeStickyBalancer(), "eager": kgo.RangeBalancer()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, startBriskNode(t).Addr())
			l := startLoad(g, g.addr)
			classic := []kgo.Opt{kgo.Balancers(balancer)}
			workers := []*worker{l.startWorker(classic...), l.startWorker(classic...), l.startWorker(classic...)}
			l.awaitSharing(3)
			roll := func(opts []kgo.Opt, types ...string) {
				for i, w := range workers {
					w.stop()
					workers[i] = l.startWorker(opts...)
					l.awaitSharing(3)
					equal(t, "the group's type", g.listing(nil, nil)[0], types[i])
				}
			}
			roll([]kgo.Opt{kgo.Balancers(balancer), kgo.ServerSideBalancer()}, "consumer", "consumer", "consumer")
			roll(classic, "consumer", "consumer", "classic")
			l.finish()
		})
	}
}

func TestConsumerGroupCarriesOnWhenItsCoordinatorIsKilled(t *testing.T) {
	t.Parallel()
	var args []string
	for name, value := range brisk {
		args = append(args, "--set", name+"="+value)
	}
	cluster := harness.StartCluster(t, harness.ClusterOptions{Args: append(args, "--set", "offsets.topic.num.partitions=3")})
	g := newGroup(t, cluster.Nodes[0].Addr())
	l := startLoad(g, cluster.Addrs()...)
	l.startWorker(kgo.ServerSideBalancer())
	l.startWorker(kgo.ServerSideBalancer())
	l.awaitSharing(2)

	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey = g.name
	coordinator := cluster.Node(harness.Do[*kmsg.FindCoordinatorResponse](g.conn, req).NodeID)
	l.startWorker(kgo.ServerSideBalancer()) // so that the kill may fall within a hand-over
	coordinator.Kill()
	l.awaitSharing(3)
	l.finish()
	l.await("no worker has been put out", func() bool { return l.losses == 0 })
}

func TestHandOverSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	process := harness.StartProcess(t)
	g := newPromptGroup(t, process.Addr())
	a, b := g.modern(), g.modern()
	crash := func() {
		before := g.describeConsumer(1)
		process.Kill()
		process.Restart()
		g.redial(a.member, b.member)
		equal(t, "the description", g.describeConsumer(1), before)
	}
	a.enter()
	b.enter()
	a.acknowledge()
	a.want(2, 2)
	crash()
	b.acknowledge()
	b.want(3, 0)
	a.acknowledge()
	crash()
	b.acknowledge()
	b.want(3, 2)
}
