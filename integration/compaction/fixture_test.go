// Package compaction_test checks compacted topics through real clients, also
// while nodes are killed and partitions move.
package compaction_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

var eagerCleaner = []string{"--set", "log.cleaner.backoff.ms=20", "--set", "log.retention.check.interval.ms=50"}

type fixture struct {
	t      *testing.T
	nodes  []*harness.Process
	client *kgo.Client
	admin  *kadm.Client
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func start(t *testing.T, nodes int, args ...string) *fixture {
	t.Parallel()
	f, args := &fixture{t: t}, slices.Concat(eagerCleaner, args)
	if nodes == 1 {
		f.nodes = append(f.nodes, harness.StartProcess(t, args...))
	} else {
		f.nodes = harness.StartCluster(t, harness.ClusterOptions{Args: args}).Nodes
	}
	f.client = f.newClient()
	f.admin = kadm.NewClient(f.client)
	return f
}

func (f *fixture) newClient(opts ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, node := range f.nodes {
		seeds = append(seeds, node.Addr())
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	must(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func (f *fixture) ctx() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), harness.Patience)
	f.t.Cleanup(cancel)
	return ctx
}

// create makes a compacted topic of one partition, from pairs of setting and
// value. Unless they say otherwise, all that is written is compacted at once.
func (f *fixture) create(topic string, settings ...string) {
	configs := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("1048576"), "max.compaction.lag.ms": new("50")}
	for i := 0; i < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	_, err := f.admin.CreateTopic(f.ctx(), 1, int16(len(f.nodes)), configs, topic)
	must(f.t, err)
}

func (f *fixture) alter(topic, setting, value string) {
	altered, err := f.admin.AlterTopicConfigs(f.ctx(), []kadm.AlterConfig{{Name: setting, Value: &value}}, topic)
	must(f.t, err)
	must(f.t, altered[0].Err)
}

// record has no key, or no value, for an empty string.
func record(topic, key, value string) *kgo.Record {
	r := &kgo.Record{Topic: topic}
	if key != "" {
		r.Key = []byte(key)
	}
	if value != "" {
		r.Value = []byte(value)
	}
	return r
}

// produce writes pairs of key and value.
func (f *fixture) produce(client *kgo.Client, topic string, pairs ...string) {
	f.t.Helper()
	var records []*kgo.Record
	for pair := range slices.Chunk(pairs, 2) {
		records = append(records, record(topic, pair[0], pair[1]))
	}
	must(f.t, client.ProduceSync(f.ctx(), records...).FirstErr())
}

// fetch reads once from the first node, which must be the owner.
func (f *fixture) fetch(conn *harness.Conn, topic string, offset int64, isolation int8) *kmsg.FetchResponseTopicPartition {
	f.t.Helper()
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, 8<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.IsolationLevel, req.MaxBytes = 12, isolation, 8<<20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	reply := &harness.Do[*kmsg.FetchResponse](conn, req).Topics[0].Partitions[0]
	if reply.ErrorCode != 0 {
		f.t.Fatalf("a fetch of %s at %d got error %d", topic, offset, reply.ErrorCode)
	}
	return reply
}

const (
	uncommitted = 0
	committed   = 1
)

// contents fetches as a consumer does until it is at the end, which it must
// reach. It returns each record as OFFSET:KEY=VALUE, and a marker as OFFSET:marker.
func (f *fixture) contents(topic string, offset int64, isolation int8) (found []string) {
	f.t.Helper()
	conn := harness.Dial(f.t, f.nodes[0].Addr())
	defer conn.Close()
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, IsolationLevel: kgo.ReadUncommitted()}
	if isolation == committed {
		options.KeepControlRecords, options.IsolationLevel = false, kgo.ReadCommitted()
	}
	for {
		reply := f.fetch(conn, topic, offset, isolation)
		end := []int64{reply.HighWatermark, reply.LastStableOffset}[isolation]
		if offset >= end {
			return found
		}
		options.Offset = offset
		fetched, next := kgo.ProcessFetchPartition(options, reply, kgo.DefaultDecompressor(), nil)
		if must(f.t, fetched.Err); next <= offset {
			f.t.Fatalf("a consumer of %s is stuck at %d, before %d", topic, offset, end)
		}
		for _, r := range fetched.Records {
			if r.Attrs.IsControl() {
				found = append(found, fmt.Sprintf("%d:marker", r.Offset))
			} else {
				found = append(found, fmt.Sprintf("%d:%s=%.8s", r.Offset, r.Key, r.Value))
			}
		}
		offset = next
	}
}

func (f *fixture) want(got []string, want ...string) {
	f.t.Helper()
	if !slices.Equal(got, want) {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

// await waits until a topic holds exactly these records and markers.
func (f *fixture) await(topic string, want ...string) {
	f.t.Helper()
	var got []string
	defer func() { f.t.Helper(); f.want(got, want...) }()
	harness.Eventually(f.t, topic+" is compacted", func() bool {
		got = f.contents(topic, 0, uncommitted)
		return slices.Equal(got, want)
	})
}

// awaitRounds returns once the cleaner has looked at every partition since the call.
func (f *fixture) awaitRounds(witness string) {
	f.t.Helper()
	f.create(witness)
	for round := range 2 {
		f.produce(f.client, witness, "k", "old", "k", "new")
		f.await(witness, fmt.Sprintf("%d:k=new", 2*round+1))
	}
}
