// Package operations tests ownership and the operator's tools, on real processes.
package operations

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
)

const shards = 4

// brisk shortens the waits that are there to spare a real cluster needless work.
var brisk = []string{
	"--set", "quire.rebalance.delay.ms=200", "--set", "quire.repair.grace.ms=200",
	"--set", fmt.Sprint("offsets.topic.num.partitions=", shards),
}

// trusting is for tests in which no node dies: an overloaded machine then causes no move.
var trusting = slices.Concat(brisk, []string{"--set", "quire.node.timeout.ms=60000"})

var oneTransactionShard = []string{"--set", "transaction.state.log.num.partitions=1"}

// outcome is an ended run of the command line.
type outcome struct {
	*harness.Command
	t *testing.T
}

// quire runs a verb against a node.
func quire(t *testing.T, node *harness.Process, format string, args ...any) outcome {
	t.Helper()
	command := harness.Launch(t, nil, append(strings.Fields(fmt.Sprintf(format, args...)), "--api", node.HTTPAddr())...)
	command.Wait()
	return outcome{command, t}
}

// want checks the exit code, and that the output has the phrases.
func (o outcome) want(code int, phrases ...string) outcome {
	o.t.Helper()
	got := o.Wait()
	output := o.Stdout() + o.Stderr()
	missing := slices.DeleteFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	if got != code || len(missing) > 0 {
		o.t.Fatalf("exit code %d, want %d; missing %q in:\n%s", got, code, missing, output)
	}
	return o
}

func (o outcome) decode(into proto.Message) {
	o.t.Helper()
	if err := protojson.Unmarshal([]byte(o.Stdout()), into); err != nil {
		o.t.Fatalf("%v in:\n%s%s", err, o.Stdout(), o.Stderr())
	}
}

// awaitStatus polls the API, which is cheaper than running the command.
func awaitStatus(t *testing.T, node *harness.Process, what string, holds func(*adminpb.StatusResponse) bool) *adminpb.StatusResponse {
	t.Helper()
	api := adminpbconnect.NewAdminServiceClient(http.DefaultClient, "http://"+node.HTTPAddr()+"/api")
	var last *adminpb.StatusResponse
	held := false
	defer func() {
		if !held {
			t.Logf("the last status: %v", last)
		}
	}()
	harness.Eventually(t, what, func() bool {
		reply, err := api.Status(t.Context(), connect.NewRequest(&adminpb.StatusRequest{}))
		if err != nil {
			t.Fatal(err)
		}
		last = reply.Msg
		held = holds(last)
		return held
	})
	return last
}

func awaitHealthy(t *testing.T, node *harness.Process) *adminpb.StatusResponse {
	t.Helper()
	return awaitStatus(t, node, "a healthy cluster", (*adminpb.StatusResponse).GetHealthy)
}

func nodeIn(status *adminpb.StatusResponse, id int32) *adminpb.Node {
	if i := slices.IndexFunc(status.Nodes, func(n *adminpb.Node) bool { return n.Id == id }); i >= 0 {
		return status.Nodes[i]
	}
	return nil
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func newClient(t *testing.T, node *harness.Process, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(node.Addr()), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// createTopic makes a topic with a record in each partition, which holds its number.
func createTopic(t *testing.T, node *harness.Process, topic string, partitions int32, copies int16) {
	t.Helper()
	client := newClient(t, node)
	if _, err := kadm.NewClient(client).CreateTopic(patient(t), partitions, copies, nil, topic); err != nil {
		t.Fatal(err)
	}
	var records []*kgo.Record
	for p := range partitions {
		records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: []byte(strconv.Itoa(int(p)))})
	}
	if err := client.ProduceSync(patient(t), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

// transact commits one record to a topic's first partition.
func transact(t *testing.T, node *harness.Process, id, topic string) {
	t.Helper()
	client, ctx := newClient(t, node, kgo.TransactionalID(id)), patient(t)
	defer client.Close()
	if err := errors.Join(client.BeginTransaction(), client.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr(),
		client.EndTransaction(ctx, kgo.TryCommit)); err != nil {
		t.Fatal(err)
	}
}

func consume(t *testing.T, node *harness.Process, topic string, count int) (records []*kgo.Record) {
	t.Helper()
	client, ctx := newClient(t, node, kgo.ConsumeTopics(topic)), patient(t)
	defer client.Close()
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

// wantRecords checks that what createTopic wrote is still there.
func wantRecords(t *testing.T, node *harness.Process, topic string, partitions int) {
	t.Helper()
	for _, r := range consume(t, node, topic, partitions) {
		if r.Offset != 0 || string(r.Value) != strconv.Itoa(int(r.Partition)) {
			t.Fatalf("partition %d has %q at offset %d", r.Partition, r.Value, r.Offset)
		}
	}
}

// partitionsOf returns a topic's partitions as a new client is told of them.
func partitionsOf(t *testing.T, node *harness.Process, topic string) kadm.PartitionDetails {
	t.Helper()
	client := newClient(t, node)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(patient(t), topic)
	if err != nil {
		t.Fatal(err)
	}
	return topics[topic].Partitions
}
