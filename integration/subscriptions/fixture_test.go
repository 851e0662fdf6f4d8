package subscriptions_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	topic = "orders"
	group = "billing"
)

var quickSettings = []string{
	"--set", "offsets.topic.num.partitions=2", "--set", "log.retention.check.interval.ms=50",
	"--set", "group.share.min.record.lock.duration.ms=1000", "--set", "group.share.assignment.interval.ms=0",
	"--set", "group.share.min.heartbeat.interval.ms=100", "--set", "group.share.heartbeat.interval.ms=100",
}

// world is one node or several, with a topic.
type world struct {
	*testing.T
	ctx     context.Context
	nodes   []*harness.Process
	client  *kgo.Client
	admin   *kadm.Client
	topicID [16]byte
}

func oneNode(t *testing.T, args ...string) *world {
	t.Parallel()
	return newWorld(t, harness.StartProcess(t, slices.Concat(quickSettings, args)...))
}

func threeNodes(t *testing.T, args ...string) *world {
	t.Parallel()
	args = slices.Concat(quickSettings, args, []string{"--set", "quire.rebalance.delay.ms=3600000"})
	return newWorld(t, harness.StartCluster(t, harness.ClusterOptions{Args: args}).Nodes...)
}

func newWorld(t *testing.T, nodes ...*harness.Process) *world {
	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Patience)
	t.Cleanup(cancel)
	w := &world{T: t, ctx: ctx, nodes: nodes}
	w.client = w.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	w.admin = kadm.NewClient(w.client)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) connect(opts ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, node := range w.nodes {
		seeds = append(seeds, node.Addr())
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(20*time.Millisecond), kgo.AlwaysRetryEOF(),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000))...)
	w.must(err)
	w.Cleanup(client.Close)
	return client
}

// create takes settings as NAME=VALUE. The first topic is the one that members read.
func (w *world) create(name string, partitions int32, settings ...string) {
	w.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	created, err := w.admin.CreateTopic(w.ctx, partitions, -1, configs, name)
	w.must(err)
	if name == topic {
		w.topicID = created.ID
	}
}

// alter sets NAME=VALUE on a topic or a group.
func (w *world) alter(kind kmsg.ConfigResourceType, name string, settings ...string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(w.ctx, w.client)
	w.must(err)
	return errorOf(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
}

func errorOf(code int16, message *string) error {
	if code == 0 || message == nil {
		return kerr.ErrorForCode(code)
	}
	return fmt.Errorf("%w: %s", kerr.ErrorForCode(code), *message)
}

// shareGroup sets the group up to read from the start.
func (w *world) shareGroup(kind string, settings ...string) {
	w.Helper()
	w.must(w.alter(kmsg.ConfigResourceTypeGroupConfig, group, append(settings, "quire.subscription.type="+kind, "share.auto.offset.reset=earliest")...))
}

// write adds a record to partition 0 for each letter, which is its key. A dot has none.
func (w *world) write(keys string) {
	w.Helper()
	var records []*kgo.Record
	for _, key := range []byte(keys) {
		r := &kgo.Record{Topic: topic, Key: []byte{key}, Value: []byte("value of " + string(key))}
		if key == '.' {
			r.Key = nil
		}
		records = append(records, r)
	}
	w.must(w.client.ProduceSync(w.ctx, records...).FirstErr())
}

// writeKiB adds that many batches of one record of 1 KiB, and stops at the first that is refused.
func (w *world) writeKiB(count int) error {
	for range count {
		if err := w.client.ProduceSync(w.ctx, &kgo.Record{Topic: topic, Value: make([]byte, 1024)}).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) commit(name string, offset int64) {
	w.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	w.must(w.admin.CommitAllOffsets(w.ctx, name, offsets))
}

func (w *world) node(id int32) *harness.Process {
	return w.nodes[slices.IndexFunc(w.nodes, func(p *harness.Process) bool { return p.ID() == id })]
}

// owner waits for a running node to own partition 0.
func (w *world) owner() (found *harness.Process) {
	harness.Eventually(w.T, "the partition has an owner", func() bool {
		for _, node := range w.nodes {
			if !node.Exited() {
				conn := harness.Dial(w.T, node.Addr())
				defer conn.Close()
				resp := harness.Do[*kmsg.MetadataResponse](conn, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}})
				if p := resp.Topics[0].Partitions; len(p) > 0 && p[0].Leader == node.ID() {
					found = node
				}
			}
		}
		return found != nil
	})
	return found
}

func (w *world) coordinator(name string) *harness.Process {
	found := w.admin.FindGroupCoordinators(w.ctx, name)[name]
	w.must(found.Err)
	return w.node(found.NodeID)
}

// quire runs a verb against the last running node, and returns all that it prints.
func (w *world) quire(wantExit int, args ...string) string {
	w.Helper()
	running := slices.DeleteFunc(slices.Clone(w.nodes), func(p *harness.Process) bool { return p.Exited() })
	command := harness.Launch(w.T, nil, append(args, "--api", running[len(running)-1].HTTPAddr())...)
	if exit := command.Wait(); exit != wantExit {
		w.Fatalf("quire %v exited with %d: %s", args, exit, command.Stderr())
	}
	return command.Stdout() + command.Stderr()
}

// expectText ignores how much space lies between words.
func (w *world) expectText(got string, wants ...string) {
	w.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			w.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}
