package groups

import (
	"context"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// produce writes the numbers in [from, to) round the partitions, and returns them.
func (g *group) produce(from, to int) []string {
	g.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(g.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		g.t.Fatal(err)
	}
	defer client.Close()
	var values []string
	var records []*kgo.Record
	for i := from; i < to; i++ {
		values = append(values, strconv.Itoa(i))
		records = append(records, &kgo.Record{Topic: g.topic, Partition: int32(i % 4), Value: []byte(strconv.Itoa(i))})
	}
	if err := client.ProduceSync(patiently(g.t), records...).FirstErr(); err != nil {
		g.t.Fatal(err)
	}
	return values
}

// consumer is a franz-go member that knows which partitions it holds.
type consumer struct {
	*kgo.Client
	t *testing.T

	mu   sync.Mutex
	held map[int32]bool
	lost int // partitions revoked or lost so far
}

func (g *group) consumer(opts ...kgo.Opt) *consumer {
	g.t.Helper()
	c := &consumer{t: g.t, held: make(map[int32]bool)}
	track := func(hold bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, p := range partitions[g.topic] {
				if hold {
					c.held[p] = true
				} else {
					delete(c.held, p)
					c.lost++
				}
			}
		}
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(g.addr), kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.topic),
		kgo.OnPartitionsAssigned(track(true)), kgo.OnPartitionsRevoked(track(false)), kgo.OnPartitionsLost(track(false)))...)
	if err != nil {
		g.t.Fatal(err)
	}
	c.Client = client
	g.t.Cleanup(client.Close)
	return c
}

func (c *consumer) holdings() (held []int32, lost int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.held)), c.lost
}

func (c *consumer) awaitPartitions(n int) {
	c.t.Helper()
	harness.Eventually(c.t, "a consumer holds "+strconv.Itoa(n)+" partitions", func() bool {
		held, _ := c.holdings()
		return len(held) == n
	})
}

// consume reads at least n values, and commits.
func (c *consumer) consume(n int) []string {
	c.t.Helper()
	ctx := patiently(c.t)
	var values []string
	for len(values) < n {
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("after %d of %d records: %v", len(values), n, err)
		}
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	if err := c.CommitUncommittedOffsets(ctx); err != nil {
		c.t.Fatal(err)
	}
	return values
}

func sameValues(t *testing.T, got, want []string) {
	t.Helper()
	equal(t, "what was consumed", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestFranzGoMembersShareAndHandOverPartitions(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		opts []kgo.Opt
		// wantLost is how many partitions the first member gives up when the second joins.
		wantLost int
	}{
		"cooperative": {wantLost: 2},
		"eager":       {opts: []kgo.Opt{kgo.Balancers(kgo.RangeBalancer())}, wantLost: 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, startNode(t))
			first := g.consumer(tc.opts...)
			want := g.produce(0, 40)
			sameValues(t, first.consume(40), want)

			second := g.consumer(tc.opts...)
			second.awaitPartitions(2)
			first.awaitPartitions(2)
			_, lost := first.holdings()
			equal(t, "the number of partitions given up", lost, tc.wantLost)
			want = g.produce(40, 80)
			sameValues(t, append(first.consume(20), second.consume(20)...), want)

			first.Close()
			want = g.produce(80, 120)
			sameValues(t, second.consume(40), want)
		})
	}
}

func TestFranzGoStaticMemberRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startNode(t))
	a := g.consumer(kgo.InstanceID("a"))
	a.awaitPartitions(4)
	b := g.consumer(kgo.InstanceID("b"))
	b.awaitPartitions(2)
	held, _ := b.holdings()
	_, generation := b.GroupMetadata()

	b.Close()
	b = g.consumer(kgo.InstanceID("b"))
	b.awaitPartitions(2)
	heldAgain, _ := b.holdings()
	_, generationAgain := b.GroupMetadata()
	equal(t, "the partitions", heldAgain, held)
	equal(t, "the generation", generationAgain, generation)
	want := g.produce(0, 40)
	sameValues(t, append(a.consume(20), b.consume(20)...), want)
}

func TestKcatResumesWhereItsGroupLeftOff(t *testing.T) {
	t.Parallel()
	kcat := harness.Kcat(t)
	g := newGroup(t, startNode(t))
	for _, from := range []int{0, 40} {
		want := g.produce(from, from+40)
		var stderr strings.Builder
		cmd := exec.CommandContext(patiently(t), kcat, "-b", g.addr, "-G", g.name, "-X", "auto.offset.reset=earliest", "-e", g.topic)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("kcat: %v\n%s", err, &stderr)
		}
		sameValues(t, strings.Fields(string(out)), want)
	}
	equal(t, "the state after kcat has left", g.describe(5).State, "Empty")
}
