package admin

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

// toolPatience allows for a JVM that starts on a busy machine.
const toolPatience = 2 * time.Minute

func newClient(t *testing.T, addr string, opts ...kgo.Opt) (context.Context, *kgo.Client) {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx, client
}

// tool runs a program to its end.
func tool(t *testing.T, input, path string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), toolPatience)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errOut
	// These tools run too briefly to gain from the JVM's optimising compiler.
	cmd.Env = append(os.Environ(), "KAFKA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	err = cmd.Run()
	if ctx.Err() != nil {
		t.Fatalf("%s %v did not end:\n%s%s", path, args, &out, &errOut)
	}
	return out.String(), errOut.String(), err
}

func mustRun(t *testing.T, input, path string, args ...string) string {
	t.Helper()
	stdout, stderr, err := tool(t, input, path, args...)
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", path, args, err, stdout, stderr)
	}
	return stdout
}

func wantText(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("want %q in:\n%s", part, output)
		}
	}
}

func TestKadmManagesATopicThatTakesRecords(t *testing.T) {
	ctx, client := newClient(t, quiretest.Start(t).Addr(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	admin := kadm.NewClient(client)

	created, err := admin.CreateTopic(ctx, 1, -1, map[string]*string{"cleanup.policy": new("compact")}, "orders")
	must(t, err)
	want(t, "created policy", created.Configs["cleanup.policy"].Value, new("compact"))
	grown, err := admin.UpdatePartitions(ctx, 3, "orders")
	must(t, errors.Join(err, grown.Error()))
	must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Partition: 2, Key: []byte("k")}).FirstErr())
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr(); !errors.Is(err, kerr.InvalidRecord) {
		t.Errorf("a compacted topic answers a record without a key with %v", err)
	}

	topics, err := admin.ListTopics(ctx)
	must(t, err)
	want(t, "topics", topics.Names(), []string{"orders"})
	want(t, "partitions", len(topics["orders"].Partitions), 3)
	brokers, err := admin.DescribeBrokerConfigs(ctx, 1)
	must(t, errors.Join(err, only(t, brokers).Err))

	_, err = admin.DeleteTopic(ctx, "orders")
	must(t, err)
	if _, err := admin.DeleteTopic(ctx, "orders"); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Errorf("a second deletion gets %v", err)
	}
}

func TestKcatListsAnAutoCreatedTopic(t *testing.T) {
	kcat, addr := harness.Kcat(t), quiretest.Start(t, quiretest.Set("num.partitions", "2")).Addr()
	mustRun(t, "hello\n", kcat, "-b", addr, "-P", "-t", "orders", "-X", "enable.idempotence=true")
	wantText(t, mustRun(t, "", kcat, "-b", addr, "-L"),
		"broker 1 at "+addr+" (controller)", "1 topics:", `topic "orders" with 2 partitions`, "partition 1, leader 1, replicas: 1, isrs: 1")
}

func TestTransactionalFranzGoFailsWithoutRetrying(t *testing.T) {
	ctx, client := newClient(t, quiretest.Start(t).Addr(), kgo.TransactionalID("payments"))
	if _, _, err := client.ProducerID(ctx); !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		t.Errorf("got %v", err)
	}
}

func TestTransactionalKcatFailsWithoutRetrying(t *testing.T) {
	kcat, addr := harness.Kcat(t), quiretest.Start(t).Addr()
	_, stderr, err := tool(t, "hello\n", kcat, "-b", addr, "-P", "-t", "orders", "-X", "transactional.id=payments")
	want(t, "failed", err != nil, true)
	wantText(t, stderr, "Transactional Id authorization failed")
}

func TestKafkasOwnToolsWork(t *testing.T) {
	const script = "../peers/kafka"
	if _, stderr, err := tool(t, "", script, "check"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err, stderr)
		}
		t.Skip(err, stderr)
	}
	addr := quiretest.Start(t).Addr()
	kafka := func(input, name string, args ...string) string {
		t.Helper()
		return mustRun(t, input, script, append([]string{name, "--bootstrap-server", addr}, args...)...)
	}
	consume := func(count string) []string {
		t.Helper()
		return slices.Sorted(strings.FieldsSeq(
			kafka("", "console-consumer", "--topic", "orders", "--group", "billing", "--from-beginning", "--max-messages", count)))
	}

	kafka("", "topics", "--create", "--topic", "orders", "--config", "retention.ms=-1")
	kafka("", "topics", "--alter", "--topic", "orders", "--partitions", "2")
	want(t, "listed", kafka("", "topics", "--list"), "orders\n")
	wantText(t, kafka("", "topics", "--describe"),
		"PartitionCount: 2\tReplicationFactor: 1\tConfigs: retention.ms=-1\n", "Partition: 1\tLeader: 1\tReplicas: 1\tIsr: 1")

	kafka("a\nb\n", "console-producer", "--topic", "orders")
	want(t, "consumed", consume("2"), []string{"a", "b"})
	kafka("c\n", "console-producer", "--topic", "orders")
	want(t, "consumed after the group's commit", consume("1"), []string{"c"})

	kafka("", "topics", "--delete", "--topic", "orders")
	wantCode(t, "deleted topic", connect(t, addr).topic("orders").ErrorCode, kerr.UnknownTopicOrPartition)
}
